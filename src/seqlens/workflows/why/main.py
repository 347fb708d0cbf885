"""The function `seqlens.why`, which follows the model along its own output and along the expected one."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from seqlens.core.constants import MAX_BEAM
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, ForcedOutput, Prediction
from seqlens.core.model_files import output_file
from seqlens.core.predictor import Follower, ReferenceNormalizer, Scorer, SearchOptions, TextModel, why_left_out
from seqlens.data.readers import Data, Input, ReadOptions, clean_text
from seqlens.inference.diagnostics import Diagnostics
from seqlens.metrics.units import as_read, has_layout
from seqlens.report.diagnosis_data import DiagnosisData, Fault
from seqlens.workflows.attention_maps import attention_map, most_attended
from seqlens.workflows.inputs import as_list
from seqlens.workflows.load import as_model
from seqlens.workflows.model import Model
from seqlens.workflows.why.diagnosis import Diagnosis
from seqlens.workflows.why.neighbours import find_neighbours

_RIVALS = 5  # tokens at each step
_WIDE_BEAM = 20
_WIDE_PHRASE_BEAM = 200
_ROUNDING = 1e-4  # of a score


@entry_point
def why(
    model: Model | str | Path,
    source: Input,
    expected: str,
    *,
    out: str | Path | None = None,
    beam: int | None = None,
    data: Data | None = None,
    reading: ReadOptions | None = None,
) -> Diagnosis:
    """Find where and why a model's output for one input leaves the expected one.

    Args:
        model: A `Model`, or a folder or Hugging Face name that `seqlens.load` takes.
        source: The input, in the form that `Model.predict` takes.
        expected: The output that it should have.
        out: A file for the page, or for `summary` if its name ends in .json.
        beam: The beam of the search that is examined. By default it is the model's own.
        data: The training pairs. By default they are read from the files that the model was trained on.
        reading: How to read those, where that is not recognised.

    Returns:
        A `Diagnosis`. It prints as text, shows itself in a notebook, and has its numbers in `summary`.
    """
    if not isinstance(expected, str):
        raise SeqlensError(f"The expected output must be a string, not {expected!r}.")
    options = SearchOptions(beam)
    model = as_model(model)
    if out is not None:
        output_file(out, "out", [*as_list(data), *model.info.training_files], [model.path])
    predictor = model.predictor
    if isinstance(predictor, TextModel):
        raise SeqlensError(f"{model.path} is a model of text, so no output is the expected one.")
    (example,) = model.parse([source])
    diagnostics = Diagnostics("input")
    (prediction,) = model.answer([example], options, diagnostics, with_confidence=True)
    if not prediction.candidates:
        raise SeqlensError(f"The model cannot read this input: {prediction.problem or 'it is empty'}.")
    diagnostics.warn()

    expected = clean_text(expected)
    if isinstance(predictor, ReferenceNormalizer):
        expected = predictor.normalize_reference(expected)
    pair = replace(model.prefixed(example), target=expected)
    output = as_read(prediction.text, has_layout(expected))
    along_expected = _follow(model, pair)
    along_output = _follow(model, replace(pair, target=prediction.text))
    unwritable = _unwritable(model, pair)

    wide_beam = max(_WIDE_BEAM if along_expected else _WIDE_PHRASE_BEAM, min(2 * (beam or 0), MAX_BEAM))
    rank: int | None = 1
    if output != expected:
        rank = _rank(model, pair, wide_beam)
    fault = _fault(output == expected, prediction, along_expected, unwritable, rank)
    diagnosis = Diagnosis(
        DiagnosisData(
            example=replace(example, target=expected),
            source_units=predictor.source_units,
            prediction=prediction,
            fault=fault,
            along_expected=along_expected,
            along_output=along_output,
            unwritable=unwritable,
            wide_beam=wide_beam,
            rank=rank,
            output_map=attention_map(predictor, pair, prediction),
            expected_map=attention_map(predictor, pair),
            attended=most_attended(predictor, pair, model.prefix),
            neighbours=find_neighbours(model, example, data, reading),
        )
    )
    if out is not None:
        diagnosis.save(out)
    return diagnosis


def _follow(model: Model, pair: Example) -> ForcedOutput | None:
    if not isinstance(model.predictor, Follower):
        return None
    forced = model.predictor.follow(pair, _RIVALS)
    if forced is None:
        raise SeqlensError(f"The model cannot read this pair: {why_left_out(model.predictor, pair)}.")
    return forced


def _unwritable(model: Model, pair: Example) -> list[str]:
    """Return the tokens of the expected output that are outside the model's vocabulary."""
    if not isinstance(model.predictor, Scorer):
        return []
    in_source = model.predictor.unknown(replace(pair, target=None))
    return list(dict.fromkeys(model.predictor.unknown(pair)[len(in_source) :]))


def _rank(model: Model, pair: Example, beam: int) -> int | None:
    """Return the place of the expected output among those of a wide search, or None if that does not find it."""
    expected = pair.target or ""
    with suppress(SeqlensError):  # a wrapped module has no beam
        (prediction,) = model.predictor.search([replace(pair, target=None)], SearchOptions(beam, nbest=beam))
        texts = dict.fromkeys(as_read(candidate.text, has_layout(expected)) for candidate in prediction.candidates)
        if expected in texts:
            return list(texts).index(expected) + 1
    return None


def _fault(
    is_right: bool, prediction: Prediction, along_expected: ForcedOutput | None, unwritable: list[str], rank: int | None
) -> Fault | None:
    """Blame the search if the model scores the expected output above its own."""
    if is_right:
        return None
    if prediction.evidence.get("remembered"):
        return "memory"
    if unwritable:
        return "vocabulary"
    if along_expected is None:
        return "search" if rank == 1 else "model"
    if along_expected.score > prediction.candidates[0].score + _ROUNDING:
        return "search"
    return "model"
