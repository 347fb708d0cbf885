"""The base class of external models, which turns their tokens into batches and their outputs into predictions."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple, Self

import torch
from jaxtyping import Int
from torch import Tensor

from seqlens.core.errors import Unreadable
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.hooks import NO_HOOKS, HookPoint, Hooks
from seqlens.core.predictor import SearchOptions, Units
from seqlens.core.trace import Tokens
from seqlens.core.words import Token
from seqlens.data.batching import bucket_by_length
from seqlens.inference.traceable import TokenBatch, TraceableBase

SEARCH_BATCH_TOKENS = 3000  # source tokens × beam
FORCED_BATCH_TOKENS = 640
_TOKENIZED_AT_ONCE = 2000  # examples, which are then sorted by length together
_GREEDY = SearchOptions(beam=1, nbest=1, length_penalty=1.0)


class Target(NamedTuple):
    """A target as tokens. The decoder reads `start` first, and then predicts each of `outputs`."""

    start: Token
    outputs: list[Token]
    prompt: int = 0  # how many of the outputs are given to the model, and so not scored
    is_open: bool = False  # whether the text does not end here, so that the last output only fills its place


class Generated(NamedTuple):
    """One output that a model generated."""

    target: Target
    text: str
    truncated: bool  # whether it was cut off at the length limit
    limit_reason: str = ""  # what sets that limit, and how to change it


class _TokenizedExample(NamedTuple):
    row: int  # its index among the examples that were given
    source: list[Token]
    target: Target


class ExternalPredictor(TraceableBase):
    """A predictor for a model that seqlens did not train.

    A subclass tokenizes (`source_tokens`, `target_tokens`, `token_label`), makes a forced pass (`run`) and generates
    (`generate`). It must allow calls from several threads.
    In its batches, `TokenBatch.extra` holds the sources as they were given.
    """

    source_units: Units = "words"
    target_units: Units = "words"
    padding_id = 0
    frame_seconds: float | None = None  # the length of one source position, for a model that reads sound
    max_batch_size: int | None = None
    beam = 1  # the default
    length_penalty = 1.0  # the default
    edits = NO_HOOKS  # a subclass runs every pass under these, before the hooks that it is given

    @abstractmethod
    def source_tokens(self, source: str) -> list[Token]:
        """Return the tokens that the encoder reads, or raise `Unreadable` if the model cannot take this source."""

    @abstractmethod
    def target_tokens(self, example: Example) -> Target:
        """Return the example's target as tokens, or raise `Unreadable`. A missing target counts as an empty one."""

    @abstractmethod
    def generate(
        self, batch: TokenBatch, limits: Int[Tensor, " batch"] | None, options: SearchOptions, hooks: Hooks
    ) -> list[list[Generated]]:
        """Generate outputs for the sources of a batch.

        Args:
            batch: The sources. Of the targets, only the prompts are read.
            limits: The largest number of tokens to write for each source. None leaves that to the model.
            options: How to search. Its `beam` and `length_penalty` are never None.
            hooks: The hooks that read or edit the model's tensors.

        Returns:
            For each source, its `options.nbest` best outputs, with the best one first.
        """

    def members(self) -> list[Self]:
        return [self]

    def edited(self, edits: Sequence[Hooks]) -> Self:
        (hooks,) = edits
        edited = copy(self)
        edited.edits = self.edits.then(hooks)
        return edited

    def unknown(self, example: Example) -> list[str]:
        """Return the example's tokens that are outside the vocabulary. By default, none are reported."""
        return []

    def rejection_reason(self, example: Example) -> str | None:
        """Return why the model cannot read this example, or None if it can."""
        try:
            self.source_tokens(example.source)
            self.target_tokens(example)
        except Unreadable as reason:
            return str(reason)
        return None

    def ranking_score(self, text: str, log_prob: float, length: int) -> float:
        return log_prob / length**self.length_penalty

    def batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        return self._batches(examples, FORCED_BATCH_TOKENS, self.max_batch_size, problems={})

    def decoding_batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        return self._batches(examples, SEARCH_BATCH_TOKENS, self.max_batch_size, problems={})

    def greedy(self, batch: TokenBatch, hooks: Hooks, limits: Int[Tensor, " batch"] | None) -> list[str]:
        return [nbest[0].text for nbest in self.generate(batch, limits, _GREEDY, hooks)]

    @torch.no_grad()
    def token_log_probs(self, examples: Sequence[Example]) -> list[list[float] | None]:
        """Return the log-probability of each target token, or None for an example that the model cannot read."""
        results: list[list[float] | None] = [None] * len(examples)
        for forced in self.force(examples):
            for index, log_probs, scored in zip(forced.indices, forced.log_probs, forced.scored, strict=True):
                results[index] = log_probs[scored].tolist()
        return results

    @torch.no_grad()
    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        """Return a prediction for each example, in order. One that cannot be read has a `problem` and no candidates."""
        options = self._settled(options)
        beam = options.beam
        length_penalty = options.length_penalty
        assert beam is not None and length_penalty is not None
        batch_size = options.batch_size or self.max_batch_size

        sources = [Example(example.source) for example in examples]
        predictions: dict[int, Prediction] = {}
        problems: dict[int, str] = {}
        for batch in self._batches(sources, SEARCH_BATCH_TOKENS // beam, batch_size, problems):
            nbest_lists = self.generate(batch, None, options, Hooks())
            # The best outputs of all sources are scored together, then the second best, and so on.
            by_rank = [self._candidates(batch, outputs, length_penalty) for outputs in zip(*nbest_lists, strict=True)]
            for row, index in enumerate(batch.indices):
                candidates = [of_rank[row] for of_rank in by_rank]
                labels = batch.source.labels[row] if self.frame_seconds is None else []
                unknown = self.unknown(sources[index])
                limit_reason = nbest_lists[row][0].limit_reason
                predictions[index] = Prediction(candidates, labels, unknown, limit_reason=limit_reason)

        for index, problem in problems.items():
            predictions[index] = Prediction([], problem=problem)
        return [predictions[index] for index in range(len(examples))]

    def _settled(self, options: SearchOptions) -> SearchOptions:
        """Return the options as `generate` takes them, with the model's own in place of any that are missing."""
        beam = options.beam or max(self.beam, options.nbest)
        length_penalty = options.length_penalty
        if length_penalty is None:
            length_penalty = self.length_penalty
        return replace(options, beam=beam, nbest=options.candidates(beam), length_penalty=length_penalty)

    def _batches(
        self, examples: Sequence[Example], max_tokens: int, max_size: int | None, problems: dict[int, str]
    ) -> Iterator[TokenBatch]:
        """Yield batches of like length. The reason for each unreadable example goes into `problems`, by its index."""
        for first in range(0, len(examples), _TOKENIZED_AT_ONCE):
            tokenized = []
            for index, example in enumerate(examples[first : first + _TOKENIZED_AT_ONCE], first):
                try:
                    source_tokens = self.source_tokens(example.source)
                    tokenized.append(_TokenizedExample(index, source_tokens, self.target_tokens(example)))
                except Unreadable as reason:
                    problems[index] = str(reason)

            sources = [item.source for item in tokenized]
            outputs = [item.target.outputs for item in tokenized]
            for bucket in bucket_by_length(sources, outputs, max_tokens, max_size):
                items = [tokenized[position] for position in bucket]
                indices = [item.row for item in items]
                source = Tokens.of([item.source for item in items], self.padding_id, self.frame_seconds)
                texts = tuple(examples[index].source for index in indices)
                yield self._make_batch(indices, source, [item.target for item in items], texts)

    def _make_batch(
        self, indices: list[int], source: Tokens, targets: Sequence[Target], texts: tuple[str, ...]
    ) -> TokenBatch:
        outputs = Tokens.of([target.outputs for target in targets], self.padding_id)
        decoder_inputs = Tokens.of([[target.start, *target.outputs[:-1]] for target in targets], self.padding_id)
        prompt_lengths = torch.tensor([target.prompt for target in targets])
        ends = outputs.mask.sum(1) - torch.tensor([target.is_open for target in targets]).long()
        steps = torch.arange(outputs.mask.shape[1])
        scored = (steps >= prompt_lengths[:, None]) & (steps < ends[:, None])
        return TokenBatch(indices, source, decoder_inputs, outputs, scored, texts)

    def _candidates(self, sources: TokenBatch, outputs: Sequence[Generated], length_penalty: float) -> list[Candidate]:
        """Score one generated output for each source.

        This takes a forced pass, because a model's generation settings may bend the probabilities that it searches by.
        """
        targets = [output.target for output in outputs]
        batch = self._make_batch(sources.indices, sources.source, targets, sources.extra)
        most_attended: Tensor | None = None  # a source position for each step

        def record_most_attended(point: HookPoint, weights: Tensor) -> Tensor:
            nonlocal most_attended  # each layer overwrites it, so the last layer's stays
            is_text = batch.source.mask & ~batch.source.special
            most_attended = (weights.mean(1).cpu() * is_text[:, None]).argmax(-1)
            return weights

        forced = self.score_batch(batch, Hooks(record_most_attended, ["cross"], ["weights"]))

        candidates = []
        for row, output in enumerate(outputs):
            log_prob = float(forced.log_probs[row].sum())
            length = int(batch.scored[row].sum())
            score = log_prob / length**length_penalty

            shown = batch.scored[row] & ~batch.outputs.special[row]
            tokens = [batch.outputs.labels[row][step] for step in shown.nonzero()[:, 0]]
            probs = [math.exp(value) for value in forced.log_probs[row, shown].tolist()]
            positions = None
            if most_attended is not None:
                positions = most_attended[row, shown].tolist()
            candidates.append(Candidate(output.text, log_prob, score, tokens, probs, positions, output.truncated))
        return candidates


def check_length(tokens: int, limit: int, side: str) -> None:
    """Raise `Unreadable` if an example's `side`, "source" or "target", has more tokens than the limit."""
    if tokens > limit:
        raise Unreadable(f"its {side} has {tokens:,} tokens, and this model reads up to {limit:,}")
