"""The choices that follow from the data and the budget. They lie beneath every preset."""

from typing import Any

from seqlens.data.profile import Profile, Side

Table = dict[str, Any]


def choose_splitter(side: Side, examples: int, is_target: bool) -> Table:
    closed = side.distinct_words <= 1000 and side.novelty < 0.05
    labels = is_target and side.distinct_words <= 200 and side.novelty < 0.01
    if labels or (closed and side.words >= 1.5):
        return {"kind": "symbols"}
    words = side.words * examples
    if side.words >= 3 and words >= 10_000:
        return {"kind": "bpe", "size": 4000}
    return {"kind": "characters", "decompose": side.decomposed_alphabet < 0.6 * len(side.alphabet)}


def choose(profile: Profile, flops: float | None, whole_model: bool) -> Table:
    source = choose_splitter(profile.source, profile.examples, False)
    target = choose_splitter(profile.target, profile.examples, True)
    return {
        "tokens": {"source": source, "target": target},
        "training": {"metric": "bleu" if target["kind"] == "bpe" else "accuracy"},
    }
