"""The shapes of requests and answers. Requests are checked against them, and the OpenAPI schema is made of them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from seqlens.serving.limits import LIMITS, Limits

_MAX_PARTS = 3  # two sources and features
_MAX_REMOVED = 4096
_MAX_HEAD_NAME = 100

Input = str | Annotated[list[str], Field(min_length=1, max_length=_MAX_PARTS, fail_fast=True)]
Beam = Annotated[int, Field(ge=1, le=LIMITS.beam)]
Length = Annotated[int, Field(ge=0, le=LIMITS.min_length)]
HeadName = Annotated[str, Field(max_length=_MAX_HEAD_NAME)]


class Body(BaseModel):
    """A mistyped key or a value of another type is refused, since ignoring it would give a wrong answer."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True)


class PredictRequest(Body):
    """The inputs to answer. An option that is left out or null has the server's default."""

    inputs: list[Input] = Field(max_length=LIMITS.inputs, fail_fast=True)
    """Each is a text. With two sources or features, it is a list of the parts, or has tabs between them."""
    beam: Beam | None = None
    """The number of hypotheses kept at each step. 1 is greedy."""
    nbest: Beam | None = None
    """List up to this many candidates for each input."""
    length_penalty: float | None = Field(default=None, ge=0, le=10)
    """Outputs are ranked by log p / length ** length_penalty."""
    no_repeat: Length | None = None
    """No run of this many tokens occurs twice in an output. 0 sets no rule."""
    min_length: Length | None = None
    """The fewest tokens that an output may have."""
    split_sentences: bool | None = None
    """Answer each sentence of an input on its own, and join the answers."""
    min_confidence: float | None = Field(default=None, ge=0, le=1)
    """An output whose confidence is below this is withheld."""


class ViewRequest(Body):
    """What the live page asks for."""

    input: Input
    beam: Beam | None = None
    removed: list[HeadName] = Field(default=[], max_length=_MAX_REMOVED, fail_fast=True)


class Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


def _may_be_absent() -> Any:
    """Mark a key that is either missing or has a value, and so has no default to show."""
    return Field(default=None, json_schema_extra=_drop_default)


def _drop_default(schema: dict[str, Any]) -> None:
    del schema["default"]


class Candidate(Answer):
    """One output of the search. The keys mean what they do in `Output`."""

    text: str
    log_prob: float | None
    score: float | None
    tokens: list[str]
    confidences: list[float | None]
    source_positions: list[int] | None
    truncated: bool
    phrases: list[dict[str, Any]] = _may_be_absent()


class Output(Answer):
    """The answer to one input, as `seqlens predict --json` gives it. A number that is not finite is null."""

    source: str
    """The input, as it was read."""
    second_source: str = _may_be_absent()
    """For a model with two sources."""
    features: str = _may_be_absent()
    """For a model with features."""
    source_tokens: list[str]
    """The input's tokens, with the features and the end token."""
    text: str
    """The output. It is empty if the input was empty or unreadable, or if the output is withheld."""
    confidence: float | None = _may_be_absent()
    """The chance that the output is right, or for a sentence its expected chrF / 100. A model of text has none."""
    withheld: bool = _may_be_absent()
    """True if the confidence is below `min_confidence`."""
    log_prob: float | None = _may_be_absent()
    """The output's natural log-probability."""
    score: float | None = _may_be_absent()
    """The log-probability after the length penalty and any word list."""
    tokens: list[str] = _may_be_absent()
    """The output's tokens."""
    confidences: list[float | None] = _may_be_absent()
    """The probability of each token."""
    source_positions: list[int] | None = _may_be_absent()
    """For each token, the index of the source token that it attended to most. It is null without attention."""
    truncated: bool = _may_be_absent()
    """Whether the length limit cut the output off."""
    phrases: list[dict[str, Any]] = _may_be_absent()
    """The phrases that a phrase-based model used."""
    nbest: list[Candidate] = _may_be_absent()
    """With `nbest`, the candidates from best to worst."""
    error: str = _may_be_absent()
    """Why this input has no output. The other inputs are not affected."""


class PredictAnswer(Answer):
    """The answer to a request."""

    outputs: list[Output]
    """One for each input, in order."""


class Health(Answer):
    """The state of the server."""

    status: Literal["ok"]
    """A server that answers at all has loaded its model and tried it."""
    input_parts: list[str]
    """The parts that each input must have, in order."""
    waiting_requests: int
    """The requests that await an answer now."""
    limits: Limits
    """The most that the server accepts."""


class Error(Answer):
    """The answer to a request that failed."""

    detail: str
    """What is wrong, and what to do about it."""
