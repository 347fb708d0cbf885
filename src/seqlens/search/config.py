"""The `search` table of the configuration."""

import math

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from seqlens.core.constants import MAX_BEAM, MAX_TOKENS
from seqlens.core.registry import Settings

_RATIO_MARGIN = 1.5  # times the ratio of the mean lengths
_SPARE_TOKENS = 5  # beyond what the training pair that is furthest above the ratio needs


class SearchConfig(Settings):
    """How a model searches for its outputs, unless a call says otherwise."""

    beam: int = Field(5, ge=1, le=MAX_BEAM)
    """How many hypotheses the search keeps for each example. With 1 it is greedy."""
    length_penalty: float = Field(0.0, ge=0, le=10)
    """Outputs are ranked by log p / length ** length_penalty, so a higher value favours longer ones."""
    max_ratio: NonNegativeFloat | None = None
    """An output is cut off after max_ratio × its source's tokens + max_extra. By default from the training data."""
    max_extra: NonNegativeInt | None = None
    """The tokens that an output may have beyond that ratio. By default from the training data."""

    def fitted(self, source_lengths: np.ndarray, target_lengths: np.ndarray) -> "SearchConfig":
        """Return a copy whose unset length limits are chosen so that every training pair is well within them."""
        ratio = self.max_ratio
        if ratio is None:
            mean_ratio = float(target_lengths.mean() / source_lengths.mean())
            ratio = round(_RATIO_MARGIN * mean_ratio, 2)
        extra = self.max_extra
        if extra is None:
            largest_excess = (target_lengths - np.float32(ratio) * source_lengths).max()
            extra = max(0, math.ceil(largest_excess)) + _SPARE_TOKENS
        return self.model_copy(update={"max_ratio": ratio, "max_extra": extra})

    def limit(self, source_length: int) -> int:
        """Return the most tokens that the output for a source of this length may have."""
        assert self.max_ratio is not None and self.max_extra is not None
        return min(math.ceil(self.max_ratio * source_length) + self.max_extra, MAX_TOKENS)
