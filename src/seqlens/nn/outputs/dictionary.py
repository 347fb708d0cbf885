"""Which target tokens go with each source token."""

from collections.abc import Iterable

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.constants import END

_MEETINGS_AT_MOST = 30_000_000


def likely_translations(
    batches: Iterable[Batch], source_size: int, count: int, first_target: int
) -> Int[Tensor, "source_size count"]:
    """The best targets from `first_target` on by Dice's coefficient, 2 n(s, t) / (n(s) + n(t)), padded with zeros."""
    sources, targets, meetings, room = [], [], [], _MEETINGS_AT_MOST
    for batch in batches:
        assert batch.target is not None
        source, target = _distinct(batch.sources["source"], END + 1), _distinct(batch.target, first_target)
        rows, places = target.nonzero()
        sources.append(source[source > 0])
        targets.append(target[rows, places])
        meetings.append((source[rows] << 32 | targets[-1][:, None])[source[rows] > 0])
        if (room := room - len(meetings[-1])) < 0:
            break
    pairs, together = np.unique(np.concatenate(meetings), return_counts=True)
    source, target = pairs >> 32, pairs & 0xFFFFFFFF
    apart = np.bincount(np.concatenate(sources))[source] + np.bincount(np.concatenate(targets))[target]
    target = target[np.lexsort((-together / apart, source))]
    ranks = np.arange(len(source)) - np.searchsorted(source, source)
    table = np.zeros((source_size, count), dtype=np.int32)
    table[source[ranks < count], ranks[ranks < count]] = target[ranks < count]
    return torch.from_numpy(table)


def _distinct(tokens: Tensor, first: int) -> np.ndarray:
    """Each row's tokens from `first` on, once each, with zeros for the rest."""
    ordered = np.sort(tokens.numpy(), axis=1)
    return np.where((np.diff(ordered, axis=1, prepend=0) > 0) & (ordered >= first), ordered, 0)
