"""What is doubtful about one answer, in sentences for the person who typed its input."""

from collections.abc import Iterable, Sequence

from seqlens.core.examples import Prediction
from seqlens.core.lengths import ExpectedLengths
from seqlens.report.signs import quoted

_MAX_LISTED = 8
_MAX_TOKEN_CHARACTERS = 30


def output_warnings(prediction: Prediction, lengths: ExpectedLengths, is_continuation: bool) -> list[str]:
    """Return the warnings about a prediction that has candidates."""
    warnings = unknown_warnings(prediction.unknown)
    if prediction.twins:
        warnings.append(_twins_warning(prediction.twins))
    if lengths.input_is_too_long(prediction):
        warnings.append("The input is far longer than those in training, so the output may be wrong or incomplete.")
    if lengths.output_is_missing(prediction):
        warnings.append("The output is empty.")
    if lengths.output_is_too_short(prediction):
        warnings.append("The output is far too short for this input, so a part is probably missing.")
    if prediction.candidates[0].truncated:
        what = "continuation" if is_continuation else "output"
        warnings.append(f"The {what} was cut off at the length limit.")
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
