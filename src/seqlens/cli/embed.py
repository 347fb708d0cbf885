"""The `seqlens embed` command, which turns inputs into vectors."""

from seqlens.cli.flags import DataPaths, EnsembleFlags, OutputFile, ReadFlags, Texts
from seqlens.core.errors import SeqlensError
from seqlens.core.files import json_line
from seqlens.core.log import log
from seqlens.core.model_files import output_file
from seqlens.data.readers import ReadOptions

_DEFAULT_NEIGHBOURS = 5


def embed(
    model: str,
    data: DataPaths,
    /,
    *,
    out: OutputFile = None,
    plot: str | None = None,
    neighbours: int | None = None,
    text: Texts = None,
    loading: EnsembleFlags = EnsembleFlags(),
    reading: ReadFlags = ReadOptions(),
) -> None:
    """Make a vector of each input: save them, find nearest neighbours, or plot them.

    Parameters
    ----------
    model
        A model folder, or a Hugging Face name or folder. It needs an encoder.
    data
        One input a line, or a table. Labels in it colour the plot.
    out
        A .npy file to write, with a row for each row of the data.
    plot
        An .svg or .png file to draw the first two principal components in.
    neighbours
        Print this many nearest rows for each row, or for each --text, as a line of JSON.
    text
        An input of your own to find the neighbours of. May be repeated.
    """
    wants_neighbours = bool(text) or neighbours is not None
    if not (out or plot or wants_neighbours):
        raise SeqlensError(
            "Say what to do with the vectors: --out FILE.npy, --plot FILE.svg, --neighbours K or --text."
        )
    for name, path in {"out": out, "plot": plot}.items():
        if path:
            output_file(path, name, data, [model, *loading.others])
    from seqlens.workflows.embed import check_plot_path, check_vectors_path
    from seqlens.workflows.embed import embed as embed_inputs

    if out:
        check_vectors_path(out)
    if plot:
        check_plot_path(plot)
    embedding = embed_inputs(loading.load(model), data, reading=reading)

    if out:
        embedding.save(out)
        log.info("Vectors: %s, of shape %s", out, list(embedding.vectors.shape))
    if plot:
        embedding.plot(plot)
        log.info("Plot: %s", plot)
    if wants_neighbours:
        count = _DEFAULT_NEIGHBOURS if neighbours is None else neighbours
        queries = text or embedding.texts
        neighbour_lists = embedding.neighbours(text or None, count)
        for query, nearest in zip(queries, neighbour_lists, strict=True):
            print(json_line({"text": query, "neighbours": [neighbour._asdict() for neighbour in nearest]}))
