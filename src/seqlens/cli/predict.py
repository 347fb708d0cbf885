"""seqlens predict"""

from dataclasses import asdict
from typing import Any

from seqlens.cli.flags import DataPath, Joining, OutputFile, Searching, Switch
from seqlens.cli.output import file_or_standard_output, keep_inputs, one_line
from seqlens.core.examples import Example, Prediction
from seqlens.core.files import json_line
from seqlens.core.log import log
from seqlens.data.readers import beside, read_inputs


def predict(
    model: str,
    file: DataPath = "-",
    /,
    *,
    nbest: int | None = None,
    output: OutputFile = None,
    json: Switch = False,
    encoding: str | None = None,
    searching: Searching = Searching(),
    loading: Joining = Joining(),
) -> None:
    """Write one line of output for each line of input.

    Parameters
    ----------
    model
        A model folder, or a Hugging Face name or folder.
    file
        One input a line; standard input by default. A tab goes before a second source, and before features.
    nbest
        List this many candidates for each input, as JSON.
    output
        A file to write in place of standard output.
    json
        One JSON line for each input, with each token's confidence and source position.
    encoding
        The text encoding of the input, where it is not recognised.
    """
    options = searching.options(1 if nbest is None else nbest)
    keep_inputs(output, [file])
    from seqlens.workflows.diagnostics import Diagnostics

    loaded, diagnostics = loading.load(model), Diagnostics("line")
    inputs = read_inputs(file, loaded.columns, encoding)
    with file_or_standard_output(output) as sink:
        for chunk in inputs:
            examples = [item.example or Example("", line=item.line) for item in chunk]
            if loaded.columns.files:
                examples = [beside(file, example) for example in examples]
            predictions = loaded.answer(examples, options, diagnostics)
            for index, item in enumerate(chunk):
                if item.problem:
                    diagnostics.problem(item.line, item.problem)
                    predictions[index] = Prediction([], problem=item.problem)
            if json or nbest:
                lines = [json_line(_record(*pair, bool(nbest))) for pair in zip(examples, predictions, strict=True)]
            else:
                lines = [one_line(prediction.text) for prediction in predictions]
            sink.write("".join(line + "\n" for line in lines).encode())
            sink.flush()
    for note in inputs.notes():
        log.warning("%s", note)
    diagnostics.warn()


def _record(example: Example, prediction: Prediction, with_candidates: bool) -> dict[str, Any]:
    record: dict[str, Any] = {"source": example.source}
    record |= {key: value for key, value in example.as_json().items() if value is not None}
    record |= {"source_tokens": prediction.source_tokens, "text": prediction.text}
    if prediction.candidates:
        record |= asdict(prediction.candidates[0])
    if with_candidates:
        record["nbest"] = [asdict(candidate) for candidate in prediction.candidates]
    if prediction.problem:
        record["error"] = prediction.problem
    return record
