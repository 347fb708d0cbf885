"""The choices that follow from the data and the budget. They lie beneath every preset.

The constants were chosen on the validation sets of docs/benchmarks.md.
"""

import math
from dataclasses import dataclass
from typing import Any

from seqlens.data.splits import Profile, Side
from seqlens.training.config import TrainingConfig

Table = dict[str, Any]

_WIDTHS = (64, 96, 128, 160, 192, 256, 320, 384, 512, 768)
_TOKENS_PER_PARAMETER = 3.2  # trained on, where time is what limits a model
_PARAMETERS_PER_ROOT_TOKEN = 6000  # where the data is
_OPEN_EPOCHS, _OPEN_MINUTES = 30, 30  # what a run without a budget is sized for
_STEPS_WANTED = 3000
USUAL_BATCH = 1000
_CLOSED_NOVELTY = 0.005


@dataclass(frozen=True)
class Machine:
    gpu: bool
    flops: float  # that training makes use of, each second


def choose(profile: Profile, asked: TrainingConfig, machine: Machine, own_target: bool = False) -> Table:
    """`asked` gives the budget. Only one in minutes, or none, makes the size depend on the machine."""
    source = _splitter(profile.source, profile.examples, is_target=False)
    target = _splitter(profile.target, profile.examples, is_target=True)
    if own_target and profile.target.words >= 3 and profile.target.novelty < _CLOSED_NOVELTY:
        target = {"kind": "symbols"}  # someone has prepared this text, and its perplexity is meant to be by the word
    length = _length(profile.target, target) + 1
    data_tokens = profile.examples * length
    sentences = target["kind"] == "bpe"
    vocabulary = target.get("size", 0)

    seconds = 60 * (asked.minutes or _OPEN_MINUTES)
    if asked.steps or asked.epochs:
        tokens = asked.steps * _step_tokens(asked, length) if asked.steps else (asked.epochs or 0) * data_tokens
        affordable = tokens / _TOKENS_PER_PARAMETER
    else:  # a token costs six operations for each parameter
        affordable = math.sqrt(seconds * machine.flops / (6 * _TOKENS_PER_PARAMETER))
    wanted = min(affordable, _PARAMETERS_PER_ROOT_TOKEN * math.sqrt(data_tokens))
    hidden = min(_WIDTHS, key=lambda width: abs(math.log(_parameters(width, vocabulary) / wanted)))
    if not (asked.steps or asked.epochs):
        tokens = seconds * machine.flops / (6 * _parameters(hidden, vocabulary))
        tokens = tokens if asked.minutes else min(tokens, _OPEN_EPOCHS * data_tokens)

    epochs = tokens / data_tokens
    batch = USUAL_BATCH if asked.steps else _within(tokens / _STEPS_WANTED, USUAL_BATCH, 8000)
    batch = max(min(batch, data_tokens / 8), 16 * length)
    rate = 0.01 * math.sqrt(128 / max(hidden, 128)) * min(1, (1500 / (asked.steps or tokens / batch)) ** 0.25)
    dropout = round(min(0.1 * math.log2(epochs / 2.5), 0.35), 2) if epochs > 4 else 0.0
    copies = source["kind"] == target["kind"] == "characters" and profile.copied > 0.5 and not own_target
    return {
        "tokens": {"source": source, "target": target},
        "model": {"dropout": dropout}
        | _network(hidden, sentences)
        | ({"output": "pointer-generator"} if copies else {}),
        "training": {
            "batch_tokens": 50 * math.ceil(batch / 50),
            # SOAP needs the fewest steps, but its eigenvectors are found on the host, which a GPU would wait for.
            "optimizer": "muon" if machine.gpu else "soap",
            "learning_rate": float(f"{rate:.2g}"),
            "weight_decay": round(_within(0.05 * math.sqrt(epochs), 0.05, 0.3), 2),
            "copy_variants": min(20, 20_000 // profile.examples) if copies else 0,
            "metric": "bleu" if sentences and profile.target.words >= 4 else "accuracy",
        },
        "search": {"length_penalty": 1.0 if sentences or length > 10 else 0.0},
    }


def _step_tokens(asked: TrainingConfig, length: float) -> float:
    return asked.accumulate * min(asked.batch_tokens, (asked.batch_size or math.inf) * length)


def _splitter(side: Side, examples: int, is_target: bool) -> Table:
    labels = is_target and side.distinct_words <= 200 and side.novelty < 0.01
    closed = side.words >= 1.5 and side.distinct_words <= 1000 and side.novelty < 0.05
    if labels or closed:
        return {"kind": "symbols"}
    words = side.words * examples
    if side.words >= 3 and words >= 10_000:
        # Source subwords cost no output layer, so more of them pay once there is text enough to learn them.
        factor = 1 if is_target or words < 100_000 else 2
        return {"kind": "bpe", "size": factor * int(round(_within(6.5 * math.sqrt(words), 500, 16_000), -2))}
    # Hangul's thousands of syllables are a few dozen letters.
    return {"kind": "characters", "decompose": side.decomposed_alphabet < 0.6 * len(side.alphabet)}


def _length(side: Side, segmenter: Table) -> float:
    return {"characters": side.characters, "symbols": side.words, "bpe": 1.3 * side.words}[segmenter["kind"]]


def _network(hidden: int, sentences: bool) -> Table:
    """Within minutes, an LSTM learns more than a Transformer of the same cost. The score is bilinear."""
    return {
        "width": hidden if sentences else hidden // 2,
        "encoder": {"kind": "recurrent", "layers": 1 if sentences else 2, "hidden": hidden, "shortcuts": True},
        "decoder": {"kind": "recurrent", "hidden": hidden},
        "attention": {"score": "scaled", "heads": 4},
    }


def _parameters(hidden: int, subwords: int) -> float:
    """Roughly those of `_network` that each token is multiplied by."""
    return 34 * hidden**2 + subwords * hidden if subwords else 52 * hidden**2


def _within(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)
