"""The protocols through which evaluation, comparison and explanation see a model, whatever its kind.

Every model is a `Predictor`. The other protocols are optional abilities, which callers test for with `isinstance`.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from seqlens.core.arguments import check_between, check_count
from seqlens.core.constants import MAX_BEAM, MAX_TOKENS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import BeamNode, Example, ForcedOutput, OutputAlignment, Prediction
from seqlens.core.option_names import option

if TYPE_CHECKING:
    import numpy as np

    from seqlens.core.hooks import Hook, Hooks, Site
    from seqlens.core.sections import Section
    from seqlens.core.trace import ForcedScores, Trace

Units = Literal["characters", "symbols", "words", "labels", "files"]
Objective = Literal["causal", "masked", "variational"]

_MAX_LENGTH_PENALTY = 10


@dataclass(frozen=True)
class SearchOptions:
    """How to search for outputs. An option that is None is left to the model.

    Attributes:
        beam: The number of hypotheses kept at each step. A beam of 1 is greedy search.
        nbest: The number of candidates returned for each input.
        length_penalty: Candidates are ranked by log p / length ** length_penalty.
        batch_size: The most inputs that are decoded together. It changes no output.
        rivals: Up to this many candidates are returned if the beam holds them, with any evidence for a confidence that
            only the model can give. It changes no output.
        no_repeat: No run of this many tokens occurs twice in an output.
        min_length: The fewest tokens that an output may have.
    """

    beam: int | None = None
    nbest: int = 1
    length_penalty: float | None = None
    batch_size: int | None = None
    rivals: int = 0
    no_repeat: int | None = None
    min_length: int | None = None

    def __post_init__(self) -> None:
        check_count("nbest", self.nbest, 1, MAX_BEAM)
        if self.beam is not None:
            check_count("beam", self.beam, 1, MAX_BEAM)
        if self.beam is not None and self.nbest > self.beam:
            raise SeqlensError(
                f"{option('nbest', self.nbest)} needs a beam at least as wide. Use {option('beam', self.nbest)}."
            )
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size)
        if self.no_repeat is not None:
            check_count("no_repeat", self.no_repeat, 0, MAX_TOKENS)
        if self.min_length is not None:
            check_count("min_length", self.min_length, 0, MAX_TOKENS)
        if self.length_penalty is not None:
            check_between("length_penalty", self.length_penalty, 0, _MAX_LENGTH_PENALTY)

    def refuse_rules(self, model: str) -> None:
        """Raise an error if `no_repeat` or `min_length` is set, for a kind of model that can keep neither."""
        for name in ("no_repeat", "min_length"):
            if getattr(self, name):
                raise SeqlensError(f"{model} has no {option(name)}. Leave it out.")

    def candidates(self, beam: int) -> int:
        """Return how many candidates a search with this beam is to find."""
        return max(self.nbest, min(self.rivals, beam))


@runtime_checkable
class Predictor(Protocol):
    """A model that turns inputs into outputs. This is all that evaluation and the plainest report need."""

    @property
    def source_units(self) -> Units:
        """What the source's tokens count as. Lengths are in these units, if they suit the data."""

    @property
    def target_units(self) -> Units:
        """What the target's tokens count as. Errors are in these units, if they suit the data."""

    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        """Search for the best outputs.

        Args:
            examples: The inputs. Their targets are ignored.
            options: The beam and the other options of the search.

        Returns:
            One prediction for each example, in order. An example that the model cannot read gets a prediction
            with a `problem` and no candidates.
        """


@runtime_checkable
class Aligner(Protocol):
    """A model that cannot be traced, as an export cannot, but that gives the mean of its attention."""

    def alignment(self, example: Example) -> OutputAlignment | None:
        """Feed the model the example's target. None if that cannot be read, or if the model has no attention."""


@runtime_checkable
class ShowsBeam(Protocol):
    """A model whose beam can be watched: seqlens's own networks, and the pretrained models that write text."""

    def search_tree(self, example: Example, options: SearchOptions) -> list[BeamNode]:
        """Return every hypothesis that was in the beam for one input, and then the endings from the best to the worst.

        Parents come before their children.
        """


@runtime_checkable
class Scorer(Protocol):
    """A model that gives the probability of a given target."""

    def token_log_probs(self, examples: Sequence[Example]) -> list[list[float] | None]:
        """Score each example's target under teacher forcing.

        Returns:
            For each example, the natural log-probability of each target token and of the end token. An example that
            the model cannot read gets None.
        """

    def unknown(self, example: Example) -> list[str]:
        """Return the example's tokens, of the source and the target, that are outside the vocabulary."""


@runtime_checkable
class Follower(Protocol):
    """A model that can say what it would rather have written at each step of a given target."""

    def follow(self, example: Example, rivals: int) -> ForcedOutput | None:
        """Feed the model the example's target, and list so many rivals of each token. None if it cannot be read."""


@runtime_checkable
class TextModel(Protocol):
    """A model of text alone. It has no right answers to give, so it is judged by the probability of the texts."""

    @property
    def objective(self) -> Objective:
        """How it predicts a text: each token after those before it, some tokens from the rest, or all from a code.

        The likelihood of a "variational" model is estimated from random samples.
        """

    def likelihood(self, examples: Sequence[Example], samples: int | None = None) -> dict[str, float]:
        """Return the `perplexity` of the texts, and any further scores of the model's own.

        Args:
            examples: The texts, each as its own target.
            samples: The number of samples for each text, where the likelihood is estimated.
        """


