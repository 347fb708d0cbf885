"""`seqlens.embed`: a vector for each row of some data, to save, search and plot."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seqlens.analysis.geometry import nearest
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.files import write_bytes, write_text
from seqlens.data.readers import Columns, Data, ReadOptions, open_data
from seqlens.workflows.diagnostics import Diagnostics
from seqlens.workflows.load import as_model
from seqlens.workflows.model import Input, Model, warn_of

_PLOT_INCHES = 9, 6


class Neighbour(NamedTuple):
    row: int  # in `vectors`, from 0
    text: str
    cosine: float


class Embedding:
    """`vectors` and `texts` have a row for each row of the data. One that gave no vector has NaN."""

    def __init__(self, model: Model, examples: Sequence[Example], vectors: np.ndarray) -> None:
        self._model, self.vectors = model, vectors
        self.texts = ["\t".join(filter(None, example.input)) for example in examples]
        self._labels = [example.target if example.target != example.source else None for example in examples]
        self._rows = np.isfinite(vectors).any(axis=1).nonzero()[0]
        if not len(self._rows):
            raise SeqlensError("The model could read none of the inputs.")

    def __repr__(self) -> str:
        return f"<Embedding of {len(self.texts):,} inputs in {self.vectors.shape[1]:,} dimensions>"

    def save(self, path: str | Path) -> None:
        """As a .npy file of float32."""
        content = io.BytesIO()
        np.save(content, self.vectors)
        write_bytes(Path(path).expanduser(), content.getvalue())

    def neighbours(self, queries: Iterable[Input] | None = None, count: int = 5) -> list[list[Neighbour]]:
        """The nearest rows to each query, or without queries, to each row."""
        if count < 1:
            raise SeqlensError(f"--neighbours must be at least 1, not {count}.")
        asked = self.vectors if queries is None else self._model.embed(queries)
        found: list[list[Neighbour]] = [[] for _ in asked]
        if len(readable := np.isfinite(asked).any(axis=1).nonzero()[0]):
            places, cosines = nearest(asked[readable], self.vectors[self._rows], count, skip_own=queries is None)
            for query, rows, values in zip(readable, self._rows[places].tolist(), cosines.tolist(), strict=True):
                found[query] = [Neighbour(row, self.texts[row], each) for row, each in zip(rows, values, strict=True)]
        return found

    def plot(self, path: str | Path) -> None:
        """The first two principal components, as SVG or PNG. Targets that recur, such as labels, give the colours."""
        from seqlens.report.figures.embeddings import plot_vectors
        from seqlens.report.figures.style import new_axes, report_style, to_png, to_svg

        path = check_plot_path(path)
        labels = [self._labels[row] for row in self._rows]
        labels = labels if len(set(labels)) <= len(labels) / 2 else [None] * len(labels)
        with report_style():
            axes = new_axes(*_PLOT_INCHES, left=0.25)
            axes.figure.set_facecolor("white")
            plot_vectors(axes, self.vectors[self._rows], [self.texts[row] for row in self._rows], labels)
            if path.suffix.lower() == ".svg":
                write_text(path, to_svg(axes))
            else:
                write_bytes(path, to_png(axes))


def check_plot_path(path: str | Path) -> Path:
    if Path(path).suffix.lower() not in (".svg", ".png"):
        raise SeqlensError(f"--plot {path} must end in .svg or .png.")
    return Path(path).expanduser()


def embed(model: Model | str | Path, data: Data, *, reading: ReadOptions | None = None) -> Embedding:
    """The vectors of a table's sources, or of a file's lines. `Model.embed` takes a list of strings."""
    model = as_model(model)
    are_texts = isinstance(data, list | tuple) and len(data) > 2 and all(isinstance(item, str) for item in data)
    if model.columns.own_target and not are_texts:  # read as pairs, so that any labels can colour the plot
        labelled = Columns(model.columns.source, "label", usual=model.columns.usual)
        dataset = open_data(data, reading or ReadOptions(), remembered=labelled, need_target=False)
    else:
        dataset = model.open(data, reading, need_target=False)
    examples = [row if isinstance(row, Example) else Example("", line=row.line) for row in dataset.rows()]
    warn_of(dataset)
    return Embedding(model, examples, model.vectors(examples, Diagnostics(dataset.unit)))
