"""What all foreign models share: batches from tokens, scores, and candidates from generated ids."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from seqlens.core.errors import Unreadable
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.hooks import HookPoint, Hooks
from seqlens.core.predictor import SearchOptions, Units
from seqlens.core.trace import Token, Tokens
from seqlens.inference.traceable import TokenBatch, TraceableBase, bucket_by_length

_SEARCH_TOKENS = 3000  # source tokens × beam in a batch
_FORCED_TOKENS = 640
_ENCODED_AT_ONCE = 2000


class Target(NamedTuple):
    """A target as the decoder meets it."""

    start: Token
    outputs: list[Token]
    prompt: int = 0  # how many of the outputs are given to the model, and so not scored


class Generated(NamedTuple):
    target: Target
    text: str
    truncated: bool


class ExternalPredictor(TraceableBase):
    source_units: Units = "words"
    target_units: Units = "words"
    padding = 0  # the id
    frame_seconds: float | None = None
    max_rows: int | None = None  # in a batch
    beam = 1
    length_penalty = 1.0

    @abstractmethod
    def source_tokens(self, source: str) -> list[Token]:
        """May raise `Unreadable`."""

    @abstractmethod
    def target_tokens(self, example: Example) -> Target:
        """May raise `Unreadable`."""

    @abstractmethod
    def generate(
        self, pairs: TokenBatch, limits: Tensor | None, options: SearchOptions, hooks: Hooks
    ) -> list[list[Generated]]:
        """The best outputs for each source. Of the targets, only the prompts are read. No option is None."""

    def unknown(self, example: Example) -> list[str]:
        return []

    def rejection_reason(self, example: Example) -> str | None:
        problems: dict[int, str] = {}
        list(self._batches([example], 1, 1, problems))
        return problems.get(0)

    def batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        return self._batches(examples, _FORCED_TOKENS, self.max_rows, {})

    def decoding_batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        return self._batches(examples, _SEARCH_TOKENS, self.max_rows, {})

    def greedy(self, pairs: TokenBatch, hooks: Hooks, limits: Tensor | None) -> list[str]:
        return [best.text for best, *_ in self.generate(pairs, limits, SearchOptions(1, 1, 1.0), hooks)]

    @torch.no_grad()
    def token_log_probs(self, examples: Sequence[Example]) -> list[list[float] | None]:
        found: list[list[float] | None] = [None] * len(examples)
        for forced in self.force(examples):
            for index, log_probs, scored in zip(forced.indices, forced.log_probs, forced.scored, strict=True):
                found[index] = log_probs[scored].tolist()
        return found

    @torch.no_grad()
    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        beam = options.beam or max(self.beam, options.nbest)
        penalty = self.length_penalty if options.length_penalty is None else options.length_penalty
        settled = SearchOptions(beam, options.nbest, penalty)
        sources = [Example(example.source) for example in examples]
        answers, problems = {}, dict[int, str]()
        for pairs in self._batches(sources, _SEARCH_TOKENS // beam, options.batch_size or self.max_rows, problems):
            found = self.generate(pairs, None, settled, Hooks())
            ranks = [self._candidates(pairs, each, penalty) for each in zip(*found, strict=True)]
            for row, index in enumerate(pairs.indices):
                labels = pairs.source.labels[row] if self.frame_seconds is None else []
                answers[index] = Prediction([rank[row] for rank in ranks], labels, self.unknown(sources[index]))
        return [answers.get(index) or Prediction([], problem=problems[index]) for index in range(len(examples))]

    def _batches(
        self, examples: Sequence[Example], max_tokens: int, max_rows: int | None, problems: dict[int, str]
    ) -> Iterator[TokenBatch]:
        for first in range(0, len(examples), _ENCODED_AT_ONCE):
            encoded = []
            for index, example in enumerate(examples[first : first + _ENCODED_AT_ONCE], first):
                try:
                    encoded.append((index, self.source_tokens(example.source), self.target_tokens(example)))
                except Unreadable as reason:
                    problems[index] = str(reason)
            sources, outputs = [row[1] for row in encoded], [row[2].outputs for row in encoded]
            for rows in bucket_by_length(sources, outputs, max_tokens, max_rows):
                indices, tokens, targets = zip(*(encoded[row] for row in rows), strict=True)
                source = Tokens.of(tokens, self.padding, self.frame_seconds)
                yield self._pairs(list(indices), source, targets, tuple(examples[index].source for index in indices))

    def _pairs(
        self, indices: list[int], source: Tokens, targets: Sequence[Target], texts: tuple[str, ...]
    ) -> TokenBatch:
        outputs = Tokens.of([target.outputs for target in targets], self.padding)
        inputs = Tokens.of([[target.start, *target.outputs[:-1]] for target in targets], self.padding)
        after_prompt = torch.arange(outputs.mask.shape[1]) >= torch.tensor([[target.prompt] for target in targets])
        return TokenBatch(indices, source, inputs, outputs, outputs.mask & after_prompt, texts)

    def _candidates(self, sources: TokenBatch, found: Sequence[Generated], penalty: float) -> list[Candidate]:
        """A forced pass gives the model's own probabilities, which its generation settings may have bent."""
        pairs = self._pairs(sources.indices, sources.source, [each.target for each in found], sources.extra)
        attended: list[Tensor] = []

        def watch(point: HookPoint, weights: Tensor) -> Tensor:
            ordinary = pairs.source.mask & ~pairs.source.special
            attended[:] = [(weights.mean(1).cpu() * ordinary[:, None]).argmax(-1)]  # the last layer's stays
            return weights

        forced = self.forced(pairs, Hooks(watch, ["cross"], ["weights"]))
        candidates = []
        for row, each in enumerate(found):
            shown, log_prob = pairs.scored[row] & ~pairs.outputs.special[row], float(forced.log_probs[row].sum())
            candidates.append(
                Candidate(
                    each.text,
                    log_prob,
                    log_prob / int(pairs.scored[row].sum()) ** penalty,
                    [pairs.outputs.labels[row][step] for step in shown.nonzero()[:, 0]],
                    list(map(math.exp, forced.log_probs[row, shown].tolist())),
                    attended[0][row, shown].tolist() if attended else None,
                    each.truncated,
                )
            )
        return candidates


def check_length(tokens: int, limit: int, side: str) -> None:
    if tokens > limit:
        raise Unreadable(f"its {side} has {tokens:,} tokens, and this model reads up to {limit:,}")
