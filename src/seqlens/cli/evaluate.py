"""The `seqlens evaluate` command, which scores a model's outputs against references."""

from dataclasses import asdict

from seqlens.cli.flags import DataPaths, EnsembleFlags, ReadFlags, SearchFlags, Switch
from seqlens.cli.output import score_table
from seqlens.core.files import json_line
from seqlens.data.readers import ReadOptions


def evaluate(
    model: str,
    data: DataPaths,
    /,
    *,
    json: Switch = False,
    samples: int | None = None,
    searching: SearchFlags = SearchFlags(),
    loading: EnsembleFlags = EnsembleFlags(),
    reading: ReadFlags = ReadOptions(),
) -> None:
    """Score a model's outputs against references, overall and by source length.

    Parameters
    ----------
    model
        A model folder, or a Hugging Face name or folder.
    data
        One table, or two files that are parallel by line. Rows with the same source count as several references.
    json
        Print the scores as JSON.
    samples
        For a VAE: how many latent codes to draw for each text. The default is as many as take a few seconds.
    """
    loaded = loading.load(model)
    scores = loaded.evaluate(data, **asdict(searching), samples=samples, reading=reading)
    if json:
        print(json_line(scores))
    else:
        print(score_table(scores))
