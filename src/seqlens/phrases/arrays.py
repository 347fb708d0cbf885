"""NumPy helpers for ragged arrays, and for sorted arrays that serve as dictionaries.

A ragged array is stored flat, with an array of starts: run n is `values[starts[n] : starts[n + 1]]`.
"""

import numpy as np
from jaxtyping import Float32, Int, Int32, Int64


def starts_from_lengths(lengths: Int[np.ndarray, " run"]) -> Int64[np.ndarray, " run+1"]:
    """Return where each run starts when the runs are laid end to end, followed by their total length."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def concat_ranges(starts: Int[np.ndarray, " run"], lengths: Int[np.ndarray, " run"]) -> Int64[np.ndarray, " position"]:
    """Concatenate `range(start, start + length)` of all runs: starts 7, 2 with lengths 2, 3 give 7, 8, 2, 3, 4."""
    offsets = starts_from_lengths(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def pack_pairs(first: Int[np.ndarray, " n"], second: Int[np.ndarray, " n"]) -> Int64[np.ndarray, " n"]:
    """Pack each pair of 32-bit numbers into one key. The keys sort by `first`, and then by `second`."""
    return (first.astype(np.int64) << 32) | second.astype(np.int64)


def unpack_pairs(keys: Int64[np.ndarray, " n"]) -> tuple[Int32[np.ndarray, " n"], Int32[np.ndarray, " n"]]:
    """Split the keys that `pack_pairs` made into their two numbers."""
    first = (keys >> 32).astype(np.int32)
    second = (keys & 0xFFFFFFFF).astype(np.int32)
    return first, second


def find_sorted(keys: Int64[np.ndarray, " key"], queries: Int64[np.ndarray, " query"]) -> Int64[np.ndarray, " query"]:
    """Return the index of each query among the sorted keys, or -1 where it is missing."""
    if not len(keys):
        return np.full(len(queries), -1)
    indices = np.minimum(np.searchsorted(keys, queries), len(keys) - 1)
    return np.where(keys[indices] == queries, indices, -1)


def top_k_per_group(
    groups: Int[np.ndarray, " item"], scores: Float32[np.ndarray, " item"], k: int
) -> Int64[np.ndarray, " kept"]:
    """Return the indices of each group's `k` best items, by group and then best first. `groups` must be sorted."""
    # Turn the floats into non-negative integers in the same order, so that one sort handles both group and score.
    bits = (-scores).astype(np.float32).view(np.int32)
    flip_if_negative = (bits >> 31) & 0x7FFFFFFF
    sort_keys = (bits ^ flip_if_negative).astype(np.int64) + 2**31
    order = np.argsort(pack_pairs(groups, sort_keys), kind="stable")

    # An item is among the first k of its group if the item k places before it is in another group.
    in_top_k = np.ones(len(groups), bool)
    in_top_k[k:] = groups[k:] != groups[: max(len(groups) - k, 0)]
    return order[in_top_k]
