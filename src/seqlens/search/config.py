"""The `search` table of the configuration."""

import math

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from seqlens.core.constants import MAX_BEAM
from seqlens.core.copied_kinds import ALL_KINDS, Kind
from seqlens.core.lengths import LONG_SOURCE_MARGIN, output_limit
from seqlens.core.registry import Settings
from seqlens.core.stored import BadKey

_RATIO_MARGIN = 1.5  # times the ratio of the mean lengths
_SPARE_TOKENS = 5  # beyond what the training pair that is furthest above the ratio needs
_OUTLIER_MARGIN = 2  # times the length that 99.9% are within; a few sources beyond that teach nothing
_SHORT_OUTPUT_QUANTILE = 0.002  # of the training pairs' ratios
_SHORT_OUTPUT_MARGIN = 0.9
_MIN_LENGTH_CORRELATION = 0.5


class SearchConfig(Settings):
    """How a model searches for its outputs, unless a call says otherwise."""

    beam: int = Field(5, ge=1, le=MAX_BEAM)
    """How many hypotheses the search keeps for each example. With 1 it is greedy."""
    length_penalty: float = Field(0.0, ge=0, le=10)
    """Outputs are ranked by log p / length ** length_penalty, so a higher value favours longer ones."""
    wordlist_weight: NonNegativeFloat | None = None
    """The nats that an output loses for each word that the model's word list lacks. By default validation chooses."""
    copy_through: bool | tuple[Kind, ...] | None = None
    """What is put back where an output has lost it: all, nothing, or some kinds. By default, what the targets keep."""
    max_ratio: NonNegativeFloat | None = None
    """An output is cut off after max_ratio × its source's tokens + max_extra. By default from the training data."""
    max_extra: NonNegativeInt | None = None
    """The tokens that an output may have beyond that ratio. By default from the training data."""
    warn_source_tokens: PositiveInt | None = None
    """An input with more tokens than this gets a warning. Training raises it to suit the data."""
    warn_ratio: NonNegativeFloat | None = None
    """An output with fewer tokens than this × its source's gets a warning. Training lowers it to suit the data."""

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

        # A model that is fine-tuned brings its bounds along, and has then seen the lengths of both sets of data.
        warn_source_tokens = max(_longest_usual_source(source_lengths), self.warn_source_tokens or 0)
        warn_ratio = _lowest_usual_ratio(source_lengths, target_lengths)
        if self.warn_ratio is not None:
            warn_ratio = min(warn_ratio, self.warn_ratio)
        limits = {"max_ratio": ratio, "max_extra": extra}
        return self.model_copy(update=limits | {"warn_source_tokens": warn_source_tokens, "warn_ratio": warn_ratio})

    def without_copying(self, kinds: set[str]) -> "SearchConfig":
        """Return a copy that puts none of these kinds back, unless it is set to put back all or nothing."""
        if isinstance(self.copy_through, bool):
            return self
        before = ALL_KINDS if self.copy_through is None else set(self.copy_through)
        return self.model_copy(update={"copy_through": tuple(sorted(before - kinds))})

    def check_fitted(self) -> None:
        """Raise `BadKey` if the stored settings of a trained model lack a limit."""
        for name in ("max_ratio", "max_extra"):
            if getattr(self, name) is None:
                raise BadKey(f"search.{name} is missing or null. It should be a number.")

    def limit(self, source_length: int) -> int:
        """Return the most tokens that the output for a source of this length may have."""
        assert self.max_ratio is not None and self.max_extra is not None
        return output_limit(source_length, self.max_ratio, self.max_extra)


def _longest_usual_source(lengths: np.ndarray) -> int:
    """Return the length beyond which a source is far longer than those in training."""
    most, nearly_all = np.quantile(lengths, [0.99, 0.999])
    longest = min(lengths.max(), _OUTLIER_MARGIN * nearly_all)
    return math.ceil(max(longest, LONG_SOURCE_MARGIN * most))


def _lowest_usual_ratio(source_lengths: np.ndarray, target_lengths: np.ndarray) -> float:
    """Return the ratio of target to source tokens below which an output is far too short.

    It is 0 where a longer source does not mean a longer target, as with labels, dates and most summaries.
    """
    if source_lengths.std() == 0 or target_lengths.std() == 0:
        return 0.0
    if np.corrcoef(source_lengths, target_lengths)[0, 1] < _MIN_LENGTH_CORRELATION:
        return 0.0
    lowest = np.quantile(target_lengths / source_lengths, _SHORT_OUTPUT_QUANTILE)
    return round(_SHORT_OUTPUT_MARGIN * float(lowest), 3)
