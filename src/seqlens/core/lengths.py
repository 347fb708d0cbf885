"""The lengths that a model's training data had, against which an input or an output can look wrong."""

import math
from dataclasses import dataclass

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.examples import Prediction

LONG_SOURCE_MARGIN = 1.25  # times the length that 99% of the training sources are within


def output_limit(source_length: int, max_ratio: float, max_extra: int) -> int:
    """Return the most tokens that the output for a source of this length may have."""
    return min(math.ceil(max_ratio * source_length) + max_extra, MAX_TOKENS)


@dataclass(frozen=True)
class ExpectedLengths:
    """What is usual for a model, in tokens that include the end token. The defaults suit one of which nothing is known.

    Attributes:
        max_source: A source with more tokens is far longer than those in training. None sets no bound.
        min_ratio: An output with fewer tokens for each source token is far too short. None sets no bound.
        may_be_empty: Whether an empty output was an answer in training.
    """

    max_source: int | None = None
    min_ratio: float | None = None
    may_be_empty: bool = False

    def input_is_too_long(self, prediction: Prediction) -> bool:
        return self.max_source is not None and len(prediction.source_tokens) > self.max_source

    def times_longer(self, prediction: Prediction) -> float:
        """Return the input's length over that of the long ones in training, or 0 if those are not known."""
        if self.max_source is None:
            return 0.0
        return LONG_SOURCE_MARGIN * len(prediction.source_tokens) / self.max_source

    def output_is_missing(self, prediction: Prediction) -> bool:
        return not self.may_be_empty and not prediction.text.strip()

    def output_is_too_short(self, prediction: Prediction) -> bool:
        """Return whether the best output has text, but far too little for its input."""
        if not self.min_ratio or not prediction.text.strip():
            return False
        output_tokens = len(prediction.candidates[0].tokens) + 1
        return output_tokens < math.floor(self.min_ratio * len(prediction.source_tokens))
