"""The report's section on phrases: how each example was segmented and reordered, and the weights of the features."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from seqlens.core.examples import Prediction
from seqlens.core.sections import Finding, Partial, Section, Table
from seqlens.phrases.candidates import PhraseCandidate
from seqlens.phrases.search.features import FEATURE_DESCRIPTIONS

_MAX_PHRASES_DRAWN = 60  # of one example
_LEAD = (
    "The model cuts each source into phrases, translates each one, and may reorder them. The source is above and "
    "the output below. Under each phrase stand its probability and how often training showed the pair. Phrases "
    "that changed places are orange."
)
_WEIGHTS_NOTE = (
    "The decoder looks for the output with the highest weighted sum. Features differ in scale, so weights do too."
)


@dataclass(frozen=True)
class ShownPhrase:
    """One phrase pair of an example, as the report draws it and as its summary lists it."""

    source: str
    target: str
    place: int  # its index among the phrases, in the order of the source
    moved: bool  # it comes out before a phrase that precedes it in the source, or after one that follows
    probability: float
    count: int


def phrase_section(predictions: Sequence[Prediction], weights: Mapping[str, float]) -> Section:
    """Build the section from the best candidate of each prediction and the model's weights, by feature name."""
    examples = []
    num_source_tokens = 0
    for prediction in predictions:
        if not prediction.candidates:
            continue
        num_source_tokens += len(prediction.source_tokens)
        best = prediction.candidates[0]
        if isinstance(best, PhraseCandidate) and best.phrases:
            examples.append(_shown_phrases(prediction.source_tokens, best))

    drawings = Partial("phrases.html.j2", [_drawing(phrases) for phrases in examples], ["phrases.css"])
    summary = {"weights": dict(weights), "phrases": [list(map(asdict, phrases)) for phrases in examples]}
    return Section(
        "Phrases",
        "Phrases and their order",
        _LEAD,
        [drawings, _weights_table(weights)],
        _findings(examples, num_source_tokens),
        summary,
    )


def _shown_phrases(source_tokens: Sequence[str], candidate: PhraseCandidate) -> list[ShownPhrase]:
    """Describe a candidate's phrases, in the order of the output."""
    source_spans = sorted(phrase.source for phrase in candidate.phrases)
    place_of_span = {span: place for place, span in enumerate(source_spans)}
    shown = []
    furthest_place = -1
    for index, phrase in enumerate(candidate.phrases):
        place = place_of_span[phrase.source]
        source = " ".join(source_tokens[slice(*phrase.source)])
        target = " ".join(candidate.tokens[slice(*phrase.target)])
        moved = place != index or furthest_place > place
        shown.append(ShownPhrase(source, target, place, moved, phrase.probability, phrase.count))
        furthest_place = max(furthest_place, place)
    return shown


def _drawing(phrases: Sequence[ShownPhrase]) -> dict[str, Any]:
    """Return what the template needs to draw one example."""
    drawn = phrases[:_MAX_PHRASES_DRAWN]
    return {"blocks": _reordering_blocks(drawn), "more": len(phrases) - len(drawn)}


def _reordering_blocks(phrases: Sequence[ShownPhrase]) -> list[list[ShownPhrase]]:
    """Group the phrases into the shortest runs that no phrase moves out of. A line may break between two runs."""
    blocks: list[list[ShownPhrase]] = []
    furthest_place = -1
    for index, phrase in enumerate(phrases):
        if furthest_place < index:
            blocks.append([])
        blocks[-1].append(phrase)
        furthest_place = max(furthest_place, phrase.place)
    return blocks


def _weights_table(weights: Mapping[str, float]) -> Table:
    rows = [[name, FEATURE_DESCRIPTIONS[name], f"{weight:+.3f}".replace("-", "−")] for name, weight in weights.items()]
    columns = ["Feature", "Measures", "Weight"]
    return Table("Feature weights", columns, rows, text_columns=2, note=_WEIGHTS_NOTE, wide=True)


def _findings(examples: Sequence[Sequence[ShownPhrase]], num_source_tokens: int) -> list[Finding]:
    if not examples:
        return []
    num_phrases = 0
    num_reordered = 0
    num_copied = 0
    for phrases in examples:
        num_phrases += len(phrases)
        num_reordered += any(phrase.moved for phrase in phrases)
        num_copied += sum(phrase.count == 0 for phrase in phrases)
    headline = f"It reorders phrases in {num_reordered} of the {len(examples)} examples shown."
    detail = (
        f"Their phrases cover {num_source_tokens / num_phrases:.1f} source tokens on average. "
        f"Tokens passed through untranslated: {num_copied}."
    )
    return [Finding(headline, detail)]
