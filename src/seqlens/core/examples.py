"""What goes into a model and what comes out of it, as text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

InputKey = tuple[str, str | None, str | None]  # the source, the second source and the features


@dataclass(frozen=True, slots=True)
class Example:
    """One input, with its target where that is known.

    Attributes:
        source: The input text, or the path of a picture, a clip or a sound.
        target: The expected output.
        features: Tags that go with the source, such as `V;PST`.
        line: The example's line in its file, counted from 1.
        second_source: A hypothesis to go with a premise, or a question to go with a story.
        supports: The numbers, counted from 1, of the source's sentences that lead to the target.
    """

    source: str
    target: str | None = None
    features: str | None = None
    line: int = field(default=0, compare=False)
    second_source: str | None = None
    supports: str | None = None

    @property
    def input(self) -> InputKey:
        """The parts of the example that a model sees. Examples with equal inputs are references for one output."""
        return self.source, self.second_source, self.features

    def as_json(self) -> dict[str, str | None]:
        """Return the source, the target and whichever other parts the example has."""
        row = {"source": self.source, "target": self.target}
        optional = {"second_source": self.second_source, "features": self.features, "supports": self.supports}
        return row | {name: part for name, part in optional.items() if part is not None}


def group_references(examples: Iterable[Example]) -> tuple[list[Example], list[list[str]]]:
    """Return the first example of each distinct input, and the distinct targets that are given for that input."""
    groups: dict[InputKey, tuple[Example, list[str]]] = {}
    for example in examples:
        _, references = groups.setdefault(example.input, (example, []))
        if example.target is not None and example.target not in references:
            references.append(example.target)
    inputs = [example for example, _ in groups.values()]
    return inputs, [references for _, references in groups.values()]


def group_rows(examples: Sequence[Example]) -> list[list[list[str]]]:
    """Return the rows of each distinct input, in the order of `group_references`. A row is a list of its targets.

    A row with several reference columns or files was read as one example for each, and those share its line. A line
    that holds several inputs, as a whole JSON array may, says nothing about rows.
    """
    inputs_on_line = Counter(line for line, _ in {(example.line, example.input) for example in examples})
    groups: dict[InputKey, dict[int, list[str]]] = {}
    for position, example in enumerate(examples):
        rows = groups.setdefault(example.input, {})
        if example.target is None:
            continue
        row = -position
        if example.line and inputs_on_line[example.line] == 1:
            row = example.line
        rows.setdefault(row, []).append(example.target)
    return [list(rows.values()) for rows in groups.values()]


@dataclass(frozen=True, slots=True)
class Candidate:
    """One output of a search. Each list has an entry for each output token, without the end token.

    Attributes:
        text: The output.
        log_prob: Its natural log-probability, the end token included.
        score: The log-probability after the length penalty, by which candidates are ranked.
        tokens: The output's tokens, as a reader should see them.
        confidences: The probability of each token.
        source_positions: The index of the source token that each token attended to most. None without attention.
        truncated: Whether the output was cut off at the length limit.
    """

    text: str
    log_prob: float
    score: float
    tokens: list[str]
    confidences: list[float]
    source_positions: list[int] | None
    truncated: bool


@dataclass(frozen=True, slots=True)
class Prediction:
    """A model's answer to one input.

    Attributes:
        candidates: The outputs, from best to worst.
        source_tokens: The input's tokens, as a reader should see them.
        unknown: The source tokens that training never showed.
        problem: Why there are no candidates, if the model could not read the input.
        twins: What was typed and what the model read in its place, for each unknown source symbol that has a known
            twin. It is internal.
        confidence: The chance that the best output is wholly right, or for a sentence its expected chrF / 100.
        evidence: The numbers that the confidence is computed from, by their names. They are internal.
        limit_reason: For a pretrained model, what sets the length limit and how to change it. It is internal.
    """

    candidates: list[Candidate]
    source_tokens: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    problem: str | None = None
    twins: list[tuple[str, str]] = field(default_factory=list, repr=False)
    confidence: float | None = None
    evidence: dict[str, float] = field(default_factory=dict, repr=False, compare=False)
    limit_reason: str = field(default="", repr=False, compare=False)

    @property
    def text(self) -> str:
        """The best output, or an empty string if there is none."""
        if not self.candidates:
            return ""
        return self.candidates[0].text


class BeamNode(NamedTuple):
    """One hypothesis of a beam search: another one and a token more."""

    parent: int | None  # its index among the nodes, or None for a first token
    token: str  # as a reader should see it
    log_prob: float  # of the whole hypothesis
    text: str | None = None  # the output, if the token is the end token


class OutputAlignment(NamedTuple):
    """Where a model looked while it wrote an output."""

    tokens: list[str]  # the end token included
    attention: list[list[float]]  # [token, source], as the mean of the heads
    copied: list[float] | None  # the share of each token's probability that came from copying, if the model copies


class ForcedStep(NamedTuple):
    """What a model makes of one given token, once it has read those before it."""

    token: str
    probability: float
    rank: int  # 1 if no token is likelier
    rivals: list[tuple[str, float]]  # the likeliest other tokens, with their probabilities


class ForcedOutput(NamedTuple):
    """What a model makes of a given output. `log_prob` and `score` are as for a `Candidate`."""

    steps: list[ForcedStep]  # the end token's included
    log_prob: float
    score: float


def typical_outputs(predictions: Sequence[Prediction]) -> list[int]:
    """Return the rows of the predictions that attention should be measured on.

    The measures weigh all steps alike, so one output that never ends would outweigh the rest. Truncated outputs
    therefore count only if they are at least half of all outputs.
    """
    answered = [row for row, prediction in enumerate(predictions) if prediction.candidates]
    ended = [row for row in answered if not predictions[row].candidates[0].truncated]
    if 2 * len(ended) > len(answered):
        return ended
    return answered
