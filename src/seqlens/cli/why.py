"""The `seqlens why` command, which finds where and why one output left the expected one."""

from typing import Annotated

from cyclopts import Parameter

from seqlens.cli.flags import EnsembleFlags, OutputFile, Paths, ReadFlags, Switch
from seqlens.core.files import json_line
from seqlens.core.log import log
from seqlens.core.model_files import output_file
from seqlens.data.readers import ReadOptions

_Text = Annotated[str, Parameter(allow_leading_hyphen=True)]


def why(
    model: str,
    source: _Text,
    expected: _Text,
    /,
    *,
    json: Switch = False,
    out: OutputFile = None,
    beam: int | None = None,
    data: Paths = None,
    loading: EnsembleFlags = EnsembleFlags(),
    reading: ReadFlags = ReadOptions(),
) -> None:
    """Find where and why the output for one input leaves the expected one.

    Parameters
    ----------
    model
        A model folder, or a Hugging Face name or folder.
    source
        The input. A tab goes before a second source or features.
    expected
        The output that it should have.
    json
        Print the measurements as JSON.
    out
        A file for a page that also has both attention maps, or for the JSON if its name ends in .json.
    beam
        The beam of the search that is examined. By default it is the model's own.
    data
        The training pairs, as one table or two files. By default those that the model was trained on.
    """
    if out is not None:
        output_file(out, "out", data or [], [model, *loading.others])
    from seqlens.workflows.why import why as diagnose

    diagnosis = diagnose(loading.load(model), source, expected, out=out, beam=beam, data=data, reading=reading)
    if json:
        print(json_line(diagnosis.summary))
    else:
        print(diagnosis)
    if out:
        log.info("Page: %s", out)
