"""The tree of an encoder's states, and whether the decoder mirrors it (section B.6).

In a tree, sources that began differently stay apart however they go on. In its mirror image, outputs that will end
alike would have come together, however they began. Both are one measure: the spread among states that share some words.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.analysis.dynamics.results import Tree
from seqlens.analysis.dynamics.states import TINY, Observation, States, Text
from seqlens.analysis.geometry import principal_plane

DEPTH = 5
_PATHS_AT_MOST = 243
_SHARED_AT_MOST = 4
_FEWEST_PAIRS = 20


def tree(seen: Observation) -> Tree | None:
    states, text = seen.encoder, seen.encoder.text
    depth = min(DEPTH, int(text.lengths.median()) - 1)
    if depth < 2:
        return None
    rows = text.starts[text.lengths > depth, None] + torch.arange(depth)
    early = states.vectors[rows]
    nearest = torch.cdist(early.flatten(0, 1), states.temporal[:depth]).argmin(1).view_as(rows)
    early = early - early.mean((0, 1))
    points = early @ principal_plane(early.flatten(0, 1)).axes
    time = principal_plane(states.temporal[:depth]).axes[:, :1]
    across = principal_plane((early - early @ time @ time.T).flatten(0, 1)).axes[:, :1]
    in_time = early @ torch.cat([time, across], dim=1)
    of_prefix = {tuple(text.labels[word] for word in ids): row for row, ids in enumerate(text.ids[rows].tolist())}
    prefixes = sorted(list(of_prefix)[:_PATHS_AT_MOST], key=lambda prefix: prefix[::-1])
    return Tree(
        prefixes=list(map(list, prefixes)),
        paths=[points[of_prefix[prefix]].tolist() for prefix in prefixes],
        paths_in_time=[in_time[of_prefix[prefix]].tolist() for prefix in prefixes],
        own_step=float((nearest == torch.arange(depth)).float().mean()),
        encoder_spread=_spreads(states, text, ahead=False),
        decoder_spread=_spreads(seen.decoder, seen.outputs, ahead=True),
    )


def _spreads(states: States, text: Text, ahead: bool) -> list[float]:
    """Among examples of one length whose last words agree, for as many words as enough examples share.

    The encoder is taken after it has read them. The decoder is taken as it writes the first of them; it has just read
    the word before, so that must agree too.
    """
    spreads = []
    for shared in range(1, _SHARED_AT_MOST + 1):
        span = shared + ahead
        long = text.lengths > span + 1  # so that the examples can differ before those words
        ends, lengths = (text.starts + text.lengths - 1)[long], text.lengths[long, None]
        words = text.ids[ends[:, None] - 1 - torch.arange(span)]
        vectors = states.vectors[ends - (shared if ahead else 1)]
        if (within := _variance_within(vectors, torch.cat([lengths, words], dim=1))) is None:
            break
        spreads.append((within / max(_variance_within(vectors, lengths) or 0, TINY)) ** 0.5)
    return spreads


def _variance_within(vectors: Float[Tensor, "row width"], keys: Int[Tensor, "row key"]) -> float | None:
    """Pooled over the groups of equal keys, and unbiased."""
    if len(vectors) <= _FEWEST_PAIRS:
        return None
    _, groups, counts = keys.unique(dim=0, return_inverse=True, return_counts=True)
    means = vectors.new_zeros(len(counts), vectors.shape[1]).index_add_(0, groups, vectors) / counts[:, None]
    freedom = len(vectors) - len(counts)
    return float((vectors - means[groups]).square().sum()) / freedom if freedom >= _FEWEST_PAIRS else None
