"""The `search` table of the configuration."""

import math

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from seqlens.core.constants import MAX_BEAM, MAX_TOKENS
from seqlens.core.registry import Settings

_RATIO_MARGIN = 1.5
_SPARE_TOKENS = 5


class SearchConfig(Settings):
    beam: int = Field(5, ge=1, le=MAX_BEAM)
    length_penalty: float = Field(0.0, ge=0, le=10)
    """Outputs are ranked by log p / length ** length_penalty, so a higher value favours longer ones."""
    max_ratio: NonNegativeFloat | None = None
    """An output is cut off after max_ratio × its source's tokens + max_extra. By default from the training data."""
    max_extra: NonNegativeInt | None = None

    def fitted(self, source_lengths: np.ndarray, target_lengths: np.ndarray) -> "SearchConfig":
        """Fill in a limit that every training pair is well within."""
        ratio, extra = self.max_ratio, self.max_extra
        if ratio is None:
            ratio = round(_RATIO_MARGIN * float(target_lengths.mean() / source_lengths.mean()), 2)
        if extra is None:
            extra = max(0, math.ceil((target_lengths - np.float32(ratio) * source_lengths).max())) + _SPARE_TOKENS
        return self.model_copy(update={"max_ratio": ratio, "max_extra": extra})

    def limit(self, source_length: int) -> int:
        assert self.max_ratio is not None and self.max_extra is not None
        return min(math.ceil(self.max_ratio * source_length) + self.max_extra, MAX_TOKENS)
