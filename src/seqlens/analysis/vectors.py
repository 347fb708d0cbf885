"""Which vectors are near each other."""

import numpy as np

_QUERIES_AT_ONCE = 1024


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
