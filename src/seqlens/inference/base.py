"""Searching, scoring and embedding examples in batches, with one PyTorch network or an ensemble."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.core.batch import Batch, pad
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.parallel import parallel_map
from seqlens.core.predictor import SearchOptions
from seqlens.core.steppable import Steppable
from seqlens.data.tokens import Tokenizers
from seqlens.inference.compiled import CompiledNetwork, can_compile
from seqlens.inference.constraints import Constraints
from seqlens.inference.searcher import BatchSearch, SearchBatch, Searcher
from seqlens.inference.traceable import stack_vectors
from seqlens.models.network import Network
from seqlens.nn.character_cnn import LONGEST_SPELLING, spell
from seqlens.nn.linear import fixed_weights
from seqlens.search.config import SearchConfig
from seqlens.search.decoding import Decoding, Hypothesis
from seqlens.search.ensemble import Ensemble
from seqlens.search.stepping import Stepping

# The size of a batch:
_FORCED_TOKENS = 2000

_HYPOTHESES_TO_COPY_WEIGHTS = 16  # from which a faster layout saves more time than making it takes


class ForcedBatch(NamedTuple):
    """A batch with its targets, for a teacher-forced pass."""

    rows: list[int]  # the indices of its examples
    batch: Batch
    target_lengths: list[int]


class PredictorBase(Searcher):
    """Runs networks on examples of text. They must be in evaluation mode.

    Args:
        networks: One network, or those of an ensemble, on one device.
        tokenizers: The tokenizers that they were trained with.
        config: The default beam and length penalty, and the limit on the length of outputs.
    """

    config: SearchConfig

    def __init__(self, networks: Sequence[Network], tokenizers: Tokenizers, config: SearchConfig) -> None:
        super().__init__(tokenizers, config, min(network.config.output.length_limit for network in networks))
        self.networks = list(networks)
        self.device = networks[0].device
        self._max_forced_tokens = min(_FORCED_TOKENS, self._max_logit_rows)

    @property
    @abstractmethod
    def has_encoder(self) -> bool:
        """Whether the model reads its source. A language model does not."""

    @property
    @abstractmethod
    def reads_spellings(self) -> bool:
        """Whether the model reads the characters of each source token."""

    @abstractmethod
    def target_log_probs(self, batch: Batch) -> Float[Tensor, "batch target"]:
        """Return the log-probability of each target token under teacher forcing."""

    @abstractmethod
    def source_vectors(self, batch: Batch) -> Float[Tensor, "batch width"]:
        """Return one vector for each source."""

    def constrained_search(
        self, examples: Sequence[Example], options: SearchOptions, constraints: Constraints
    ) -> list[Prediction]:
        """Search for each example's best outputs among those that `constraints` allow."""
        beam = self._beam(options)
        searched = self._searched_model(hypotheses=len(examples) * beam)
        has_rules = options.no_repeat or options.min_length

        def search_batch(part: SearchBatch) -> list[list[Hypothesis]]:
            batch = self.make_batch(part.examples, part.sources)
            limits = torch.tensor(part.limits, device=self.device)
            model, batch, limits, banned = constraints.apply(part.rows, searched, batch, limits)
            if beam == 1 and isinstance(model, CompiledNetwork) and not has_rules:
                return model.greedy_search(batch, limits, self._length_penalty(options), banned)
            return self._beam_search(Stepping(model, batch), limits.tolist(), options, banned=banned)

        return self._predict_in_batches(examples, options, search_batch, lambda row, _: constraints.pattern(row))

    def token_log_probs(self, examples: Sequence[Example]) -> list[list[float] | None]:
        results: list[list[float] | None] = [None] * len(examples)
        for rows, batch, lengths in self.forced_batches(examples):
            with torch.inference_mode():
                log_probs = self.target_log_probs(batch)
            for row, values, length in zip(rows, log_probs.tolist(), lengths, strict=True):
                results[row] = values[:length]
        return results

    def embed(self, examples: Sequence[Example]) -> np.ndarray:
        if not self.has_encoder:
            raise SeqlensError("A language model has no encoder, so it gives no vectors. An autoencoder does.")
        inputs = [replace(example, target=None) for example in examples]
        vectors: dict[int, Tensor] = {}
        for rows, batch, _ in self.forced_batches(inputs):
            with torch.inference_mode():
                vectors.update(zip(rows, self.source_vectors(batch).float().cpu(), strict=True))
        return stack_vectors(vectors, len(examples))

    def lengths(self, example: Example) -> tuple[int, int]:
        """Return the number of tokens that the model reads, and of those in the target, each without the end token."""
        return len(self.tokenizers.encode_source(example)) - 1, len(self.tokenizers.encode_target(example)) - 1

    def unknown(self, example: Example) -> list[str]:
        return self.tokenizers.unknown(example)

    def forced_batches(self, examples: Sequence[Example]) -> Iterator[ForcedBatch]:
        """Yield the examples in batches of like length, with their targets. Unreadable examples are left out."""
        sources = self.pipeline.encode_sources(examples)
        targets = [self.tokenizers.encode_target(example) for example in examples]
        for rows in self.pipeline.batch_rows(examples, sources, targets, self._max_forced_tokens):
            batch_targets = [targets[row] for row in rows]
            batch = self.make_batch([examples[row] for row in rows], [sources[row] for row in rows], pad(batch_targets))
            yield ForcedBatch(rows, batch, list(map(len, batch_targets)))

    def make_batch(
        self,
        examples: Sequence[Example],
        sources: Sequence[list[int]],
        target: Int[Tensor, "batch target"] | None = None,
    ) -> Batch:
        """Pad the encoded sources, add whatever else the model reads of the examples, and move all to the device."""
        source = pad(sources)
        batch = Batch.of(source, target)
        attachment = self.tokenizers.attachment
        if attachment:
            arrays = [attachment.load(example) for example in examples]
            batch.sources[attachment.field] = torch.from_numpy(np.stack(arrays))
        if self.reads_spellings:
            batch.sources["spellings"] = self._spellings(examples, source.shape[1])
        return batch.to(self.device)

    def _plain_search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        return self.constrained_search(examples, options, Constraints(self.tokenizers))

    def _start(self, batch: SearchBatch) -> Decoding:
        return Stepping(self._searched_model(len(batch.rows)), self.make_batch(batch.examples, batch.sources))

    def _map_batches(
        self, search: BatchSearch, batches: list[SearchBatch], hypotheses: int
    ) -> list[list[list[Hypothesis]]]:
        with ExitStack() as stack:
            if self.device.type == "cpu" and hypotheses >= _HYPOTHESES_TO_COPY_WEIGHTS:
                stack.enter_context(fixed_weights())
            return parallel_map(search, batches, self.device)

    def _member_log_probs(self, outputs: Sequence[Example]) -> Iterator[tuple[list[int], np.ndarray]]:
        if len(self.networks) == 1:
            return
        for rows, batch, _ in self.forced_batches(outputs):
            with torch.inference_mode():
                log_probs = torch.stack([network.target_log_probs(batch).sum(dim=1) for network in self.networks])
            yield rows, log_probs.float().cpu().numpy()

    def _searched_model(self, hypotheses: int) -> Steppable:
        """Return what a search of so many hypotheses steps through. A network may have a quicker stand-in."""
        members: list[Steppable] = [
            CompiledNetwork(network, hypotheses) if can_compile(network) else network for network in self.networks
        ]
        if len(members) == 1:
            return members[0]
        return Ensemble(members)

    def _spellings(self, examples: Sequence[Example], length: int) -> Int[Tensor, "batch source character"]:
        read = self.tokenizers.read
        spellings = torch.zeros(len(examples), length, LONGEST_SPELLING, dtype=torch.int32)
        for row, example in enumerate(examples):
            tokens = list(read(example.source).tokens)
            if example.second_source:
                tokens += [" ", *read(example.second_source).tokens]  # the space stands for the token between them
            spellings[row, : len(tokens)] = spell(tokens)
        return spellings
