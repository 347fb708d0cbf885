"""Searching, scoring and embedding examples in batches, with one network or an ensemble."""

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
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.parallel import parallel_map
from seqlens.core.predictor import SearchOptions, Units
from seqlens.core.steppable import Steppable
from seqlens.data.tokens import Tokenizers
from seqlens.data.tokens.pipeline import TextPipeline
from seqlens.inference.compiled import CompiledNetwork, can_compile
from seqlens.inference.constraints import Constraints
from seqlens.inference.lexicon import Lexicon, with_answer_first
from seqlens.inference.traceable import stack_vectors
from seqlens.metrics.familiarity import TargetCounts
from seqlens.models.network import Network
from seqlens.nn.character_cnn import LONGEST_SPELLING, spell
from seqlens.nn.linear import fixed_weights
from seqlens.search.beam import Hypothesis, beam_search
from seqlens.search.config import SearchConfig
from seqlens.search.ensemble import Ensemble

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
    """Runs networks on examples of text. They must be in evaluation mode.

    Args:
        networks: One network, or those of an ensemble, on one device.
        tokenizers: The tokenizers that they were trained with.
        config: The default beam and length penalty, and the limit on the length of outputs.

    Attributes:
        lexicon: The remembered answers and the word list that `search` consults. At first there are none.
        target_counts: The n-grams of the training targets, if they are known.
    """

    def __init__(self, networks: Sequence[Network], tokenizers: Tokenizers, config: SearchConfig) -> None:
        self.networks = list(networks)
        self.tokenizers = tokenizers
        self.config = config
        self.device = networks[0].device
        self.lexicon = Lexicon()
        self.target_counts: TargetCounts | None = None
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
        max_tokens = min(network.config.output.length_limit for network in self.networks)
        return TextPipeline(self.tokenizers, self.config.limit, max_tokens)

    @property
    def source_units(self) -> Units:
        return self.tokenizers.source.config.units

    @property
    def target_units(self) -> Units:
        return self.tokenizers.target.config.units

    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        unconstrained = Constraints(self.tokenizers)
        wordlist = self.lexicon.wordlist
        if wordlist is None:
            predictions = self.constrained_search(examples, options, unconstrained)
        else:
            whole_beam = replace(options, nbest=self._beam(options))
            found = self.constrained_search(examples, whole_beam, unconstrained)
            predictions = [wordlist.rerank(prediction, self._length_penalty(options)) for prediction in found]
        for row, answer in self._overruling_answers(examples, predictions, options).items():
            predictions[row] = with_answer_first(predictions[row], answer)
        if self.lexicon:
            count = options.candidates(self._beam(options))
            predictions = [replace(prediction, candidates=prediction.candidates[:count]) for prediction in predictions]
        if options.rivals:
            self._add_evidence(examples, predictions)
        return predictions

    def constrained_search(
        self, examples: Sequence[Example], options: SearchOptions, constraints: Constraints
    ) -> list[Prediction]:
        """Search for each example's best outputs among those that `constraints` allow."""
        beam = self._beam(options)
        length_penalty = self._length_penalty(options)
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
                model,
                batch,
                limits,
                beam=beam,
                nbest=options.nbest,
                length_penalty=length_penalty,
                banned=banned,
                rivals=options.candidates(beam),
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

    def lengths(self, example: Example) -> tuple[int, int]:
        """Return the number of tokens that the model reads, and of those in the target, each without the end token."""
        return len(self.tokenizers.encode_source(example)) - 1, len(self.tokenizers.encode_target(example)) - 1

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

    def _beam(self, options: SearchOptions) -> int:
        return options.beam or max(self.config.beam, options.nbest)

    def _length_penalty(self, options: SearchOptions) -> float:
        if options.length_penalty is None:
            return self.config.length_penalty
        return options.length_penalty

    def _overruling_answers(
        self, examples: Sequence[Example], predictions: Sequence[Prediction], options: SearchOptions
    ) -> dict[int, Candidate]:
        """Return the remembered answers that the search did not put first, by their rows, with their probabilities."""
        if not self.lexicon.answers:
            return {}
        texts = {}
        for row, (example, prediction) in enumerate(zip(examples, predictions, strict=True)):
            answer = self.lexicon.answers.get(example.input, prediction.text)
            if prediction.candidates and answer != prediction.text:
                texts[row] = answer
        if not texts:
            return {}
        patterns = [self.tokenizers.target.segmenter.split(text) for text in texts.values()]
        constraints = Constraints(self.tokenizers, patterns, ends_with_pattern=True)
        forced = self.constrained_search(
            [examples[row] for row in texts], replace(options, beam=1, nbest=1), constraints
        )
        return {row: replace(found.candidates[0], text=texts[row]) for row, found in zip(texts, forced, strict=True)}

    def _add_evidence(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> None:
        """Note of each best output whether it is remembered, how familiar it is, and how an ensemble differs on it."""
        outputs = [replace(example, target=found.text) for example, found in zip(examples, predictions, strict=True)]
        for output, prediction in zip(outputs, predictions, strict=True):
            if output.input in self.lexicon.answers:
                prediction.evidence["remembered"] = 1.0
        if self.target_counts is not None:
            familiarity = self.target_counts.evidence(list(map(self.tokenizers.encode_target, outputs)))
            for prediction, evidence in zip(predictions, familiarity, strict=True):
                prediction.evidence.update(evidence)
        if len(self.networks) == 1:
            return
        for rows, batch, _ in self.forced_batches(outputs):
            with torch.inference_mode():
                log_probs = torch.stack([network.target_log_probs(batch).sum(dim=1) for network in self.networks])
            spreads = log_probs.std(dim=0).nan_to_num(0).log1p()
            for row, spread in zip(rows, spreads.tolist(), strict=True):
                predictions[row].evidence["disagreement"] = spread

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
