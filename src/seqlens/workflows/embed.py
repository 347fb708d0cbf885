"""`seqlens.embed`: a vector for each row of some data, to save, search and plot."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seqlens.analysis.geometry import nearest
from seqlens.core.arguments import check_count
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.files import write_bytes, write_text
from seqlens.core.model_files import refuse_to_replace_model
from seqlens.core.option_names import by_interface
from seqlens.data.readers import Columns, Data, Dataset, Input, ReadOptions, open_data
from seqlens.inference.diagnostics import Diagnostics
from seqlens.workflows.inputs import warn_of
from seqlens.workflows.load import as_model
from seqlens.workflows.model import Model

_PLOT_INCHES = (9, 6)
_TABLE_SUFFIXES = (".tsv", ".csv", ".txt", ".json", ".jsonl", ".parquet", ".xlsx")


class Neighbour(NamedTuple):
    """One of the rows nearest to a query."""

    row: int  # its index in `Embedding.vectors`, from 0
    text: str
    cosine: float


class Embedding:
    """The vectors of some data.

    Attributes:
        vectors: An array of [rows, width]. A row that gave no vector is NaN.
        texts: The input of each row, with tabs between its parts.
    """

    def __init__(self, model: Model, examples: Sequence[Example], vectors: np.ndarray) -> None:
        self.vectors = vectors
        self.texts = ["\t".join(filter(None, example.input)) for example in examples]
        self._model = model
        self._labels = [example.target if example.target != example.source else None for example in examples]
        self._rows = _rows_with_vectors(vectors)
        if not len(self._rows):
            raise SeqlensError("The model could read none of the inputs.")

    def __repr__(self) -> str:
        return f"<Embedding of {len(self.texts):,} inputs in {self.vectors.shape[1]:,} dimensions>"

    def save(self, path: str | Path) -> None:
        """Write the vectors as a .npy file of float32."""
        check_vectors_path(path)
        refuse_to_replace_model(path)
        content = io.BytesIO()
        np.save(content, self.vectors)
        write_bytes(Path(path).expanduser(), content.getvalue())

    @entry_point
    def neighbours(self, queries: Iterable[Input] | None = None, count: int = 5) -> list[list[Neighbour]]:
        """Find the nearest rows by cosine similarity.

        Args:
            queries: The inputs to find neighbours for. By default each row is a query, and is not its own neighbour.
            count: The number of neighbours for each query.

        Returns:
            For each query, its neighbours from the nearest on. A query that gave no vector has none.
        """
        check_count("count", count, flag="neighbours")
        query_vectors = self.vectors if queries is None else self._model.embed(queries)
        neighbours: list[list[Neighbour]] = [[] for _ in query_vectors]
        readable = _rows_with_vectors(query_vectors)
        if not len(readable):
            return neighbours
        indices, cosines = nearest(
            query_vectors[readable], self.vectors[self._rows], count, exclude_self=queries is None
        )
        for query, rows, row_cosines in zip(readable, self._rows[indices].tolist(), cosines.tolist(), strict=True):
            for row, cosine in zip(rows, row_cosines, strict=True):
                neighbours[query].append(Neighbour(row, self.texts[row], cosine))
        return neighbours

    @entry_point
    def plot(self, path: str | Path) -> None:
        """Draw the first two principal components into an SVG or PNG file. Labels in the data give the colours."""
        from seqlens.report.figures.embeddings import draw_vectors
        from seqlens.report.figures.style import new_axes, report_style, to_png, to_svg

        path = check_plot_path(path)
        texts = [self.texts[row] for row in self._rows]
        labels = [self._labels[row] for row in self._rows]
        if len(set(labels)) > len(labels) / 2:  # targets that seldom recur are no labels
            labels = [None] * len(labels)
        with report_style():
            axes = new_axes(*_PLOT_INCHES, left=0.25)
            axes.figure.set_facecolor("white")
            draw_vectors(axes, self.vectors[self._rows], texts, labels)
            if path.suffix.lower() == ".svg":
                write_text(path, to_svg(axes))
            else:
                write_bytes(path, to_png(axes))


def check_vectors_path(path: str | Path) -> None:
    """Refuse a path that promises another format than NumPy's, before the vectors are computed."""
    if Path(path).suffix.lower() in _TABLE_SUFFIXES:
        raise SeqlensError(
            f"The vectors are saved as a NumPy array, so {by_interface('--out', 'the path')} {path} must end in .npy."
        )


def check_plot_path(path: str | Path) -> Path:
    """Refuse a path for a plot that names no known format, before the vectors are computed."""
    if Path(path).suffix.lower() not in (".svg", ".png"):
        raise SeqlensError(f"{by_interface('--plot', 'The path')} {path} must end in .svg or .png.")
    return Path(path).expanduser()


@entry_point
def embed(model: Model | str | Path, data: Data, *, reading: ReadOptions | None = None) -> Embedding:
    """Compute a vector for each source of a table, or for each line of a file.

    Args:
        model: A model with an encoder, or its path.
        data: A path, a list of two paths, a table such as a DataFrame, or a list of examples. It needs no targets.
        reading: How to read the files, where that is not recognised.

    Returns:
        The vectors, with one row for each row of the data.
    """
    model = as_model(model)
    dataset = _open(model, data, reading)
    # A skipped row stays, as an empty input, so that the vectors line up with the data.
    examples = [row if isinstance(row, Example) else Example("", line=row.line) for row in dataset.rows()]
    warn_of(dataset)
    return Embedding(model, examples, model.vectors(examples, Diagnostics(dataset.unit)))


def _open(model: Model, data: Data, reading: ReadOptions | None) -> Dataset:
    if not model.info.task.is_text_only:
        return model.open(data, reading, need_target=False)
    # The model reads one column, but the data is read as pairs, so that any labels can colour the plot.
    labelled = Columns(model.columns.source, "label", usual=model.columns.usual)
    return open_data(data, reading or ReadOptions(), remembered=labelled, need_target=False)


def _rows_with_vectors(vectors: np.ndarray) -> np.ndarray:
    return np.isfinite(vectors).any(axis=1).nonzero()[0]
