"""Geometry of vectors: principal components, angles and nearest neighbours."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

EPSILON = 1e-12  # the least that a norm or a variance may be when it is divided by
_QUERIES_PER_CHUNK = 1024


class Plane(NamedTuple):
    """The plane of the first two principal components of some points."""

    axes: Float[Tensor, "width 2"]
    points: Float[Tensor, "point 2"]  # the points, centred and projected onto the axes
    variance: float  # the fraction of the points' variance that the plane explains


def principal_plane(points: Float[Tensor, "point width"], lower_left: int = 0) -> Plane:
    """Project points onto their first two principal components (PCA).

    The sign of a component is arbitrary, so the axes are flipped to put the point in row `lower_left` at the lower
    left.
    """
    centred = points - points.mean(0)
    _, singular_values, directions = torch.linalg.svd(centred, full_matrices=False)
    # Where there is only one component, the second axis is zero.
    axes = torch.nn.functional.pad(directions.T, (0, 1))[:, :2]
    axes = axes * torch.where(centred[lower_left] @ axes > 0, -1, 1)
    total_variance = float(singular_values.square().sum())
    explained = 1.0
    if total_variance:
        explained = float(singular_values[:2].square().sum()) / total_variance
    return Plane(axes, centred @ axes, explained)


def angle_degrees(left: Float[Tensor, "row width"], right: Float[Tensor, "row width"]) -> Float[Tensor, " row"]:
    """Return the angle between each row of `left` and the same row of `right`."""
    return torch.cosine_similarity(left, right, dim=-1).clamp(-1, 1).acos().rad2deg()


def nearest(
    queries: np.ndarray, vectors: np.ndarray, count: int, exclude_self: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Find the nearest neighbours of each query by cosine similarity.

    Angles are taken about the mean of the vectors, since a network's states all share a large common part.

    Args:
        queries: [query, width].
        vectors: [vector, width], the candidates.
        count: The number of neighbours to find for each query, at most.
        skip_own: Query i is vector i, and must not be its own neighbour.

    Returns:
        The rows of the neighbours in `vectors` and their cosines, both [query, neighbour], the nearest first.
    """
    if len(vectors) > 2:
        mean = vectors.mean(axis=0)
        queries = queries - mean
        vectors = vectors - mean
    queries = _normalize(queries)
    vectors = _normalize(vectors)
    num_candidates = len(vectors) - 1 if exclude_self else len(vectors)
    count = min(count, num_candidates)

    neighbours = []
    neighbour_cosines = []
    for start in range(0, len(queries), _QUERIES_PER_CHUNK):
        cosines = queries[start : start + _QUERIES_PER_CHUNK] @ vectors.T
        if exclude_self:
            rows = np.arange(len(cosines))
            cosines[rows, start + rows] = -np.inf
        top = np.argpartition(-cosines, max(count - 1, 0), axis=1)[:, :count]
        order = np.argsort(-np.take_along_axis(cosines, top, 1), axis=1, kind="stable")
        top = np.take_along_axis(top, order, 1)
        neighbours.append(top)
        neighbour_cosines.append(np.take_along_axis(cosines, top, 1))
    return np.concatenate(neighbours), np.concatenate(neighbour_cosines)


def _normalize(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=EPSILON)