@runtime_checkable
class Generator(Protocol):
    """A model that writes new text in other ways than by searching for its best answer."""

    def sample(
        self,
        count: int,
        source: Example | None = None,
        *,
        prefix: str = "",
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int = 0,
    ) -> list[Prediction]:
        """Draw `count` outputs at random.

        Args:
            count: The number of outputs.
            source: The input to answer. A `TextModel` needs none.
            prefix: The text that every output starts with.
            temperature: The logits are divided by this.
            top_k: Each token is drawn from the k likeliest.
            top_p: Each token is drawn from the fewest whose probabilities sum to this.
            seed: Equal seeds give equal outputs.
        """

    def interpolate(self, first: Example, last: Example, count: int) -> list[Prediction]:
        """Decode `count` evenly spaced codes on the line between the codes of two inputs, both ends included."""

    def fill(self, texts: Sequence[str], beam: int) -> list[Prediction]:
        """Return each text with a token in place of each gap. A gap is an underscore between spaces."""


@runtime_checkable
class ReferenceNormalizer(Protocol):
    """A model that writes in a normalised form, such as lower case, and is scored against references in that form."""

    def normalize_reference(self, reference: str) -> str:
        """Return the reference in the form that the model writes."""


@runtime_checkable
class ReadsTwins(Protocol):
    """A model that reads a known symbol in the place of an unknown one, such as `e` for `é`."""

    def twins(self, example: Example) -> list[tuple[str, str]]:
        """Return what is replaced in the example's sources, each with what is read in its place."""


@runtime_checkable
class Embedder(Protocol):
    """A model that can represent an input as one vector."""

    def embed(self, examples: Sequence[Example]) -> "np.ndarray":
        """Return the vectors as [examples, width]. The row of an example that the model cannot read is NaN."""


@runtime_checkable
class Traceable(Protocol):
    """A model whose attention can be recorded and edited. This is all that `analysis/` needs.

    The methods yield batches in any order, and leave out examples that are too long. The `indices` of a batch say
    which examples it has.
    """

    @property
    def sites(self) -> "Collection[Site]":
        """The kinds of attention that the model may have."""

    @property
    def knows_max_length(self) -> bool:
        """Whether it leaves out what is too long for it. If not, an input longer than the user's may make it fail."""

    def trace(
        self, examples: Sequence[Example], hook: "Hook | None" = None, sites: "Collection[Site]" = ...
    ) -> "Iterator[Trace]":
        """Run the model under teacher forcing, and record its attention and its states.

        Args:
            examples: The inputs, with the targets to force.
            hook: A function that may edit each tensor before it is recorded.
            sites: The kinds of attention to record. By default that is all of them.
        """

    def force(self, examples: Sequence[Example], hooks: "Hooks" = ...) -> "Iterator[ForcedScores]":
        """Score each example's target under teacher forcing, with `hooks` attached.

        If gradients are enabled, they reach any tensor that a hook multiplies in.
        """

    def force_each(self, examples: Sequence[Example], edits: "Sequence[Hooks]") -> "Iterator[list[ForcedScores]]":
        """For each batch, yield what `force` gives without hooks, followed by what it gives under each of `edits`."""

    def decode_each(self, examples: Sequence[Example], edits: "Sequence[Hooks]") -> list[list[str]]:
        """Return what `decode` gives under each of `edits`."""

    def decode(self, examples: Sequence[Example], hooks: "Hooks" = ...) -> list[str]:
        """Return the greedy output for each example, with `hooks` attached.

        An ablated model may never stop. Where an example has a target, its output is cut off at about that length.
        """


@runtime_checkable
class Editable(Protocol):
    """A model that can give a copy of itself with hooks that stay attached."""

    def members(self) -> "Sequence[Traceable]":
        """Return each network of an ensemble on its own, or else just this model."""

    def edited(self, edits: "Sequence[Hooks]") -> Predictor:
        """Return a model that shares the weights, and always runs each of the `members` under its hooks."""


@runtime_checkable
class HasWords(Protocol):
    """A model of text that knows many more words than a sample of data has."""

    def sample_words(self) -> list[str]:
        """Return some words of its vocabulary, drawn evenly and the same on every call."""


@runtime_checkable
class Reporter(Protocol):
    """A model that adds sections of its own to a report."""

    def sections(self, examples: Sequence[Example]) -> "Sequence[Section]":
        """Return the sections. `examples` are the few that the report shows, with the user's own texts first."""


@runtime_checkable
class HasLimits(Protocol):
    """A model that may reject an input for reasons of its own, such as a picture that cannot be opened."""

    def rejection_reason(self, example: Example) -> str | None:
        """Return why the model cannot read this example, or None if it has no such reason."""


def why_left_out(predictor: object, example: Example) -> str:
    """Return the reason why a predictor gave no result for an example, as a clause for a message."""
    if isinstance(predictor, HasLimits):
        reason = predictor.rejection_reason(example)
        if reason:
            return reason
    return f"it has more than {MAX_TOKENS:,} tokens, which is the limit"
