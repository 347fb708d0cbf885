"""Networks with their tokenizers, as a predictor of text."""

import math
from collections.abc import Iterator, Sequence, Sized
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.constants import END, MAX_TOKENS, PAD, SPECIAL_LABELS, START, UNKNOWN
from seqlens.core.errors import SeqlensError, Unreadable
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.hooks import Hooks
from seqlens.core.predictor import SearchOptions, Units
from seqlens.core.runtime import keep_freed_memory, parallel_map, paused_collector
from seqlens.core.trace import Token, Tokens
from seqlens.core.words import words_of_pieces
from seqlens.data.batching import pad
from seqlens.data.tokens import Tokenizer, Tokenizers
from seqlens.inference.constraints import Constraints
from seqlens.inference.hooked import HookedNetwork
from seqlens.inference.traceable import TokenBatch, TraceableBase, bucket_by_length, in_rows
from seqlens.models.network import Network
from seqlens.nn.character_cnn import LONGEST_SPELLING, spell
from seqlens.nn.linear import fixed_weights
from seqlens.search.beam import Hypothesis, beam_search
from seqlens.search.config import SearchConfig
from seqlens.search.ensemble import Ensemble

_SEARCH_TOKENS = 24_000  # source tokens × beam in a batch
_SEARCH_ROWS = 1280  # hypotheses in a batch, unless a batch size is given
_FORCED_TOKENS = 2000
_MOST_LOGITS = 1 << 27  # in a batch; only very large vocabularies reach this
_ARRAYS_AT_ONCE = 64  # pictures or clips in a batch
_END = Token(END, SPECIAL_LABELS[END], special=True)


