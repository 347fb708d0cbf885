"""Coverage, which says what source words are translated, and the future cost of the words that are not (Koehn 2004).

Coverage is two numbers: `first_gap`, the first untranslated word, and a bit mask `coverage`, in which bit k is set if
word `first_gap + k` is translated. The distortion limit keeps the mask short, so a sentence may have any length.

As in Moses, a future cost is a score like any other, so higher is better.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64

from seqlens.phrases.kernels import kernel_helper
from seqlens.phrases.search.options import TranslationOptions


class FutureCosts(NamedTuple):
    """The best score that translating a span of one sentence may bring, without context and without reordering."""

    of_span: Float64[np.ndarray, "word+1 width+1"]  # [start, width], for widths up to the distortion limit
    of_suffix: Float64[np.ndarray, " word+1"]  # [start], for all the words from there to the end

    @staticmethod
    def allocate(num_words: int, distortion_limit: int) -> "FutureCosts":
        return FutureCosts(np.empty((num_words + 1, distortion_limit + 1)), np.empty(num_words + 1))


@kernel_helper
def fill_future_costs(options: TranslationOptions, first_token: int, num_words: int, costs: FutureCosts) -> None:
    """Fill `costs` by dynamic programming, for the sentence that starts at `first_token` of the options' batch."""
    of_span, of_suffix = costs
    of_span[:] = -math.inf
    of_span[:, 0] = 0
    of_suffix[:] = -math.inf
    of_suffix[num_words] = 0
    for start in range(num_words - 1, -1, -1):
        for length in range(1, min(options.max_length, num_words - start) + 1):
            span = (first_token + start) * options.max_length + length - 1
            best_option = options.span_starts[span]
            if best_option >= options.span_starts[span + 1]:
                continue
            estimate = options.estimate[best_option]
            end = start + length
            of_suffix[start] = max(of_suffix[start], estimate + of_suffix[end])
            for width in range(length, of_span.shape[1]):
                of_span[start, width] = max(of_span[start, width], estimate + of_span[end, width - length])


@kernel_helper
def future_cost(costs: FutureCosts, first_gap: int, coverage: int) -> float:
    """Return the sum of the future costs of all the gaps in a coverage."""
    total = 0.0
    position = first_gap
    gap_width = 0
    while coverage:
        if coverage & 1:
            total += costs.of_span[position - gap_width, gap_width]
            gap_width = 0
        else:
            gap_width += 1
        position += 1
        coverage >>= 1
    return total + costs.of_suffix[position]


@kernel_helper
def cover(first_gap: int, coverage: int, start: int, end: int) -> tuple[int, int]:
    """Return `first_gap` and `coverage` after the words from `start` to `end` are translated too."""
    span_bits = (1 << (end - start)) - 1
    coverage |= span_bits << (start - first_gap)
    while coverage & 1:
        first_gap += 1
        coverage >>= 1
    return first_gap, coverage
