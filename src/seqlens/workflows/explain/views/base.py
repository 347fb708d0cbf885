"""What a view works from."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqlens.core.examples import Example
from seqlens.report.outcomes import Outcome
from seqlens.report.sections.heatmaps import Case


@dataclass(frozen=True)
class Observed:
    shown: Sequence[Outcome]  # the report's examples that have an output, the user's own first
    outcomes: Sequence[Outcome]  # all that were decoded
    examples: Sequence[Example]  # a sample of the inputs, the user's own first

    def few(self, count: int) -> list[Outcome]:
        """The user's own, and others from best to worst."""
        scored = {id(outcome) for outcome in self.outcomes}
        own = [outcome for outcome in self.shown if id(outcome) not in scored]
        rest = self.shown[len(own) :]
        count = min(count, len(rest))
        return [*own, *(rest[n * len(rest) // count] for n in range(count))]


def case_of(outcome: Outcome, note: str = "") -> Case:
    return Case(outcome.prediction.text, outcome.reference, note)
