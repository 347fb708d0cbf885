"""Counts from which any block of rows can be left out, so that no model is fitted anew to judge those rows."""

import numpy as np
from jaxtyping import Float64, Int, Int64

from seqlens.phrases.arrays import find_sorted, pack_pairs


class Counts:
    """How often each key occurs. Each occurrence belongs to a block of rows.

    Args:
        keys: The key of each occurrence.
        blocks: The block of each occurrence.
        weights: What each counts for. By default that is 1.
    """

    def __init__(
        self,
        keys: Int[np.ndarray, " n"],
        blocks: Int[np.ndarray, " n"],
        weights: Float64[np.ndarray, " n"] | None = None,
    ) -> None:
        self._keys, indices = np.unique(keys.astype(np.int64), return_inverse=True)
        self._own_keys, own_indices = np.unique(pack_pairs(blocks, indices), return_inverse=True)
        # An extra 0 is at index −1, which stands for a key that is missing.
        self._totals = np.append(np.bincount(indices, weights), 0.0)
        self._own = np.append(np.bincount(own_indices, weights), 0.0)

    def without(self, keys: Int[np.ndarray, " n"], blocks: Int[np.ndarray, " n"]) -> Float64[np.ndarray, " n"]:
        """Return the count of each key, without the occurrences in the block that is given with it."""
        distinct, inverse = np.unique(keys.astype(np.int64), return_inverse=True)  # sorted queries are found faster
        indices = find_sorted(self._keys, distinct)[inverse]
        own_indices = find_sorted(self._own_keys, pack_pairs(blocks, indices))
        return np.maximum(self._totals[indices] - self._own[own_indices], 0)


def sole_owners(
    keys: Int64[np.ndarray, " n"], blocks: Int[np.ndarray, " n"]
) -> tuple[Int64[np.ndarray, " distinct"], Int64[np.ndarray, " distinct"]]:
    """Return an occurrence of each distinct key, and the one block that has the key, or −1 if several do."""
    _, first, indices = np.unique(keys, return_index=True, return_inverse=True)
    is_shared = np.bincount(indices, blocks != blocks[first][indices]) > 0
    return first, np.where(is_shared, -1, blocks[first]).astype(np.int64)
