"""Everything that is known of why one output left the expected one. `sections/diagnosis.py` lays it out."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from seqlens.core.examples import Example, ForcedOutput, ForcedStep, Prediction
from seqlens.core.predictor import Units
from seqlens.report.comparison_data import AttentionMap

Fault = Literal["search", "model", "vocabulary", "memory"]


class Neighbour(NamedTuple):
    """A training pair, and how alike its input and the examined one are, from 0 to 1."""

    pair: Example
    similarity: float


class Neighbours(NamedTuple):
    """The training pairs that are most like an input, and a sentence on where they are from or why there are none."""

    pairs: list[Neighbour]
    note: str


@dataclass(frozen=True)
class DiagnosisData:
    """The measurements on one input.

    Attributes:
        example: The input, with the expected output as its target.
        fault: What is to blame, or None if the output is the expected one.
        along_expected: The model's steps when it is fed the expected output. A phrase-based model has none.
        along_output: The same for its own output.
        unwritable: The expected tokens that are outside the vocabulary.
        rank: The place of the expected output in a search with `wide_beam`, if that finds it.
        attended: The source token that gets the most attention at each step of the expected output, if that is known.
    """

    example: Example
    source_units: Units
    prediction: Prediction
    fault: Fault | None
    along_expected: ForcedOutput | None
    along_output: ForcedOutput | None
    unwritable: list[str]
    wide_beam: int
    rank: int | None
    output_map: AttentionMap | None
    expected_map: AttentionMap | None
    attended: list[str]
    neighbours: Neighbours

    @cached_property
    def parting(self) -> int | None:
        """The first step at which the two outputs have different tokens, counted from 0."""
        if self.fault is None or self.along_expected is None or self.along_output is None:
            return None
        pairs = zip(self.along_expected.steps, self.along_output.steps, strict=False)
        return next((index for index, (wanted, written) in enumerate(pairs) if wanted.token != written.token), None)

    @cached_property
    def losing(self) -> int | None:
        """The first step from there on at which another token is likelier than the expected one, or else that one."""
        if self.parting is None or self.along_expected is None:
            return None
        steps = self.along_expected.steps
        return next((index for index in range(self.parting, len(steps)) if steps[index].rank > 1), self.parting)

    def as_json(self) -> dict[str, Any]:
        best = self.prediction.candidates[0]
        steps = []
        if self.along_expected is not None:
            steps = [_step_json(step) for step in self.along_expected.steps]
        given = {key: value for key, value in self.example.as_json().items() if key != "target"}
        return given | {
            "output": best.text,
            "expected": self.example.target,
            "confidence": self.prediction.confidence,
            "fault": self.fault,
            "output_log_prob": best.log_prob,
            "expected_log_prob": self.along_expected and self.along_expected.log_prob,
            "output_score": best.score,
            "expected_score": self.along_expected and self.along_expected.score,
            "rank": self.rank,
            "step": self.losing,
            "rivals": [] if self.losing is None else steps[self.losing]["rivals"],
            "steps": steps,
            "attention": {
                "output": self.output_map and asdict(self.output_map),
                "expected": self.expected_map and asdict(self.expected_map),
            },
            "similar": [
                {"line": pair.line, **pair.as_json(), "similarity": similarity}
                for pair, similarity in self.neighbours.pairs
            ],
        }


def _step_json(step: ForcedStep) -> dict[str, Any]:
    rivals = [{"token": token, "probability": probability} for token, probability in step.rivals]
    return {"token": step.token, "probability": step.probability, "rank": step.rank, "rivals": rivals}
