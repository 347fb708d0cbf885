"""All that a report shows, as numbers and plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seqlens.analysis.heads import Head
from seqlens.analysis.maps import AttentionMap
from seqlens.core.predictor import Units
from seqlens.core.sections import Block, Section
from seqlens.metrics.evaluation import Evaluation
from seqlens.report.outcomes import CommonError, Outcome


@dataclass(frozen=True)
class ShownExample:
    group: str
    outcome: Outcome
    map: AttentionMap | None


@dataclass(frozen=True)
class Content:
    title: str
    facts: Mapping[str, str]
    source_units: Units
    target_units: Units
    evaluation: Evaluation | None
    outcomes: list[Outcome]  # of every input that was decoded, apart from the user's own texts
    traced: int | None  # how many inputs the heads were measured on; None for a model that cannot be traced
    heads: list[Head]
    examples: list[ShownExample]
    errors: list[CommonError]
    history: Sequence[Mapping[str, Any]]
    sections: Sequence[Section]

    @property
    def blocks(self) -> list[Block]:
        return [block for section in self.sections for block in section.blocks]

    @property
    def main_metric(self) -> str:
        """Whole sentences are rarely equal to their reference, so accuracy says little about them."""
        has_bleu = self.evaluation is not None and "bleu" in self.evaluation.scores
        return "bleu" if has_bleu and self.target_units == "words" else "accuracy"

    @property
    def clearest_head(self) -> int:
        """The index of the head that is shown first: the one that moves most steadily and sharply, sinks last."""

        def clarity(index: int) -> tuple[bool, float]:
            head = self.heads[index]
            steadiness = abs((head.habits.forward or 0) - (head.habits.backward or 0))
            return head.label != "sink", (head.habits.focus or 0) * (steadiness + 0.1)

        return max(range(len(self.heads)), key=clarity, default=0)

    @property
    def cover_example(self) -> ShownExample | None:
        """The first example that is short enough to be drawn whole in a small picture."""
        return next(
            (
                example
                for example in self.examples
                if example.map is not None
                and len(example.map.outputs) == example.map.weights.shape[1]
                and max(len(example.map.source), len(example.map.outputs)) <= 24
            ),
            None,
        )
