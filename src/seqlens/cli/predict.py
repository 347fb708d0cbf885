"""The `seqlens predict` command, which writes a model's output for each input."""

from pathlib import Path

from seqlens.cli.flags import (
    ControlFlags,
    DataPath,
    EnsembleFlags,
    Interventions,
    OutputFile,
    SearchFlags,
    Switch,
)
from seqlens.cli.output import file_or_standard_output, one_line
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.files import json_line
from seqlens.core.log import log
from seqlens.core.model_files import output_file
from seqlens.data.readers import open_inputs, resolve_source_path
from seqlens.data.readers.text.tally import Tally


def predict(
    model: str,
    file: DataPath = "-",
    /,
    *,
    nbest: int | None = None,
    output: OutputFile = None,
    json: Switch = False,
    min_confidence: float | None = None,
    review: str | None = None,
    encoding: str | None = None,
    intervene: Interventions = None,
    searching: SearchFlags = SearchFlags(),
    controlling: ControlFlags = ControlFlags(),
    loading: EnsembleFlags = EnsembleFlags(),
) -> None:
    """Write one line of output for each line of input.

    Parameters
    ----------
    model
        A model folder, or a Hugging Face name or folder.
    file
        A file with one input a line, by default standard input. A tab goes before a second source or features.
        From JSON records, a table with a header, Parquet, Arrow, TMX, XLIFF or PO, the source of each row is read.
    nbest
        List this many candidates for each input, as JSON.
    output
        A file to write in place of standard output.
    json
        Write a line of JSON for each input, with its confidence and each token's probability and source position.
    min_confidence
        An output whose confidence is below this, from 0 to 1, is withheld. Its line stays empty.
    review
        A file for the withheld inputs and their candidates: .tsv, .csv, .xlsx or .jsonl.
    encoding
        The text encoding of the input, where it is not recognised.
    """
    candidate_count = 1 if nbest is None else nbest
    options = controlling.options(searching.options(candidate_count))
    read_files = [file, *controlling.files]
    for name, path in {"out": output, "review": review}.items():
        if path:
            output_file(path, name, read_files, [model, *loading.others])
    if output and review and Path(output).expanduser().resolve() == Path(review).expanduser().resolve():
        raise SeqlensError("--out and --review are the same file. Give each its own.")
    from seqlens.inference.answering import answer_as_json
    from seqlens.inference.diagnostics import Diagnostics
    from seqlens.inference.review import Review

    loaded = loading.load(model)
    reviewer = Review.of(loaded, min_confidence, review, read_files)
    controls = controlling.controls(loaded)
    with_confidence = json or bool(nbest) or reviewer is not None
    diagnostics = Diagnostics("line")
    joined_lines = Tally()
    inputs = open_inputs(file, loaded.columns, encoding)
    with file_or_standard_output(output) as sink:
        for chunk in inputs:
            # A line that cannot be read goes in as an empty input, so that it keeps its place in the output.
            examples = [item.example or Example("", line=item.line) for item in chunk]
            if loaded.columns.files:
                examples = [resolve_source_path(file, example) for example in examples]
            if intervene and not loaded.info.interventions:  # the first inputs may be needed to measure the heads
                loaded = loaded.under(intervene, [loaded.prefixed(example) for example in examples if example.source])
            predictions = loaded.answer(examples, options, diagnostics, with_confidence, controls)
            for index, item in enumerate(chunk):
                if item.problem:
                    diagnostics.problem(item.line, item.problem)
                    predictions[index] = Prediction([], problem=item.problem)

            lines = []
            for example, prediction in zip(examples, predictions, strict=True):
                is_withheld = reviewer is not None and reviewer.withholds(example, prediction)
                if json or nbest:
                    lines.append(json_line(answer_as_json(example, prediction, nbest, is_withheld)))
                    continue
                if is_withheld:
                    lines.append("")
                    continue
                line = one_line(prediction.text)
                if line != prediction.text:
                    joined_lines.add("Outputs whose line breaks were written as spaces", example.line)
                lines.append(line)
            sink.write("".join(line + "\n" for line in lines).encode())
            sink.flush()
        if reviewer is not None:
            reviewer.save()  # before the outputs, which would otherwise have gaps that nothing explains
            log.info(f"Outputs withheld for a confidence below {min_confidence:g}: {reviewer.withheld:,}.")

    for note in inputs.notes():
        log.warning("%s", note)
    diagnostics.warn()
    for what, count, where in joined_lines:
        log.warning("%s: %d (%s). To keep the line breaks, pass --json.", what, count, where)
