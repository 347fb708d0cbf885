"""Group examples of like length, so that little is padding."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from seqlens.core.constants import PAD

# Examples are sorted within pools. Large corpora need them to bound the sort's memory, and small ones, where few
# examples have equal lengths, so that each epoch has other batches.
_POOL_BATCHES = 1000
_SMALL_BELOW, _SMALL_POOLS = 200, 4


def cut_batches(widths: np.ndarray, max_tokens: int, max_examples: int | None) -> Iterator[slice]:
    """Runs of examples whose padded size stays within `max_tokens`. One that is larger by itself goes alone."""
    start = 0
    while start < len(widths):
        most = min(max_examples or len(widths), max_tokens // int(widths[start]) + 1)
        ahead = np.maximum.accumulate(widths[start : start + most])
        size = max(1, int(np.count_nonzero(ahead * np.arange(1, len(ahead) + 1) <= max_tokens)))
        yield slice(start, start + size)
        start += size


def length_order(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """By target length, then by source length, rising and falling in turn so that neighbours stay alike."""
    return np.lexsort((np.where(targets % 2, sources, -sources), targets))


def shuffled_batches(
    sources: np.ndarray, targets: np.ndarray, max_tokens: int, max_examples: int | None, seed: Sequence[int]
) -> list[np.ndarray]:
    """The rows of each batch of one epoch, given every example's two lengths."""
    random = np.random.default_rng(seed)
    widths = np.maximum(sources, targets)
    batch_size = max(1, min(max_examples or len(widths), int(max_tokens / widths.mean())))
    batch_count = len(widths) // batch_size
    small = batch_count < _SMALL_BELOW
    pools = max(1, min(_SMALL_POOLS, batch_count // _SMALL_POOLS) if small else batch_count // _POOL_BATCHES)
    shuffled = random.permutation(np.arange(len(widths), dtype=np.uint32))
    ordered = [pool[length_order(sources[pool], targets[pool])] for pool in np.array_split(shuffled, pools)]
    # Every other pool is reversed, so that a batch that spans two of them still has examples of like length.
    order = np.concatenate([pool[::-1] if index % 2 else pool for index, pool in enumerate(ordered)])
    batches = [order[run] for run in cut_batches(widths[order], max_tokens, max_examples)]
    return [batches[index] for index in random.permutation(len(batches))]


def random_batches(
    sources: np.ndarray, targets: np.ndarray, max_tokens: int, max_examples: int | None, seed: Sequence[int]
) -> list[np.ndarray]:
    """The same without regard to length, which costs padding."""
    order = np.random.default_rng(seed).permutation(np.arange(len(sources), dtype=np.uint32))
    return [order[run] for run in cut_batches(np.maximum(sources, targets)[order], max_tokens, max_examples)]


def pad(sequences: Sequence[Sequence[int]]) -> Int[Tensor, "batch time"]:
    longest = max(map(len, sequences))
    return torch.from_numpy(np.array([[*ids, *[PAD] * (longest - len(ids))] for ids in sequences], dtype=np.int64))