class NeuralPredictor(TraceableBase):
    """One network, or an ensemble of them. They must be in evaluation mode."""

    def __init__(self, networks: Sequence[Network], tokenizers: Tokenizers, config: SearchConfig) -> None:
        self.networks, self.tokenizers, self.config = list(networks), tokenizers, config
        self.network = networks[0]
        self.device = networks[0].device
        self._most_rows = max(1, _MOST_LOGITS // tokenizers.target_size)
        self._most_examples = _ARRAYS_AT_ONCE if tokenizers.media_shape else None

    @property
    def source_units(self) -> Units:
        return self.tokenizers.source.config.units

    @property
    def target_units(self) -> Units:
        return self.tokenizers.target.config.units

    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        return self.constrained_search(examples, options, Constraints(self.tokenizers))

    @paused_collector()
    def constrained_search(
        self, examples: Sequence[Example], options: SearchOptions, constraints: Constraints
    ) -> list[Prediction]:
        beam = options.beam or max(self.config.beam, options.nbest)
        penalty = self.config.length_penalty if options.length_penalty is None else options.length_penalty
        model = self.networks[0] if len(self.networks) == 1 else Ensemble(self.networks)
        sources = [self.tokenizers.encode_source(example) for example in examples]
        batch_size = options.batch_size or max(1, min(_SEARCH_ROWS, self._most_rows) // beam)
        # The longest go first, so that the workers finish together.
        batches = list(self._rows(examples, sources, sources, _SEARCH_TOKENS // beam, batch_size))[::-1]

        def search_batch(rows: list[int]) -> list[list[Hypothesis]]:
            batch = self._batch([examples[row] for row in rows], [sources[row] for row in rows])
            limits = torch.tensor([self.config.limit(len(sources[row])) for row in rows], device=self.device)
            steered, batch, limits, banned = constraints.apply(rows, model, batch, limits)
            return beam_search(
                steered, batch, limits, beam=beam, nbest=options.nbest, length_penalty=penalty, banned=banned
            )

        keep_freed_memory()
        with fixed_weights() if self.device.type == "cpu" and len(batches) > 1 else nullcontext():
            found = parallel_map(search_batch, batches, self.device)
        answers: dict[int, Prediction] = {}
        for row, hypotheses in zip(chain(*batches), chain(*found), strict=True):
            labels = self.tokenizers.source_labels(examples[row])
            unknown = [label for label, index in zip(labels, sources[row], strict=True) if index == UNKNOWN]
            candidates = [self._candidate(each, examples[row], constraints.given(row)) for each in hypotheses]
            answers[row] = Prediction(candidates, labels, unknown)
        return [
            answers.get(row)
            or Prediction(
                [],
                problem=self.rejection_reason(examples[row])
                or f"it has {len(ids) - 1:,} tokens, and the limit is {MAX_TOKENS:,}",
            )
            for row, ids in enumerate(sources)
        ]

    def token_log_probs(self, examples: Sequence[Example]) -> list[list[float] | None]:
        found: list[list[float] | None] = [None] * len(examples)
        for rows, batch, lengths in self.forced_batches(examples):
            with torch.inference_mode():
                each = torch.stack([network.target_log_probs(batch) for network in self.networks])
                log_probs = each.logsumexp(dim=0) - math.log(len(each))
            for row, values, length in zip(rows, log_probs.tolist(), lengths, strict=True):
                found[row] = values[:length]
        return found

    def unknown(self, example: Example) -> list[str]:
        return self.tokenizers.unknown(example)

    def normalize_reference(self, reference: str) -> str:
        return self.tokenizers.target.segmenter.normalize_reference(reference)

    def rejection_reason(self, example: Example) -> str | None:
        try:
            if self.tokenizers.attachment:
                self.tokenizers.attachment.load(example)
        except Unreadable as reason:
            return str(reason)
        return None

    def embed(self, examples: Sequence[Example]) -> np.ndarray:
        """The bottleneck's code, or else the encoder's summary. Those of an ensemble lie side by side."""
        if not all(network.config.encoder.reads_tokens for network in self.networks):
            raise SeqlensError("A language model has no encoder, so it gives no vectors. An autoencoder does.")
        found: dict[int, Tensor] = {}
        for rows, batch, _ in self.forced_batches([replace(example, target=None) for example in examples]):
            with torch.inference_mode():
                memories = [network.encode(batch) for network in self.networks]
            vectors = torch.cat([each.summary if each.code is None else each.code for each in memories], dim=1)
            found.update(zip(rows, vectors.cpu(), strict=True))
        return in_rows(found, len(examples))

    def batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        if len(self.networks) > 1:
            raise SeqlensError("An ensemble has no attention of its own. Explain its models one at a time.")
        start = Token(START, SPECIAL_LABELS[START], special=True)
        sources = [self._source_tokens(example) for example in examples]
        targets = [[*_tokens(self.tokenizers.target, example.target or ""), _END] for example in examples]
        for rows in self._rows(examples, sources, targets, min(_FORCED_TOKENS, self._most_rows)):
            chosen = [examples[row] for row in rows]
            outputs = Tokens.of([targets[row] for row in rows], PAD)
            if self.tokenizers.copies:
                outputs = replace(outputs, ids=pad(list(map(self.tokenizers.encode_target, chosen))))
            inputs = Tokens.of([[start, *targets[row][:-1]] for row in rows], PAD)
            yield TokenBatch(
                rows, Tokens.of([sources[row] for row in rows], PAD), inputs, outputs, outputs.mask, chosen
            )

    def run(self, pairs: TokenBatch, hooks: Hooks, wanted: Bool[Tensor, "batch target"] | None) -> Tensor | None:
        network = self.networks[0]
        # cuDNN's recurrent layers give no gradients in evaluation mode.
        with torch.backends.cudnn.flags(enabled=False) if torch.is_grad_enabled() else nullcontext():
            readout = network.read(self._batch_of(pairs, pairs.outputs.ids), hooks)
        return None if wanted is None else network.output.log_probs(readout)[wanted]

    def greedy(self, pairs: TokenBatch, hooks: Hooks, limits: Int[Tensor, " batch"] | None) -> list[str]:
        model, batch = HookedNetwork(self.networks[0], hooks), self._batch_of(pairs, None)
        own = torch.tensor([self.config.limit(length) for length in pairs.source.mask.sum(1).tolist()])
        limits = own if limits is None else own.minimum(limits)
        found = beam_search(model, batch, limits.to(self.device), banned=self.tokenizers.never_output)
        return [self._candidate(best, example).text for (best, *_), example in zip(found, pairs.extra, strict=True)]

    def _rows(
        self,
        examples: Sequence[Example],
        sources: Sequence[Sized],
        targets: Sequence[Sized],
        tokens: int,
        most: int | None = None,
    ) -> Iterator[list[int]]:
        """Those of each batch, without the examples that are too long or cannot be read."""
        for rows in bucket_by_length(
            sources, targets, tokens, min(filter(None, (most, self._most_examples)), default=None)
        ):
            if (
                rows := [row for row in rows if not self.rejection_reason(examples[row])]
                if self.tokenizers.media_shape
                else rows
            ):
                yield rows

    def _batch_of(self, pairs: TokenBatch, target: Tensor | None) -> Batch:
        """In `pairs` a source token that can only be copied is unknown, as the analyses should see it."""
        sources = (
            map(self.tokenizers.encode_source, pairs.extra) if self.tokenizers.copies else pairs.source.ids.tolist()
        )
        return self._batch(pairs.extra, list(sources), target)

    def _batch(self, examples: Sequence[Example], sources: Sequence[list[int]], target: Tensor | None = None) -> Batch:
        batch = Batch.of(source := pad(sources), target)
        if attachment := self.tokenizers.attachment:
            batch.sources[attachment.field] = torch.from_numpy(np.stack(list(map(attachment.load, examples))))
        if any(network.source_inputs.field == "spellings" for network in self.networks):
            spellings = batch.sources["spellings"] = torch.zeros(*source.shape, LONGEST_SPELLING, dtype=torch.int32)
            for row, example in enumerate(examples):
                split, second = self.tokenizers.source.segmenter.split, example.second_source
                tokens = [*split(example.source), *([" ", *split(second)] if second else [])]
                spellings[row, : len(tokens)] = spell(tokens)
        return batch.to(self.device)

    def _source_tokens(self, example: Example) -> list[Token]:
        text = _tokens(self.tokenizers.source, example.source)
        rows = zip(self.tokenizers.encode_source(example), self.tokenizers.source_labels(example), strict=True)
        return [
            *text,
            *(Token(index, label, special=index in (START, END)) for index, label in list(rows)[len(text) :]),
        ]

    def forced_batches(self, examples: Sequence[Example]) -> Iterator[tuple[list[int], Batch, list[int]]]:
        """With the examples' numbers and their targets' lengths."""
        sources = [self.tokenizers.encode_source(example) for example in examples]
        targets = [self.tokenizers.encode_target(example) for example in examples]
        for rows in self._rows(examples, sources, targets, min(_FORCED_TOKENS, self._most_rows)):
            chosen, target = [examples[row] for row in rows], pad([targets[row] for row in rows])
            batch = self._batch(chosen, [sources[row] for row in rows], target)
            yield rows, batch, [len(targets[row]) for row in rows]

    def _candidate(self, hypothesis: Hypothesis, example: Example, given: Sequence[str | None] = ()) -> Candidate:
        target, tokens = self.tokenizers.target, self.tokenizers.output_tokens(hypothesis.tokens, example)
        # What the user gave stays as it was typed, also where the model read it as unknown.
        tokens[: len(given)] = [typed or token for typed, token in zip(given, tokens, strict=False)]
        if self.tokenizers.copies or given:
            labels = list(map(target.segmenter.label, tokens))
        else:
            labels = [target.token_labels[index] for index in hypothesis.tokens]
        return Candidate(
            target.segmenter.join(tokens),
            hypothesis.log_prob,
            hypothesis.score,
            labels,
            list(map(math.exp, hypothesis.token_log_probs)),
            hypothesis.source_positions,
            hypothesis.truncated,
        )


def _tokens(tokenizer: Tokenizer, text: str) -> list[Token]:
    pieces = tokenizer.segmenter.split(text)
    labels = map(tokenizer.segmenter.label, pieces)
    return list(map(Token, tokenizer.ids(pieces), labels, words_of_pieces(text, pieces)))
