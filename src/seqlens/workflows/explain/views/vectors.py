"""The view of an encoder that hands its decoder a single vector: a map of those vectors, and their neighbours."""

from functools import partial

import numpy as np

from seqlens.analysis.geometry import nearest
from seqlens.core.sections import Figure, Section, Table
from seqlens.inference.predictor import NeuralPredictor
from seqlens.report.figures.embeddings import draw_vectors
from seqlens.report.format import source_text
from seqlens.workflows.explain.views.base import ViewData

_MIN_VECTORS = 10
_NUM_QUERIES = 6
_NUM_NEIGHBOURS = 3


def nearest_neighbours(model: NeuralPredictor, data: ViewData) -> Section | None:
    """Plot the vectors of the inputs in two dimensions, and list the nearest neighbours of the first few."""
    if not _encodes_text_as_vector(model):
        return None
    distinct = list({example.input: example for example in data.examples}.values())
    vectors = model.embed(distinct)
    readable_rows = np.isfinite(vectors).any(axis=1).nonzero()[0]
    if len(readable_rows) < _MIN_VECTORS:
        return None
    vectors = vectors[readable_rows]
    examples = [distinct[row] for row in readable_rows]
    texts = [source_text(example.source, model.source_units) for example in examples]
    labels: list[str | None] = [None] * len(examples)
    if model.target_units == "labels":
        labels = [example.target for example in examples]

    draw = partial(draw_vectors, vectors=vectors, texts=texts, labels=labels)
    figure = Figure("vectors", "The inputs in two dimensions", draw, wide=True, tall=True)
    lead = f"Each of {len(texts):,} inputs is a vector of {vectors.shape[1]:,} numbers. “seqlens embed” writes them."
    return Section("Vectors", "What its vectors hold", lead, [figure, _neighbour_table(vectors, texts)])


def _encodes_text_as_vector(model: NeuralPredictor) -> bool:
    config = model.network.config
    if config.encoder.reads_two_sources or not config.encoder.reads_tokens:
        return False
    return config.bottleneck.narrows or not config.decoder.has_attention


def _neighbour_table(vectors: np.ndarray, texts: list[str]) -> Table:
    neighbours, cosines = nearest(vectors[:_NUM_QUERIES], vectors, _NUM_NEIGHBOURS, exclude_self=True)
    rows = []
    for query in range(len(neighbours)):
        query_text = texts[query]
        for neighbour, cosine in zip(neighbours[query], cosines[query], strict=True):
            rows.append([query_text, texts[neighbour], f"{cosine:.2f}"])
            query_text = ""  # a query is named in its first row only
    return Table("Nearest neighbours", ["Input", "Neighbour", "Cosine"], rows, text_columns=2, wide=True)
