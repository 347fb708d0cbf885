"""How one set of examples is scored. It is settled once, so that every score on that set means the same."""

import random
from collections.abc import Callable, Sequence
from statistics import fmean

from seqlens.core.errors import missing_extra
from seqlens.core.examples import Example, group_references, group_rows
from seqlens.core.predictor import Predictor, ReferenceNormalizer, Units
from seqlens.core.scripts import count_words
from seqlens.metrics.bleu import DEFAULT_TOKENIZER, Bleu, is_installed, tokenizer_for_script
from seqlens.metrics.presplit import subword_mark
from seqlens.metrics.scores import Accuracy, Chrf, EditError, Metric, RowAccuracy, Statistics, TokenAccuracy
from seqlens.metrics.units import as_read, error_units, has_layout

_MAX_INSPECTED = 5000  # examples from which the script and the units are told
_MIN_WORDS_IN_SENTENCE = 3
_MIN_LETTERS_IN_WORD = 2.5  # phones and digits are shorter
# These divide by the length of the references.
_NEED_TEXT = ("edit_error", "bleu", "chrf")


class Scoring:
    """The references of a set of examples, and the metrics that suit them.

    Examples that share an input give it several references. An index is a position in `inputs`.

    Args:
        examples: The whole set, with its targets. To score a part of it, give `score` the indices of that part.
        token_units: What the tokens of the model's outputs count as.
        normalize: Puts a reference into the form that the model writes on purpose, such as lower case.

    Attributes:
        inputs: The first example of each distinct input.
        references: The distinct references of each input.
        rows: The rows of each input, each as its targets.
        keeps_layout: Whether the white space around an output counts, as it does in program code.
        units: What errors are counted in.
        bleu: BLEU, with the tokenizer for the script of the references.
        metrics: Every metric by its name, whether it applies or not.
        applicable: The names of the metrics that mean something on this set.
        main_metric: The name of the metric to lead with.
        cautions: What a reader of any model's scores on this set should beware of, in whole sentences.
    """

    def __init__(self, examples: Sequence[Example], token_units: Units, normalize: Callable[[str], str] = str) -> None:
        self.inputs, references = group_references(examples)
        self.references = [list(map(normalize, texts)) for texts in references]
        self.rows = [[list(map(normalize, targets)) for targets in rows] for rows in group_rows(examples)]
        self.keeps_layout = any(has_layout(text) for texts in references for text in texts)

        sample = [example for example in examples if example.target and not example.target.isspace()]
        sample = random.Random(0).sample(sample, min(len(sample), _MAX_INSPECTED))
        targets = [example.target or "" for example in sample]
        self.units = error_units(targets, token_units)
        self._subword_mark = subword_mark(targets)

        usual_tokenizer = tokenizer_for_script(targets)
        if self.units == "labels" or _is_word_segmentation(sample):
            usual_tokenizer = DEFAULT_TOKENIZER
        tokenizer = usual_tokenizer
        if not is_installed(tokenizer):
            tokenizer = "char"
        # Data that lists several references in a row does not repeat inputs in order to give more.
        by_row = any(len(targets) > 1 for rows in self.rows for targets in rows)
        self.bleu = Bleu(tokenizer, lowercase=normalize("A") == "a", by_row=by_row)
        self.metrics: dict[str, Metric] = {
            "accuracy": Accuracy(),
            "row_accuracy": RowAccuracy(),
            "token_accuracy": TokenAccuracy(self.units),
            "edit_error": EditError(self.units),
            "bleu": self.bleu,
            "chrf": Chrf(by_row),
        }
        self.applicable = self._applicable_metrics()

        self.main_metric = "accuracy"
        if "bleu" in self.applicable and _are_sentences(targets, self.units):
            self.main_metric = "bleu"  # a sentence rarely equals its reference

        self.cautions: list[str] = []
        if "bleu" in self.applicable and tokenizer != usual_tokenizer:
            remedy = missing_extra("The usual BLEU for Japanese", "japanese")
            self.cautions.append(f"BLEU counts characters here, which gives a higher figure than words. {remedy}")
        if self._subword_mark:
            self.cautions.append(
                f'The targets are already split into subwords, marked with "{self._subword_mark}". The scores count '
                "those pieces, so they cannot be compared with scores on words, and BLEU is usually too high. Join "
                "the pieces in the data: seqlens learns subwords of its own."
            )

    @staticmethod
    def of(predictor: Predictor, examples: Sequence[Example], token_units: Units | None = None) -> "Scoring":
        """Return how a model is scored on these examples. Models that are given the same units are scored alike."""
        token_units = token_units or predictor.target_units
        if isinstance(predictor, ReferenceNormalizer):
            return Scoring(examples, token_units, predictor.normalize_reference)
        return Scoring(examples, token_units)

    @property
    def num_rows(self) -> int:
        """The number of rows, which is more than that of the inputs if some repeat."""
        return sum(map(len, self.rows))

    def score(self, metric: str, outputs: Sequence[str], indices: Sequence[int] | None = None) -> float:
        """Return one score of the outputs, which are those of all inputs or of the inputs with these indices."""
        return self.metrics[metric].score(self._as_read(outputs), self._rows_at(indices))

    def statistics(self, metric: str, outputs: Sequence[str]) -> Statistics:
        """Return the counts that a score is computed from, for the output of each input."""
        return self.metrics[metric].statistics(self._as_read(outputs), self.rows)

    def applicable_to(self, indices: Sequence[int]) -> list[str]:
        """Return the names of the metrics for a part of the set. It has fewer if all its references are empty."""
        if any(any(self.references[index]) for index in indices):
            return self.applicable
        return [name for name in self.applicable if name not in _NEED_TEXT]

    def bleu_signature(self, indices: Sequence[int] | None = None) -> str:
        """Return sacreBLEU's signature for all inputs, or for those with these indices."""
        return self.bleu.signature(self._rows_at(indices))

    def cautions_about(self, outputs: Sequence[str]) -> list[str]:
        """Return a sentence for each way in which some score misleads about these outputs."""
        outputs = self._as_read(outputs)
        cautions = []
        mark = subword_mark(outputs)
        if mark and mark != self._subword_mark:
            cautions.append(
                f'The outputs are split into subwords, marked with "{mark}", and the references are not. That makes '
                "every score too low. Train on text whose pieces are joined: seqlens learns subwords of its own."
            )
        misspaced = sum(map(_differs_only_in_spacing, outputs, self.references))
        if misspaced and (self.keeps_layout or self.main_metric == "accuracy"):  # prose may have a stray space
            cautions.append(f"Outputs that are wrong only in their white space, such as indentation: {misspaced:,}.")

        unwanted = [output for output, texts in zip(outputs, self.references, strict=True) if output and not any(texts)]
        if unwanted and "chrf" in self.applicable:
            cautions.append(f"Outputs that should have been empty, which chrF does not count: {len(unwanted):,}.")
        return cautions

    def _as_read(self, outputs: Sequence[str]) -> list[str]:
        return [as_read(output, self.keeps_layout) for output in outputs]

    def _rows_at(self, indices: Sequence[int] | None) -> list[list[list[str]]]:
        if indices is None:
            return self.rows
        return [self.rows[index] for index in indices]

    def _applicable_metrics(self) -> list[str]:
        names = list(self.metrics)
        texts = [text for references in self.references for text in references]
        left_out = set()
        if self.num_rows == len(self.inputs):
            left_out.add("row_accuracy")
        if self.units == "labels":  # a label is only right or wrong
            left_out.update(["token_accuracy", *_NEED_TEXT])
        elif not any(texts):
            left_out.update(_NEED_TEXT)
        elif not any(map(self.bleu.applies_to, texts)):
            left_out.add("bleu")
        return [name for name in names if name not in left_out]


def _is_word_segmentation(examples: Sequence[Example]) -> bool:
    """Return whether the task is to put spaces into the source. A tokenizer that ignores them would see no errors."""
    respaced = 0
    for example in examples:
        target = example.target or ""
        if example.source != target and example.source.replace(" ", "") == target.replace(" ", ""):
            respaced += 1
    return 2 * respaced > len(examples)


def _differs_only_in_spacing(output: str, references: Sequence[str]) -> bool:
    return output not in references and any(output.split() == reference.split() for reference in references)


def _are_sentences(targets: Sequence[str], units: Units) -> bool:
    """Return whether the targets are running text, as opposed to single words, numbers, phones or actions."""
    if units != "characters":
        return units == "words"
    if fmean(map(count_words, targets)) < _MIN_WORDS_IN_SENTENCE:
        return False
    word_lengths = [len(word) for target in targets for word in target.split()]
    return fmean(word_lengths) >= _MIN_LETTERS_IN_WORD
