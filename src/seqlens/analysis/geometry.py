"""Points in the plane of their first two principal components."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

_QUERIES_AT_ONCE = 1024


class Plane(NamedTuple):
    axes: Float[Tensor, "width 2"]
    points: Float[Tensor, "point 2"]  # about their mean
    variance: float  # the fraction that the plane holds


def principal_plane(points: Float[Tensor, "point width"], lower_left: int = 0) -> Plane:
    """The sign of a component is arbitrary, so the plane is turned to put one point at the lower left."""
    centred = points - points.mean(0)
    _, sizes, directions = torch.linalg.svd(centred, full_matrices=False)
    axes = torch.nn.functional.pad(directions.T, (0, 1))[:, :2]
    axes = axes * torch.where(centred[lower_left] @ axes > 0, -1, 1)
    total = float(sizes.square().sum())
    return Plane(axes, centred @ axes, float(sizes[:2].square().sum()) / total if total else 1.0)


def nearest(
    queries: np.ndarray, vectors: np.ndarray, count: int, skip_own: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each query's nearest vectors, and the cosines. With `skip_own`, the queries are the first vectors.

    Angles are taken about the vectors' mean, since a network's states all share a large common part.
    """
    centre = vectors.mean(axis=0) if len(vectors) > 2 else 0
    queries, vectors = (_unit(each - centre) for each in (queries, vectors))
    count, rows, cosines = min(count, len(vectors) - skip_own), [], []
    for first in range(0, len(queries), _QUERIES_AT_ONCE):
        block = queries[first : first + _QUERIES_AT_ONCE] @ vectors.T
        if skip_own:
            block[np.arange(len(block)), first + np.arange(len(block))] = -np.inf
        best = np.argpartition(-block, max(count - 1, 0), axis=1)[:, :count]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(block, best, 1), axis=1, kind="stable"), 1)
        rows.append(best)
        cosines.append(np.take_along_axis(block, best, 1))
    return np.concatenate(rows), np.concatenate(cosines)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
