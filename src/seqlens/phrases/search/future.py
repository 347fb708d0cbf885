"""Which source words are translated, and the best score that the rest may bring (Koehn 2004).

Coverage is the first `gap` and a `mask` of the words from there on. The distortion limit keeps the mask short, so a
sentence may have any length.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64

from seqlens.phrases.kernels import inner
from seqlens.phrases.search.options import Options


class Future(NamedTuple):
    inner: Float64[np.ndarray, "word+1 width+1"]  # of the n words from each word on
    tail: Float64[np.ndarray, " word+1"]  # of all the words from each word on


@inner
def estimate_future(options: Options, first_token: int, words: int, future: Future) -> None:
    inner, tail = future
    inner[:] = tail[:] = -math.inf
    inner[:, 0] = tail[words] = 0
    for start in range(words - 1, -1, -1):
        for length in range(1, min(options.longest, words - start) + 1):
            span = (first_token + start) * options.longest + length - 1
            if options.firsts[span] < options.firsts[span + 1]:
                best = options.estimate[options.firsts[span]]
                tail[start] = max(tail[start], best + tail[start + length])
                for width in range(length, inner.shape[1]):
                    inner[start, width] = max(inner[start, width], best + inner[start + length, width - length])


@inner
def future_score(future: Future, gap: int, mask: int) -> float:
    score, free = 0.0, 0
    while mask:
        if mask & 1:
            score, free = score + future.inner[gap - free, free], 0
        else:
            free += 1
        gap, mask = gap + 1, mask >> 1
    return score + future.tail[gap]


@inner
def cover(gap: int, mask: int, start: int, end: int) -> tuple[int, int]:
    mask |= (1 << end - start) - 1 << start - gap
    while mask & 1:
        gap, mask = gap + 1, mask >> 1
    return gap, mask
