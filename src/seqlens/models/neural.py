"""Networks with their tokenizers, as a predictor of text."""

import math
from collections.abc import Iterator, Sequence
from typing import final

import numpy as np
import torch

from seqlens.core.batch import Batch
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.limits import MAX_TOKENS
from seqlens.core.predictor import SearchOptions, Units
from seqlens.core.probe import Hook
from seqlens.core.special import END, SPECIAL_LABELS, START, UNKNOWN
from seqlens.core.trace import Trace
from seqlens.data.batching import cut_batches, length_order, pad
from seqlens.data.tokens import Tokenizers
from seqlens.models.network import Network
from seqlens.models.tracing import trace_batch
from seqlens.search.beam import Hypothesis, beam_search
from seqlens.search.config import SearchConfig
from seqlens.search.ensemble import Ensemble

_SEARCH_TOKENS = 24_000  # source tokens × beam in a batch
_SEARCH_ROWS = 1280  # hypotheses in a batch, unless a batch size is given
_FORCED_TOKENS = 2000


@final
class NeuralPredictor:
    """One network, or an ensemble of them. They must be in evaluation mode."""

    def __init__(self, networks: Sequence[Network], tokenizers: Tokenizers, config: SearchConfig) -> None:
        self.networks, self.tokenizers, self.config = list(networks), tokenizers, config
        self.device = networks[0].device

    @property
    def source_units(self) -> Units:
        return self.tokenizers.source.config.units

    @property
    def target_units(self) -> Units:
        return self.tokenizers.target.config.units

    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        beam = options.beam or max(self.config.beam, options.nbest)
        penalty = self.config.length_penalty if options.length_penalty is None else options.length_penalty
        model = self.networks[0] if len(self.networks) == 1 else Ensemble(self.networks)
        sources = [self.tokenizers.encode_source(example) for example in examples]
        answers: dict[int, Prediction] = {}
        batch_size = options.batch_size or max(1, _SEARCH_ROWS // beam)
        for rows in _batches(sources, sources, _SEARCH_TOKENS // beam, batch_size):
            found = beam_search(
                model,
                Batch.of(pad([sources[row] for row in rows])).to(self.device),
                torch.tensor([self.config.limit(len(sources[row])) for row in rows], device=self.device),
                beam=beam,
                nbest=options.nbest,
                length_penalty=penalty,
                banned=self.tokenizers.never_output,
            )
            for row, hypotheses in zip(rows, found, strict=True):
                labels = self.tokenizers.source_labels(examples[row])
                unknown = [label for label, index in zip(labels, sources[row], strict=True) if index == UNKNOWN]
                answers[row] = Prediction([self._candidate(hypothesis) for hypothesis in hypotheses], labels, unknown)
        return [
            answers.get(row)
            or Prediction([], problem=f"it has {len(ids) - 1:,} tokens, and the limit is {MAX_TOKENS:,}")
            for row, ids in enumerate(sources)
        ]

    def token_log_probs(self, examples: Sequence[Example]) -> list[list[float] | None]:
        found: list[list[float] | None] = [None] * len(examples)
        for rows, batch, lengths in self._forced_batches(examples):
            with torch.inference_mode():
                batch = batch.to(self.device)
                each = torch.stack([network.target_log_probs(batch) for network in self.networks])
                log_probs = each.logsumexp(dim=0) - math.log(len(each))
            for row, values, length in zip(rows, log_probs.tolist(), lengths, strict=True):
                found[row] = values[:length]
        return found

    def unknown(self, example: Example) -> list[str]:
        return self.tokenizers.unknown(example)

    def trace(self, examples: Sequence[Example], hook: Hook | None = None) -> Iterator[Trace]:
        if len(self.networks) > 1:
            raise SeqlensError("An ensemble has no attention of its own. Explain its models one at a time.")
        for rows, batch, _ in self._forced_batches(examples):
            targets = [self.tokenizers.target.labels(examples[row].target or "") for row in rows]
            labels = (
                [self.tokenizers.source_labels(examples[row]) for row in rows],
                [[SPECIAL_LABELS[START], *target] for target in targets],
                [[*target, SPECIAL_LABELS[END]] for target in targets],
            )
            yield trace_batch(self.networks[0], batch, rows, labels, hook)

    def _forced_batches(self, examples: Sequence[Example]) -> Iterator[tuple[list[int], Batch, list[int]]]:
        sources = [self.tokenizers.encode_source(example) for example in examples]
        targets = [self.tokenizers.encode_target(example) for example in examples]
        for rows in _batches(sources, targets, _FORCED_TOKENS, None):
            batch = Batch.of(pad([sources[row] for row in rows]), pad([targets[row] for row in rows]))
            yield rows, batch, [len(targets[row]) for row in rows]

    def _candidate(self, hypothesis: Hypothesis) -> Candidate:
        target = self.tokenizers.target
        return Candidate(
            target.decode(hypothesis.tokens),
            hypothesis.log_prob,
            hypothesis.score,
            [target.splitter.label(target.tokens[index]) for index in hypothesis.tokens],
            list(map(math.exp, hypothesis.token_log_probs)),
            hypothesis.source_positions,
            hypothesis.truncated,
        )


def _batches(
    sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]], max_tokens: int, max_examples: int | None
) -> Iterator[list[int]]:
    """Rows of like length. Those over the limit are left out."""
    source_lengths, target_lengths = (np.array([len(ids) for ids in side], dtype=int) for side in (sources, targets))
    widths = np.maximum(source_lengths, target_lengths)
    order = length_order(source_lengths, target_lengths)
    order = order[widths[order] - 1 <= MAX_TOKENS]
    return (order[run].tolist() for run in cut_batches(widths[order], max_tokens, max_examples))
