"""Which heads of a model of speech follow the sound, and so can give the times of words."""

from collections.abc import Sequence

from seqlens.analysis.heads import Head

_LEAST_OF_BEST = 1 / 2


def timing_heads(heads: Sequence[Head]) -> list[Head]:
    """Those in the upper half of the decoder that keep at least half as much weight in order as the best.

    Lower heads follow the token just read, which ended earlier. The sharpest heads alone would not do either: they
    mark where a token begins, and the time warping needs heads that last through it as well.
    """
    followers = [head for head in heads if head.habits.in_order is not None]
    layers = 1 + max((head.layer for head in followers), default=0)
    upper = {head.id: head.habits.in_order or 0 for head in followers if head.layer >= layers // 2}
    return [head for head in followers if head.id in upper and upper[head.id] >= _LEAST_OF_BEST * max(upper.values())]
