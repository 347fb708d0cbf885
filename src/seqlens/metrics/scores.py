"""Corpus-level scores of outputs against references, in percent.

Every metric takes the outputs, a list of references for each output, and the units that errors are counted in.
`accuracy`, `token_accuracy` and `edit_error` compare an output with its nearest reference.
BLEU and chrF are sacreBLEU's.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import zip_longest
from typing import Any

from rapidfuzz.distance import Levenshtein

from seqlens.core.predictor import Units

References = Sequence[Sequence[str]]  # the references of each output
_BLEU_ORDER = 4


def split_units(text: str, units: Units) -> list[str]:
    """Cut a text into the units that its length and its errors are counted in. A label or a file is one unit."""
    if units in ("labels", "files"):
        return [text]
    if units == "characters":
        return list(text)
    return text.split()


def nearest_reference(output: str, references: Sequence[str], units: Units) -> tuple[str, int]:
    """Return the reference with the smallest edit distance to the output, and that distance."""
    tokens = split_units(output, units)
    distances = [Levenshtein.distance(tokens, split_units(reference, units)) for reference in references]
    smallest = min(distances)
    return references[distances.index(smallest)], smallest


def sentence_statistics(metric: str, output: str, references: Sequence[str], units: Units) -> tuple[int, int]:
    """Return what one output adds to the numerator and denominator of `accuracy`, `token_accuracy` or `edit_error`."""
    reference, edits = nearest_reference(output, references, units)
    output_tokens = split_units(output, units)
    reference_tokens = split_units(reference, units)
    if metric == "token_accuracy":
        matches = sum(a == b for a, b in zip(output_tokens, reference_tokens, strict=False))
        return matches, max(len(output_tokens), len(reference_tokens))
    if metric == "edit_error":
        return edits, len(reference_tokens)
    return int(edits == 0), 1


def _corpus_percent(metric: str, outputs: Sequence[str], references: References, units: Units) -> float:
    numerator = 0
    denominator = 0
    for output, its_references in zip(outputs, references, strict=True):
        count, total = sentence_statistics(metric, output, its_references, units)
        numerator += count
        denominator += total
    return 100 * numerator / max(denominator, 1)


def accuracy(outputs: Sequence[str], references: References, units: Units) -> float:
    """Return the share of outputs that equal a reference. Spacing does not count among words or symbols."""
    return _corpus_percent("accuracy", outputs, references, units)


def token_accuracy(outputs: Sequence[str], references: References, units: Units) -> float:
    """Return the share of positions at which output and reference agree, out of the positions that either has."""
    return _corpus_percent("token_accuracy", outputs, references, units)


def edit_error(outputs: Sequence[str], references: References, units: Units) -> float:
    """Return the insertions, deletions and substitutions per 100 reference units: the word or character error rate."""
    return _corpus_percent("edit_error", outputs, references, units)


def bleu(outputs: Sequence[str], references: References, units: Units) -> float:
    """Return sacreBLEU's corpus BLEU with its default settings. It has its own tokenizer, and ignores `units`."""
    return sacrebleu_metric("bleu").corpus_score(list(outputs), reference_streams(references)).score


def chrf(outputs: Sequence[str], references: References, units: Units) -> float:
    """Return sacreBLEU's corpus chrF with its default settings. It counts characters, and ignores `units`."""
    return sacrebleu_metric("chrf").corpus_score(list(outputs), reference_streams(references)).score


def sacrebleu_metric(name: str) -> Any:
    """Return a new sacreBLEU scorer for `bleu` or `chrf`."""
    from sacrebleu.metrics import BLEU, CHRF

    if name == "bleu":
        return BLEU(force=True)  # `force` only silences a warning about text that was tokenised beforehand
    return CHRF()


def reference_streams(references: References) -> list[tuple[str | None, ...]]:
    """Transpose references for sacreBLEU: stream n has each output's n-th reference, or None if it has fewer."""
    return list(zip_longest(*references))


METRICS: dict[str, Callable[[Sequence[str], References, Units], float]] = {
    "accuracy": accuracy,
    "token_accuracy": token_accuracy,
    "edit_error": edit_error,
    "bleu": bleu,
    "chrf": chrf,
}
LOWER_IS_BETTER = frozenset({"edit_error", "perplexity"})


def applicable_metrics(references: References, units: Units = "words") -> list[str]:
    """Return the names of the metrics that mean something for these references.

    A label is only right or wrong. BLEU is always zero unless some reference holds a 4-gram of words.
    """
    if units == "labels":
        return ["accuracy"]
    names = list(METRICS)
    if not any(map(_holds_a_4gram, references)):
        names.remove("bleu")
    return names


def _holds_a_4gram(texts: Sequence[str]) -> bool:
    return any(len(text.split()) >= _BLEU_ORDER for text in texts)


def main_metric(applicable: Collection[str], units: Units) -> str:
    """Choose the headline metric: BLEU for sentences, which rarely equal their reference, and otherwise accuracy."""
    if "bleu" in applicable and units == "words":
        return "bleu"
    return "accuracy"
