"""What goes into a model and what comes out, as text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

InputKey = tuple[str, str | None, str | None]


@dataclass(frozen=True, slots=True)
class Example:
    """One input, with its target where that is known. `line` is where it stands in its file, from 1."""

    source: str
    target: str | None = None
    features: str | None = None
    line: int = field(default=0, compare=False)
    second_source: str | None = None  # a hypothesis to go with a premise, or a question with a story
    supports: str | None = None  # the numbers, from 1, of the source's sentences that lead to the target

    @property
    def input(self) -> InputKey:
        """All that a model sees of the example."""
        return self.source, self.second_source, self.features

    def as_json(self) -> dict[str, str | None]:
        optional = {"second_source": self.second_source, "features": self.features, "supports": self.supports}
        return {"source": self.source, "target": self.target} | {k: v for k, v in optional.items() if v is not None}


def group_references(examples: Iterable[Example]) -> tuple[list[Example], list[list[str]]]:
    """The first example of each distinct input, and the distinct targets given for that input."""
    groups: dict[InputKey, tuple[Example, list[str]]] = {}
    for example in examples:
        _, references = groups.setdefault(example.input, (example, []))
        if example.target is not None and example.target not in references:
            references.append(example.target)
    return [example for example, _ in groups.values()], [references for _, references in groups.values()]


@dataclass(frozen=True, slots=True)
class Candidate:
    """One output of a search. The lists have an entry for each token, the end token left out."""

    text: str
    log_prob: float
    score: float  # the log-probability after the length penalty, by which candidates are ranked
    tokens: list[str]
    confidences: list[float]
    source_positions: list[int] | None  # the source token attended to most; None without attention
    truncated: bool  # cut off at the longest output allowed


@dataclass(frozen=True, slots=True)
class Prediction:
    """A model's answer to one input: candidates from best to worst, or the reason why there are none."""

    candidates: list[Candidate]
    source_tokens: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # source tokens that training never showed
    problem: str | None = None

    @property
    def text(self) -> str:
        return self.candidates[0].text if self.candidates else ""


def typical_outputs(predictions: Sequence[Prediction]) -> list[int]:
    """The rows to measure attention on. Shares weigh all steps alike, so one output that never ends would outweigh the
    rest. Such outputs count only if they are at least half of all."""
    answered = [row for row, each in enumerate(predictions) if each.candidates]
    ended = [row for row in answered if not predictions[row].candidates[0].truncated]
    return ended if 2 * len(ended) > len(answered) else answered
