"""The steps around a search that need no torch: from examples to batches of ids, and from output ids to predictions.

Our own predictors and exported models share these, so that both read and write text in the same way.
"""

import math
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from itertools import zip_longest
from typing import Protocol

from seqlens.core.constants import MAX_TOKENS, UNKNOWN
from seqlens.core.errors import Unreadable
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.data.batching import bucket_by_length
from seqlens.data.tokens.tokenizers import Tokenizers

_MAX_MEDIA_IN_BATCH = 64  # pictures or clips


class ScoredIds(Protocol):
    """An output of a search, as token ids. The lists leave out the end token."""

    @property
    def tokens(self) -> list[int]: ...
    @property
    def token_log_probs(self) -> list[float]: ...
    @property
    def log_prob(self) -> float: ...
    @property
    def score(self) -> float: ...
    @property
    def source_positions(self) -> list[int] | None: ...
    @property
    def truncated(self) -> bool: ...


@dataclass(frozen=True)
class TextPipeline:
    """Turns examples into what a search reads, and what it finds into predictions.

    Attributes:
        tokenizers: The model's tokenizers.
        output_limit: Gives the most tokens that an output may have, for a source of some number of tokens.
        max_tokens: The most tokens that a source or a target may have.
    """

    tokenizers: Tokenizers
    output_limit: Callable[[int], int]
    max_tokens: int = MAX_TOKENS

    def encode_sources(self, examples: Sequence[Example]) -> list[list[int]]:
        return [self.tokenizers.encode_source(example) for example in examples]

    def output_limits(self, sources: Sequence[Sized]) -> list[int]:
        """Return the most tokens that the output of each encoded source may have."""
        return [min(self.output_limit(len(source)), self.max_tokens) for source in sources]

    def batch_rows(
        self,
        examples: Sequence[Example],
        sources: Sequence[Sized],
        targets: Sequence[Sized],
        batch_tokens: int,
        max_examples: int | None = None,
    ) -> Iterator[list[int]]:
        """Yield the row numbers of each batch, leaving out examples that are too long or cannot be read.

        Args:
            examples: The examples to batch.
            sources: Their source tokens.
            targets: Their target tokens. For a search, pass the sources again.
            batch_tokens: The most tokens in a batch, padding included.
            max_examples: The most examples in a batch.
        """
        if self.tokenizers.media_shape is None:
            yield from bucket_by_length(sources, targets, batch_tokens, max_examples, self.max_tokens)
            return
        max_examples = min(max_examples or _MAX_MEDIA_IN_BATCH, _MAX_MEDIA_IN_BATCH)
        for rows in bucket_by_length(sources, targets, batch_tokens, max_examples, self.max_tokens):
            readable = [row for row in rows if not self._why_unreadable(examples[row])]
            if readable:
                yield readable

    def rejection_reason(self, example: Example) -> str | None:
        """Return why an example is left out of the batches, or None if it is not."""
        length = max(len(self.tokenizers.encode_source(example)), len(self.tokenizers.encode_target(example))) - 1
        if length > self.max_tokens:
            return self._too_long(length)
        return self._why_unreadable(example)

    def _too_long(self, length: int) -> str:
        return f"it has {length:,} tokens, and the limit is {self.max_tokens:,}"

    def _why_unreadable(self, example: Example) -> str | None:
        """Return why the file that goes with an example cannot be read, or None if it can or there is none."""
        if self.tokenizers.attachment:
            try:
                self.tokenizers.attachment.load(example)
            except Unreadable as reason:
                return str(reason)
        return None

    def output_text(self, ids: Sequence[int], example: Example) -> str:
        """Spell the output ids for an example. Tokens that were copied come back as its source has them."""
        return self.tokenizers.target.segmenter.join(self.tokenizers.output_tokens(ids, example))

    def prediction(
        self,
        example: Example,
        source: list[int],
        outputs: Sequence[ScoredIds],
        forced: Sequence[Sequence[str | None]] = (),
    ) -> Prediction:
        """Turn the outputs of a search into a prediction.

        Args:
            example: The input.
            source: Its encoded source.
            outputs: What the search found, best first.
            forced: For each output, the tokens that it was made to have, with None where the model chose.
        """
        labels = self.tokenizers.source_labels(example)
        unknown = [label for label, index in zip(labels, source, strict=True) if index == UNKNOWN]
        candidates = [self._candidate(output, example, typed or ()) for output, typed in zip_longest(outputs, forced)]
        return Prediction(candidates, labels, unknown, twins=self.tokenizers.twins(example))

    def refusal(self, example: Example, source: list[int]) -> Prediction:
        """Return the prediction for an example that `batch_rows` left out, which says why."""
        return Prediction([], problem=self._why_unreadable(example) or self._too_long(len(source) - 1))

    def _candidate(self, output: ScoredIds, example: Example, forced: Sequence[str | None]) -> Candidate:
        target = self.tokenizers.target
        tokens = self.tokenizers.output_tokens(output.tokens, example)
        # What the user gave stays as it was typed, also where the model read it as unknown.
        for position, typed in enumerate(forced[: len(tokens)]):
            if typed:
                tokens[position] = typed
        if self.tokenizers.copies or forced:
            labels = list(map(target.segmenter.label, tokens))
        else:
            labels = [target.token_labels[index] for index in output.tokens]
        return Candidate(
            text=target.segmenter.join(tokens),
            log_prob=output.log_prob,
            score=output.score,
            tokens=labels,
            confidences=list(map(math.exp, output.token_log_probs)),
            source_positions=output.source_positions,
            truncated=output.truncated,
        )
