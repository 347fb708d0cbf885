"""The examples and outputs that every view is given."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqlens.core.examples import Example
from seqlens.report.outcomes import Outcome
from seqlens.report.sections.heatmaps import Case


@dataclass(frozen=True)
class ViewData:
    """What a view works from, besides the model."""

    shown: Sequence[Outcome]  # the report's examples that have an output, the user's own first
    outcomes: Sequence[Outcome]  # all of the sample that was decoded, without the user's own
    examples: Sequence[Example]  # a sample of the inputs, the user's own first

    def select_shown(self, count: int) -> list[Outcome]:
        """Return all the user's own outcomes, and up to `count` others, evenly spaced from best to worst."""
        sampled_ids = {id(outcome) for outcome in self.outcomes}
        user_outcomes = [outcome for outcome in self.shown if id(outcome) not in sampled_ids]
        others = self.shown[len(user_outcomes) :]
        count = min(count, len(others))
        return user_outcomes + [others[index * len(others) // count] for index in range(count)]


def case_of(outcome: Outcome, note: str = "") -> Case:
    """Return the caption of a heat map: the model's output, the reference and a note."""
    return Case(outcome.prediction.text, outcome.reference, note)
