"""What one network and an ensemble have in common: searching, scoring and embedding examples in batches."""

from abc import ABC, abstractmethod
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
from seqlens.core.predictor import SearchOptions, Units
from seqlens.core.steppable import Steppable
from seqlens.data.tokens import Tokenizers
from seqlens.data.tokens.pipeline import TextPipeline
from seqlens.inference.compiled import CompiledNetwork, can_compile
from seqlens.inference.constraints import Constraints
from seqlens.inference.traceable import stack_vectors
from seqlens.models.network import Network
from seqlens.nn.character_cnn import LONGEST_SPELLING, spell
from seqlens.nn.linear import fixed_weights
from seqlens.search.beam import Hypothesis, beam_search
from seqlens.search.config import SearchConfig

# The size of a batch:
_SEARCH_TOKENS = 24_000  # source tokens × beam
_SEARCH_HYPOTHESES = 1280  # unless a batch size is given
_FORCED_TOKENS = 2000
_MAX_LOGITS = 1 << 27  # only very large vocabularies reach this

_HYPOTHESES_TO_COPY_WEIGHTS = 16  # from which a faster layout saves more time than making it takes


class ForcedBatch(NamedTuple):
    """A batch with its targets, for a teacher-forced pass."""

    rows: list[int]  # the indices of its examples
    batch: Batch
    target_lengths: list[int]


class PredictorBase(ABC):
    """Runs a model of token ids on examples of text. The model must be in evaluation mode.

    Args:
        model: What the beam search steps through.
        tokenizers: The tokenizers that the model was trained with.
        config: The default beam and length penalty, and the limit on the length of outputs.
        device: Where the model's weights are.
    """

    def __init__(self, model: Steppable, tokenizers: Tokenizers, config: SearchConfig, device: torch.device) -> None:
        self.tokenizers = tokenizers
        self.config = config
        self.device = device
        self._model = model
        self._max_logit_rows = max(1, _MAX_LOGITS // tokenizers.target_size)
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

    @property
    def pipeline(self) -> TextPipeline:
        return TextPipeline(self.tokenizers, self.config.limit)

    @property
    def source_units(self) -> Units:
        return self.tokenizers.source.config.units

    @property
    def target_units(self) -> Units:
        return self.tokenizers.target.config.units

    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        return self.constrained_search(examples, options, Constraints(self.tokenizers))

    def constrained_search(
        self, examples: Sequence[Example], options: SearchOptions, constraints: Constraints
    ) -> list[Prediction]:
        """Search for each example's best outputs among those that `constraints` allow."""
        beam = options.beam or max(self.config.beam, options.nbest)
        length_penalty = options.length_penalty
        if length_penalty is None:
            length_penalty = self.config.length_penalty
        batch_size = options.batch_size or max(1, min(_SEARCH_HYPOTHESES, self._max_logit_rows) // beam)

        pipeline = self.pipeline
        sources = pipeline.encode_sources(examples)
        batches = list(pipeline.batch_rows(examples, sources, sources, _SEARCH_TOKENS // beam, batch_size))
        batches.reverse()  # the longest go first, so that the workers finish together

        searched = self._searched_model(hypotheses=len(examples) * beam)

        def search_batch(rows: list[int]) -> list[list[Hypothesis]]:
            batch_sources = [sources[row] for row in rows]
            batch = self.make_batch([examples[row] for row in rows], batch_sources)
            limits = torch.tensor(pipeline.output_limits(batch_sources), device=self.device)
            model, batch, limits, banned = constraints.apply(rows, searched, batch, limits)
            if beam == 1 and isinstance(model, CompiledNetwork):
                return model.greedy_search(batch, limits, length_penalty, banned)
            return beam_search(
                model, batch, limits, beam=beam, nbest=options.nbest, length_penalty=length_penalty, banned=banned
            )

        with ExitStack() as stack:
            if self.device.type == "cpu" and len(examples) * beam >= _HYPOTHESES_TO_COPY_WEIGHTS:
                stack.enter_context(fixed_weights())
            results = parallel_map(search_batch, batches, self.device)

        hypotheses: dict[int, list[Hypothesis]] = {}
        for rows, result in zip(batches, results, strict=True):
            hypotheses.update(zip(rows, result, strict=True))
        predictions = []
        for row, example in enumerate(examples):
            if row in hypotheses:
                forced = constraints.pattern(row)
                predictions.append(pipeline.prediction(example, sources[row], hypotheses[row], forced))
            else:
                predictions.append(pipeline.refusal(example, sources[row]))
        return predictions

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

    def unknown(self, example: Example) -> list[str]:
        return self.tokenizers.unknown(example)

    def twins(self, example: Example) -> list[tuple[str, str]]:
        return self.tokenizers.twins(example)

    def normalize_reference(self, reference: str) -> str:
        return self.tokenizers.target.segmenter.normalize_reference(reference)

    def rejection_reason(self, example: Example) -> str | None:
        return self.pipeline.rejection_reason(example)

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

    def _searched_model(self, hypotheses: int) -> Steppable:
        """Return what a search of so many hypotheses steps through: the model, or a quicker stand-in for it."""
        if isinstance(self._model, Network) and can_compile(self._model):
            return CompiledNetwork(self._model, hypotheses)
        return self._model

    def _spellings(self, examples: Sequence[Example], length: int) -> Int[Tensor, "batch source character"]:
        read = self.tokenizers.read
        spellings = torch.zeros(len(examples), length, LONGEST_SPELLING, dtype=torch.int32)
        for row, example in enumerate(examples):
            tokens = list(read(example.source).tokens)
            if example.second_source:
                tokens += [" ", *read(example.second_source).tokens]  # the space stands for the token between them
            spellings[row, : len(tokens)] = spell(tokens)
        return spellings
