"""The tree that an encoder's states form, and whether the decoder mirrors it (Aitken et al. 2021, section B.6).

In a tree, sources that began differently stay apart however they go on. In its mirror image, outputs that will end
alike would have come together, however they began. Both are one measure: the spread among states that share some words.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.analysis.dynamics.activations import Activations
from seqlens.analysis.dynamics.results import Tree
from seqlens.analysis.dynamics.states import FlatStates, FlatTokens
from seqlens.analysis.geometry import EPSILON, principal_plane

_MAX_DEPTH = 5  # source tokens
_MAX_PATHS = 243  # all that three words give at that depth
_MAX_SHARED_WORDS = 4
_MIN_DEGREES_OF_FREEDOM = 20


def measure_tree(activations: Activations) -> Tree | None:
    """Follow the encoder's states over the first tokens of each source. Return None if the sources are too short."""
    encoder = activations.encoder
    source = encoder.tokens
    depth = min(_MAX_DEPTH, int(source.lengths.median()) - 1)
    if depth < 2:
        return None
    rows = source.starts[source.lengths > depth, None] + torch.arange(depth)  # [example, depth]
    states = encoder.vectors[rows]
    temporal = encoder.temporal[:depth]
    nearest_step = torch.cdist(states.flatten(0, 1), temporal).argmin(1).view_as(rows)

    centred = states - states.mean((0, 1))
    paths = centred @ principal_plane(centred.flatten(0, 1)).axes
    time_axis = principal_plane(temporal).axes[:, :1]
    without_time = centred - centred @ time_axis @ time_axis.T
    orthogonal_axis = principal_plane(without_time.flatten(0, 1)).axes[:, :1]
    paths_in_time = centred @ torch.cat([time_axis, orthogonal_axis], dim=1)

    # Sources that begin alike have the same path, so one of them is drawn.
    example_of_prefix = {tuple(source.labels_of(ids)): example for example, ids in enumerate(source.ids[rows])}
    prefixes = sorted(list(example_of_prefix)[:_MAX_PATHS], key=lambda prefix: prefix[::-1])
    drawn = [example_of_prefix[prefix] for prefix in prefixes]
    return Tree(
        prefixes=[list(prefix) for prefix in prefixes],
        paths=paths[drawn].tolist(),
        paths_in_time=paths_in_time[drawn].tolist(),
        own_step=float((nearest_step == torch.arange(depth)).float().mean()),
        encoder_spread=_spreads(encoder, source, is_decoder=False),
        decoder_spread=_spreads(activations.decoder, activations.outputs, is_decoder=True),
    )


def _spreads(states: FlatStates, tokens: FlatTokens, is_decoder: bool) -> list[float]:
    """Measure how far apart the states of examples stay when their last 1, 2, ... words agree.

    A spread is the standard deviation among examples of one length whose last words agree, over that among all examples
    of one length. The list ends where too few examples share so many words.

    The encoder is taken after it has read the shared words. The decoder is taken as it writes the first of them. It has
    just read the word before, so that must agree too.
    """
    spreads = []
    for num_shared in range(1, _MAX_SHARED_WORDS + 1):
        if is_decoder:
            num_agreeing = num_shared + 1
            steps_before_end = num_shared
        else:
            num_agreeing = num_shared
            steps_before_end = 1
        is_long = tokens.lengths > num_agreeing + 1  # so that the examples can differ before those words
        end_tokens = (tokens.starts + tokens.lengths - 1)[is_long]
        lengths = tokens.lengths[is_long, None]
        last_words = tokens.ids[end_tokens[:, None] - 1 - torch.arange(num_agreeing)]
        vectors = states.vectors[end_tokens - steps_before_end]

        variance = _within_group_variance(vectors, torch.cat([lengths, last_words], dim=1))
        if variance is None:
            break
        baseline_variance = _within_group_variance(vectors, lengths) or 0
        spreads.append((variance / max(baseline_variance, EPSILON)) ** 0.5)
    return spreads


def _within_group_variance(vectors: Float[Tensor, "row width"], keys: Int[Tensor, "row key"]) -> float | None:
    """Return the unbiased variance, pooled over the groups of rows with equal keys. None if it rests on too few."""
    if len(vectors) <= _MIN_DEGREES_OF_FREEDOM:
        return None
    _, groups, counts = keys.unique(dim=0, return_inverse=True, return_counts=True)
    degrees_of_freedom = len(vectors) - len(counts)
    if degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM:
        return None
    sums = vectors.new_zeros(len(counts), vectors.shape[1]).index_add_(0, groups, vectors)
    means = sums / counts[:, None]
    return float((vectors - means[groups]).square().sum()) / degrees_of_freedom
