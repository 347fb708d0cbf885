"""What is doubtful about one answer, in sentences for the person who typed its input."""

from collections.abc import Callable, Iterable, Sequence
from typing import final

from seqlens.core.examples import Example, Prediction
from seqlens.core.lengths import ExpectedLengths
from seqlens.inference.diagnostics import Diagnostics
from seqlens.report.signs import quoted

_MAX_WARNINGS = 12
_MAX_LISTED = 8
_MAX_TOKEN_CHARACTERS = 30


@final
class Warnings(Diagnostics):
    """Hears what a command would log about one answer, and puts it into `sentences` in its place."""

    def __init__(self) -> None:
        super().__init__("input")
        self._sentences: list[str] = []

    @property
    def sentences(self) -> list[str]:
        return list(dict.fromkeys(self._sentences))[:_MAX_WARNINGS]

    def note(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> None:
        for prediction in predictions:
            self._sentences += unknown_warnings(prediction.unknown)
            if prediction.twins:
                self._sentences.append(_twins_warning(prediction.twins))
            if prediction.candidates and prediction.candidates[0].truncated:
                self._sentences.append("The output was cut off at the length limit.")

    def note_lengths(
        self,
        parts: Sequence[tuple[Example, Prediction]],
        expected: ExpectedLengths,
        has_sentences: Callable[[Example], bool] | None = None,
    ) -> None:
        for example, prediction in parts:
            doubts = _length_warnings(prediction, expected)
            self._sentences += doubts
            if doubts and has_sentences and has_sentences(example):
                self._sentences.append("Try one sentence at a time.")

    def note_missing_terms(self, terms: Sequence[str], line: int) -> None:
        if terms:
            self._sentences.append(f"The output lacks the glossary’s words for {_listed(map(_shown, terms))}.")

    def note_lost(self, spans: Sequence[str], line: int) -> None:
        if spans:
            self._sentences.append(
                f"The output lacks {_listed(map(_shown, spans))}, which should come through as typed."
            )


def _length_warnings(prediction: Prediction, expected: ExpectedLengths) -> list[str]:
    if not prediction.candidates:
        return []
    warnings = []
    if expected.input_is_too_long(prediction):
        warnings.append("The input is far longer than those in training, so the output may be wrong or incomplete.")
    if expected.output_is_missing(prediction):
        warnings.append("The output is empty.")
    if expected.output_is_too_short(prediction):
        warnings.append("The output is far too short for this input, so a part is probably missing.")
    return warnings


def unknown_warnings(unknown: Sequence[str]) -> list[str]:
    """Return the warning about tokens outside the vocabulary, if there are any."""
    if not unknown:
        return []
    return [f"Unknown to the model: {_listed(map(_shown, unknown))}."]


def _twins_warning(twins: Sequence[tuple[str, str]]) -> str:
    if all(typed.upper() == read for typed, read in twins):
        what = "small letters as capitals"
    elif all(typed.lower() == read for typed, read in twins):
        what = "capitals as small letters"
    else:
        what = _listed(f"{_shown(typed)} as {_shown(read)}" for typed, read in twins)
    return f"The model read {what}, as its training data had them."


def _listed(items: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(items))
    text = ", ".join(distinct[:_MAX_LISTED])
    if len(distinct) > _MAX_LISTED:
        text += f" and {len(distinct) - _MAX_LISTED} more"
    return text


def _shown(token: str) -> str:
    return quoted(token[:_MAX_TOKEN_CHARACTERS])
