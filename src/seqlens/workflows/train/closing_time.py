"""How much of a budget in minutes must be left for the final scores and the report."""

from dataclasses import dataclass

# What they cost, in greedy validations and in seconds.
BEAM_VALIDATIONS = 2.0
TRACING_VALIDATIONS = 1.0
DRAWING_SECONDS = 1.0
_IMPORT_SECONDS = 0.8
DIFF_VALIDATIONS = 2.5  # to compare the heads with those of the base model
_LOADING_VALIDATIONS = 2.0  # to save the last checkpoint and load both models; the first may also ramble
_SNAPSHOT_SECONDS = 0.4  # to load one and to measure its heads

# Shares of the budget:
_MAX_WANTED_SHARE = 0.3  # for scoring all the validation data
_MAX_NEEDED_SHARE = 0.5  # for scoring even a sample, as with long documents and a short budget


@dataclass(frozen=True)
class Closing:
    """The work that follows training.

    Attributes:
        report: Whether a report is written.
        searches: How often the validation data is searched, counted in searches of one network with the usual beam.
        snapshots: How many of those the report measures.
        has_base: Whether the result is compared with a pretrained model, whose search is among `searches`.
    """

    report: bool
    searches: float
    snapshots: int = 0
    has_base: bool = False

    def seconds(self, budget: float, validation_seconds: float, validated_share: float) -> float:
        """Return the seconds to set aside for the last validation, the final scores and the report.

        Args:
            budget: The seconds of the whole run.
            validation_seconds: How long one validation takes.
            validated_share: The share of the validation data that it uses.
        """
        besides_scores = validation_seconds
        if self.report:
            besides_scores += _IMPORT_SECONDS + TRACING_VALIDATIONS * validation_seconds + DRAWING_SECONDS
            besides_scores += self.snapshots * _SNAPSHOT_SECONDS
        if self.has_base:
            besides_scores += (_LOADING_VALIDATIONS + self.report * DIFF_VALIDATIONS) * validation_seconds
        scoring_sample = self.searches * BEAM_VALIDATIONS * validation_seconds
        wanted = min(besides_scores + scoring_sample / validated_share, _MAX_WANTED_SHARE * budget)
        needed = min(besides_scores + scoring_sample, _MAX_NEEDED_SHARE * budget)
        return max(wanted, needed)
