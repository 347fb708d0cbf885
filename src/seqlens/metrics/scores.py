"""Corpus scores, in percent. Each output may have several references, and the nearest one counts."""

from collections.abc import Callable, Collection, Sequence

from rapidfuzz.distance import Levenshtein

from seqlens.core.predictor import Units

References = Sequence[Sequence[str]]
_BLEU_ORDER = 4


def split_units(text: str, units: Units) -> list[str]:
    if units in ("labels", "files"):
        return [text]
    return list(text) if units == "characters" else text.split()


def nearest_reference(output: str, references: Sequence[str], units: Units) -> tuple[str, int]:
    """The reference that the fewest edits lead to, and their number."""
    tokens = split_units(output, units)
    distances = [(reference, Levenshtein.distance(tokens, split_units(reference, units))) for reference in references]
    return min(distances, key=lambda pair: pair[1])


def fraction(metric: str, output: str, references: Sequence[str], units: Units) -> tuple[int, int]:
    """What one output adds to the numerator and the denominator of `accuracy`, `token_accuracy` or `edit_error`."""
    reference, edits = nearest_reference(output, references, units)
    ours, theirs = split_units(output, units), split_units(reference, units)
    if metric == "token_accuracy":
        return sum(a == b for a, b in zip(ours, theirs, strict=False)), max(len(ours), len(theirs))
    return (edits, len(theirs)) if metric == "edit_error" else (edits == 0, 1)


def _percent(metric: str, outputs: Sequence[str], references: References, units: Units) -> float:
    fractions = [fraction(metric, output, given, units) for output, given in zip(outputs, references, strict=True)]
    return 100 * sum(part for part, _ in fractions) / max(sum(whole for _, whole in fractions), 1)


def accuracy(outputs: Sequence[str], references: References, units: Units) -> float:
    """Outputs that equal a reference. Spacing counts only where characters are the units."""
    return _percent("accuracy", outputs, references, units)


def token_accuracy(outputs: Sequence[str], references: References, units: Units) -> float:
    """Positions at which output and reference agree, out of the positions that either has."""
    return _percent("token_accuracy", outputs, references, units)


def edit_error(outputs: Sequence[str], references: References, units: Units) -> float:
    """Insertions, deletions and substitutions for each reference token."""
    return _percent("edit_error", outputs, references, units)


def bleu(outputs: Sequence[str], references: References, units: Units) -> float:
    from sacrebleu.metrics import BLEU

    # `force` only silences a warning about text that was tokenised beforehand.
    return BLEU(force=True).corpus_score(list(outputs), _streams(references)).score


def chrf(outputs: Sequence[str], references: References, units: Units) -> float:
    from sacrebleu.metrics import CHRF

    return CHRF().corpus_score(list(outputs), _streams(references)).score


def _streams(references: References) -> list[list[str | None]]:
    """sacreBLEU takes the n-th references of all outputs as one list, with None where an output has fewer."""
    most = max(map(len, references))
    return [[given[n] if n < len(given) else None for given in references] for n in range(most)]


METRICS: dict[str, Callable[[Sequence[str], References, Units], float]] = {
    metric.__name__: metric for metric in (accuracy, token_accuracy, edit_error, bleu, chrf)
}
LOWER_IS_BETTER = frozenset({"edit_error", "perplexity"})


def applicable_metrics(references: References, units: Units = "words") -> list[str]:
    """A label is right or wrong. BLEU is always zero unless some reference holds a 4-gram of words."""
    if units == "labels":
        return ["accuracy"]
    has_ngrams = any(len(reference.split()) >= _BLEU_ORDER for given in references for reference in given)
    return [name for name in METRICS if name != "bleu" or has_ngrams]


def main_metric(applicable: Collection[str], units: Units) -> str:
    """Whole sentences are rarely equal to their reference, so accuracy says little about them."""
    return "bleu" if "bleu" in applicable and units == "words" else "accuracy"
