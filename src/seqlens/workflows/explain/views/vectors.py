"""The vector that an encoder hands on, where the decoder sees nothing else."""

from functools import partial

import numpy as np

from seqlens.analysis.geometry import nearest
from seqlens.core.sections import Figure, Section, Table
from seqlens.inference.predictor import NeuralPredictor
from seqlens.report.figures.embeddings import plot_vectors
from seqlens.report.format import source_text
from seqlens.workflows.explain.views.base import Observed

_FEWEST, _QUERIES, _NEIGHBOURS = 10, 6, 3


def neighbourhoods(model: NeuralPredictor, observed: Observed) -> Section | None:
    config = model.network.config
    if (
        config.encoder.reads_two
        or not config.encoder.reads_tokens
        or (config.decoder.has_attention and not config.bottleneck.narrows)
    ):
        return None
    distinct = list({example.input: example for example in observed.examples}.values())
    vectors = model.embed(distinct)
    if len(rows := np.isfinite(vectors).any(axis=1).nonzero()[0]) < _FEWEST:
        return None
    vectors, examples = vectors[rows], [distinct[row] for row in rows]
    texts = [source_text(each.source, model.source_units) for each in examples]
    labels = [each.target if model.target_units == "labels" else None for each in examples]
    table = [
        [texts[query] * (rank == 0), texts[row], f"{cosine:.2f}"]
        for query, found in enumerate(
            zip(*nearest(vectors[:_QUERIES], vectors, _NEIGHBOURS, skip_own=True), strict=True)
        )
        for rank, (row, cosine) in enumerate(zip(*found, strict=True))
    ]
    draw = partial(plot_vectors, vectors=vectors, texts=texts, labels=labels)
    return Section(
        "Vectors",
        "What its vectors hold",
        f"Each of {len(texts):,} inputs is a vector of {vectors.shape[1]:,} numbers. “seqlens embed” writes them.",
        [
            Figure("vectors", "The inputs in two dimensions", draw, wide=True, tall=True),
            Table("Nearest neighbours", ["Input", "Neighbour", "Cosine"], table, text_columns=2, wide=True),
        ],
    )
