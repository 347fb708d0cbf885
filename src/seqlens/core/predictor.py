"""What evaluation and explanation ask of a model, whatever its kind."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from seqlens.core.constants import MAX_BEAM, MAX_TOKENS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction

if TYPE_CHECKING:
    import numpy as np

    from seqlens.core.hooks import Hook, Hooks, Site
    from seqlens.core.sections import Section
    from seqlens.core.trace import ForcedScores, Trace

Units = Literal["characters", "symbols", "words", "labels", "files"]


@dataclass(frozen=True)
class SearchOptions:
    """None leaves a choice to the model."""

    beam: int | None = None
    nbest: int = 1
    length_penalty: float | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        for flag, value in (("--beam", self.beam), ("--nbest", self.nbest)):
            if value is not None and not 1 <= value <= MAX_BEAM:
                raise SeqlensError(f"{flag} must be between 1 and {MAX_BEAM}, not {value}.")
        if self.beam is not None and self.nbest > self.beam:
            raise SeqlensError(f"--nbest {self.nbest} needs a beam at least as wide. Use --beam {self.nbest}.")
        if self.batch_size is not None and self.batch_size < 1:
            raise SeqlensError(f"--batch-size must be at least 1, not {self.batch_size}.")
        if self.length_penalty is not None and not 0 <= self.length_penalty <= 10:
            raise SeqlensError(f"--length-penalty must be between 0 and 10, not {self.length_penalty}.")


@runtime_checkable
class Predictor(Protocol):
    @property
    def source_units(self) -> Units:
        """What the length of a source is counted in."""

    @property
    def target_units(self) -> Units:
        """What errors in an output are counted in."""

    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        """One prediction for each example, in order. Targets are ignored."""


@runtime_checkable
class Scorer(Protocol):
    def token_log_probs(self, examples: Sequence[Example]) -> list[list[float] | None]:
        """The log-probability of each target token, the end token included; None for an example that is too long."""

    def unknown(self, example: Example) -> list[str]:
        """The example's tokens, on either side, that are outside the vocabulary."""


@runtime_checkable
class TextModel(Protocol):
    """A model of text itself. It has no right answers to give, and is judged by the probability of the texts."""

    def likelihood(self, examples: Sequence[Example], samples: int | None = None) -> dict[str, float]:
        """`perplexity`, and any scores of its own. `samples` is for those that have to be estimated."""


@runtime_checkable
class ReferenceNormalizer(Protocol):
    def normalize_reference(self, reference: str) -> str:
        """The reference in the form that the model writes, such as lower case."""


@runtime_checkable
class Embedder(Protocol):
    def embed(self, examples: Sequence[Example]) -> "np.ndarray":
        """A vector for each example, with NaN for one that the model cannot read."""


@runtime_checkable
class Traceable(Protocol):
    """Batches come in any order, and examples that are too long are left out."""

    def trace(
        self, examples: Sequence[Example], hook: "Hook | None" = None, sites: "Collection[Site]" = ...
    ) -> "Iterator[Trace]":
        """Force each example's target and record the attention at `sites`, after `hook` has edited it."""

    def force(self, examples: Sequence[Example], hooks: "Hooks" = ...) -> "Iterator[ForcedScores]":
        """Score each example's target. Gradients reach whatever the probe's hook multiplies in, if they are on."""

    def decode(self, examples: Sequence[Example], hooks: "Hooks" = ...) -> list[str]:
        """Greedy outputs. A damaged model may never stop, so a target cuts its output off at about its length."""


@runtime_checkable
class Reporter(Protocol):
    def sections(self, examples: Sequence[Example]) -> "Sequence[Section]":
        """Sections of its own for a report. `examples` are the few that the report shows, the user's texts first."""


@runtime_checkable
class HasLimits(Protocol):
    def rejection_reason(self, example: Example) -> str | None:
        """Why the model cannot read this example, for a model with limits of its own."""


def why_left_out(predictor: object, example: Example) -> str:
    own = predictor.rejection_reason(example) if isinstance(predictor, HasLimits) else None
    return own or f"it has more than {MAX_TOKENS:,} tokens, which is the limit"
