"""New text from a model: random samples, and tokens for the gaps in a text."""

from collections.abc import Sequence
from dataclasses import replace

from jaxtyping import Float
from torch import Tensor

from seqlens.core.constants import UNKNOWN
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.core.predictor import SearchOptions, TextModel
from seqlens.data.tokens.bpe import Subwords
from seqlens.inference.base import PredictorBase
from seqlens.inference.constraints import Constraints, Pattern
from seqlens.search.constraints import Sampling

GAP_MARK = "_"
# A beam without a length penalty. From a code that says little, greedy outputs often go round in circles.
LIKELIEST = SearchOptions(length_penalty=0)

_GREEDY = SearchOptions(beam=1)
_REFILLS = 2  # how often an encoder reads its own guesses


class GeneratingPredictor(PredictorBase):
    """Implements the `Generator` protocol, which documents the arguments, as searches under constraints."""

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
        """Draw outputs at random. A model of text alone needs no source, and draws any code that it reads."""
        sampling = Sampling(temperature, top_k, top_p)
        codes = None
        if source is None:
            if not isinstance(self, TextModel):
                raise SeqlensError(f"This model writes only in answer to an input. Give one with {option('text')}.")
            source = Example("")
            codes = self._prior_codes(count, seed)
        elif not self.has_encoder:
            raise SeqlensError(
                f"A language model reads no input. Give the text that it should continue as {option('prefix')}."
            )
        patterns = [self._prefix_pattern(prefix)] * count
        constraints = Constraints(self.tokenizers, patterns, codes=codes, sampling=sampling, seed=seed)
        return self.constrained_search([source] * count, _GREEDY, constraints)

    def interpolate(self, first: Example, last: Example, count: int) -> list[Prediction]:
        """Refuse. A subclass whose decoder reads a single code overrides this."""
        raise SeqlensError(
            "Only one model whose decoder sees nothing but a bottleneck, such as a VAE, can interpolate."
        )

    def fill(self, texts: Sequence[str], beam: int) -> list[Prediction]:
        """Fill the gaps by a beam search that must pass through the given tokens.

        An encoder first reads the gaps as unknown tokens, and then reads its own guesses. This is the method of
        iterated conditional modes (Bowman et al. 2016).
        """
        patterns = [self._gap_pattern(text) for text in texts]
        without_gaps = sum(None not in pattern for pattern in patterns)
        if without_gaps:
            log.warning("Texts without a gap, which is an underscore between spaces: %d.", without_gaps)

        options = SearchOptions(beam)
        constraints = Constraints(self.tokenizers, patterns, ends_with_pattern=True)
        examples = [Example(text) for text in texts]
        filled = self.constrained_search(examples, options, replace(constraints, reads_pattern=True))
        if not self.has_encoder:
            return filled
        for _ in range(_REFILLS):
            guesses = [Example(guess.text or text) for text, guess in zip(texts, filled, strict=True)]
            filled = self.constrained_search(guesses, options, constraints)
        return filled

    def _prior_codes(self, count: int, seed: int) -> Float[Tensor, "count code"] | None:
        """Draw codes for the decoder to start from, or return None if it reads no code."""
        return None

    def _prefix_pattern(self, prefix: str) -> Pattern:
        target = self.tokenizers.target
        if target.config.units != "characters":
            prefix = prefix.rstrip(" ")  # the next token brings the space before it
        tokens = target.segmenter.split(prefix)
        if not tokens:
            return tokens
        # A punctuation token may carry the space after it, so training may never have shown a comma without one.
        as_typed, with_space = target.ids([tokens[-1], tokens[-1] + " "])
        if as_typed == UNKNOWN and with_space != UNKNOWN:
            tokens[-1] += " "
        return tokens

    def _gap_pattern(self, text: str) -> Pattern:
        """Split a text into tokens, with None for each gap. Where tokens are characters, any underscore is a gap."""
        segmenter = self.tokenizers.target.segmenter
        if not isinstance(segmenter, Subwords):
            return [None if token == GAP_MARK else token for token in segmenter.split(text)]

        # Subwords would join a gap with the space before it, so the stretches between gaps are split one by one.
        pattern: list[str | None] = []
        stretch: list[str] = []
        for word in text.split(" "):
            if word == GAP_MARK:
                pattern += [*segmenter.split(" ".join(stretch)), None]
                stretch = []
            else:
                stretch.append(word)
        return [*pattern, *segmenter.split(" ".join(stretch))]
