"""The report's section on phrases: how each example was cut up and reordered, and the weights that chose so."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from seqlens.core.examples import Prediction
from seqlens.core.sections import Finding, Partial, Section, Table
from seqlens.phrases.candidates import PhraseCandidate
from seqlens.phrases.search.features import MEANINGS

_PHRASES_DRAWN = 60


@dataclass(frozen=True)
class ShownPhrase:
    source: str
    target: str
    place: int  # among the phrases, in the order of the source
    moved: bool  # it comes out before a phrase that precedes it in the source, or after one that follows
    probability: float
    count: int


def phrase_section(predictions: Sequence[Prediction], weights: Mapping[str, float]) -> Section:
    answered = [(each.source_tokens, best) for each in predictions for best in each.candidates[:1]]
    examples = [_shown(tokens, best) for tokens, best in answered if isinstance(best, PhraseCandidate) and best.phrases]
    drawn = [{"blocks": _blocks(each[:_PHRASES_DRAWN]), "more": len(each[_PHRASES_DRAWN:])} for each in examples]
    rows = [[name, MEANINGS[name], f"{weight:+.3f}".replace("-", "−")] for name, weight in weights.items()]
    note = (
        "The decoder looks for the output with the highest weighted sum. Features differ in scale, so weights do too."
    )
    return Section(
        "Phrases",
        "Phrases and their order",
        "The model cuts each source into phrases, translates each one, and may reorder them. The source is above and "
        "the output below. Under each phrase stand its probability and how often training showed the pair. Phrases "
        "that changed places are orange.",
        [
            Partial("phrases.html.j2", drawn, ["phrases.css"]),
            Table("Feature weights", ["Feature", "Measures", "Weight"], rows, text_columns=2, note=note, wide=True),
        ],
        _findings(examples, sum(len(tokens) for tokens, _ in answered)),
        {"weights": dict(weights), "phrases": [[asdict(phrase) for phrase in phrases] for phrases in examples]},
    )


def _shown(source: Sequence[str], best: PhraseCandidate) -> list[ShownPhrase]:
    places = {start: place for place, start in enumerate(sorted(phrase.source for phrase in best.phrases))}
    shown, furthest = [], -1
    for index, phrase in enumerate(best.phrases):
        place = places[phrase.source]
        texts = " ".join(source[slice(*phrase.source)]), " ".join(best.tokens[slice(*phrase.target)])
        shown.append(ShownPhrase(*texts, place, place != index or furthest > place, phrase.probability, phrase.count))
        furthest = max(furthest, place)
    return shown


def _blocks(phrases: Sequence[ShownPhrase]) -> list[list[ShownPhrase]]:
    """The shortest runs that no reordering leaves. A line may break between them."""
    blocks: list[list[ShownPhrase]] = []
    furthest = -1
    for index, phrase in enumerate(phrases):
        if furthest < index:
            blocks.append([])
        blocks[-1].append(phrase)
        furthest = max(furthest, phrase.place)
    return blocks


def _findings(examples: Sequence[Sequence[ShownPhrase]], tokens: int) -> list[Finding]:
    if not examples:
        return []
    phrases = [phrase for each in examples for phrase in each]
    reordered = sum(any(phrase.moved for phrase in each) for each in examples)
    copied = sum(not phrase.count for phrase in phrases)
    return [
        Finding(
            f"It reorders phrases in {reordered} of the {len(examples)} examples shown.",
            f"Their phrases cover {tokens / len(phrases):.1f} source tokens on average. "
            f"Tokens passed through untranslated: {copied}.",
        )
    ]
