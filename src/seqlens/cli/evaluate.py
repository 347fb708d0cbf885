"""The `seqlens evaluate` command, which scores a model's outputs against references."""

from dataclasses import asdict
from pathlib import Path

from seqlens.cli.flags import (
    ControlFlags,
    DataPaths,
    EnsembleFlags,
    Interventions,
    OutputFile,
    Paths,
    ReadFlags,
    SearchFlags,
    Switch,
)
from seqlens.cli.output import score_table
from seqlens.core.files import json_line
from seqlens.core.model_files import output_file
from seqlens.data.readers import ReadOptions


def evaluate(
    model: str,
    data: DataPaths,
    /,
    *,
    reference: Paths = None,
    json: Switch = False,
    out: OutputFile = None,
    samples: int | None = None,
    intervene: Interventions = None,
    searching: SearchFlags = SearchFlags(),
    controlling: ControlFlags = ControlFlags(),
    loading: EnsembleFlags = EnsembleFlags(),
    reading: ReadFlags = ReadOptions(),
) -> None:
    """Score a model's outputs against references, overall and by source length, and test its confidence.

    Parameters
    ----------
    model
        A model folder, or a Hugging Face name or folder.
    data
        One table, or two files that are parallel by line. Rows with the same source count as several references.
    reference
        Files of more references, each with a line for every row of the data. The data then needs no targets.
    json
        Print the scores as JSON.
    out
        A file for a row for each example, with its output, edits, confidence and loss: .tsv, .csv, .xlsx or .jsonl.
    samples
        For a VAE: how many latent codes to draw for each text. The default is as many as take a few seconds.
    """
    references = None
    if reference or len(data) > 2:
        references = [Path(path) for path in [*data[2:], *(reference or [])]]
    if out is not None:
        output_file(out, "out", [*data, *(reference or []), *controlling.files], [model, *loading.others])
    loaded = loading.load(model)
    scores = loaded.evaluate(
        data[:2],
        reference=references,
        **asdict(searching),
        **asdict(controlling),
        samples=samples,
        reading=reading,
        out=out,
        intervene=intervene or (),
    )
    if json:
        print(json_line(scores))
    else:
        print(score_table(scores))
