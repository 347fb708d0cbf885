"""A base class that builds the `Traceable` protocol from a few things that any encoder-decoder can do."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import cross_entropy

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, ForcedOutput, ForcedStep
from seqlens.core.hooks import NO_HOOKS, SITES, TENSOR_NAMES, Hook, Hooks, Site, TokensSeen
from seqlens.core.log import with_progress
from seqlens.core.trace import ForcedScores, Tokens, Trace
from seqlens.inference.recorder import RECORDED, Recorder
from seqlens.models.base import masked_mean

# Where `decode` is given targets, an output may be this much longer than its target.
_LENGTH_RATIO = 1.25
_SPARE_STEPS = 4
_LOGITS_IN_CHUNK = 1 << 20


@dataclass(frozen=True)
class TokenBatch:
    """A batch of examples as tokens, with the labels that a trace needs."""

    indices: list[int]  # for each row, its index among the examples
    source: Tokens
    decoder_inputs: Tokens
    outputs: Tokens
    scored: Bool[Tensor, "batch target"]  # true for the outputs that are neither padding nor a prompt
    extra: Any = None  # whatever else the model needs in order to read the batch

    @property
    def tokens_seen(self) -> TokensSeen:
        return TokensSeen(self.source.ids, self.source.mask, self.decoder_inputs.ids)


class TraceableBase(ABC):
    """A subclass provides the abstract methods, and is then `Traceable`, a `Follower` and an `Embedder`."""

    sites: Collection[Site] = SITES  # those whose attention means something in this model
    knows_max_length = True

    @abstractmethod
    def batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        """Tokenise the examples and yield them in batches, in any order. Those that are too long are left out."""

    @abstractmethod
    def run(
        self, batch: TokenBatch, hooks: Hooks, wanted: Bool[Tensor, "batch target"] | None
    ) -> Float[Tensor, "wanted vocabulary"] | None:
        """Run a teacher-forced pass.

        Args:
            batch: The sources and the targets.
            hooks: The hooks to call during the pass.
            wanted: The steps whose logits are needed. With None, the output layer may be skipped.

        Returns:
            The logits of the wanted steps, or None if none are wanted.
        """

    @abstractmethod
    def greedy(self, batch: TokenBatch, hooks: Hooks, limits: Int[Tensor, " batch"] | None) -> list[str]:
        """Decode the sources greedily.

        Args:
            batch: The sources. Of the targets, only a prompt is read.
            hooks: The hooks to call at each step.
            limits: The most tokens that each output may have. The model's own limits hold too.
        """

    @abstractmethod
    def token_label(self, token: int, example: Example) -> str:
        """Return an output token as a reader should see it."""

    @abstractmethod
    def ranking_score(self, text: str, log_prob: float, length: int) -> float:
        """Return what the default search ranks an output by. Its length counts the end token."""

    def step_log_probs(self, batch: TokenBatch) -> Float[Tensor, "scored vocabulary"]:
        """Return the log-probability of every token at each scored step, as a search sees it."""
        logits = self.run(batch, NO_HOOKS, batch.scored)
        assert logits is not None
        return logits.float().log_softmax(dim=1)

    @torch.no_grad()
    def follow(self, example: Example, rivals: int) -> ForcedOutput | None:
        batch = next(iter(self.batches([example])), None)
        if batch is None:
            return None
        positions = batch.scored[0].nonzero()[:, 0].tolist()
        steps = []
        total = 0.0
        for position, log_probs in zip(positions, self.step_log_probs(batch).cpu(), strict=True):
            token = int(batch.outputs.ids[0, position])
            total += float(log_probs[token])
            probs = log_probs.exp()
            likeliest = [other for other in probs.argsort(descending=True)[: rivals + 1].tolist() if other != token]
            others = [(self.token_label(other, example), float(probs[other])) for other in likeliest if probs[other]]
            rank = 1 + int((log_probs > log_probs[token]).sum())
            steps.append(ForcedStep(batch.outputs.labels[0][position], float(probs[token]), rank, others[:rivals]))
        return ForcedOutput(steps, total, self.ranking_score(example.target or "", total, len(steps)))

    def decoding_batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        """Yield batches for `greedy`. A subclass may make them larger, since a step holds one token of each example."""
        return self.batches(examples)

    def scoring_batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        """Yield batches for `force`. A masked language model hides the tokens that it is to predict."""
        return self.batches(examples)

    def answer_batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        """Yield batches that score each target as the answer to its source, and that read no more than they must."""
        return self.batches(examples)

    def run_each(
        self, batch: TokenBatch, edits: Sequence[Hooks], first_step: int = 0
    ) -> Iterator[Float[Tensor, "scored vocabulary"]]:
        """Yield the logits of the scored steps without hooks, and then under each of the edits.

        A subclass may reuse what an edit cannot change: the layers below its `edited_layers`, and the decoder's steps
        before `first_step`, at which the caller promises that the edits do nothing.
        """
        for hooks in (NO_HOOKS, *edits):
            logits = self.run(batch, hooks.with_tokens_seen(batch.tokens_seen), batch.scored)
            assert logits is not None
            yield logits

    def trace(
        self, examples: Sequence[Example], hook: Hook | None = None, sites: Collection[Site] = SITES
    ) -> Iterator[Trace]:
        names = RECORDED if hook is None else TENSOR_NAMES
        sites = [site for site in sites if site in self.sites]
        for batch in self.batches(examples):
            recorder = Recorder(hook)
            with torch.no_grad():
                self.run(batch, Hooks(recorder, sites, names, batch.tokens_seen), None)
            yield Trace(
                indices=batch.indices,
                source=batch.source,
                decoder_inputs=batch.decoder_inputs,
                outputs=batch.outputs,
                attention=recorder.attention(),
                encoder_states=recorder.states("encoder"),
                decoder_states=recorder.states("decoder"),
            )

    def embed(self, examples: Sequence[Example]) -> np.ndarray:
        """Return the mean of the encoder's states for each example."""
        inputs = [replace(example, target=None) for example in examples]
        vectors: dict[int, Tensor] = {}
        for trace in self.trace(inputs, sites=["encoder"]):
            if trace.encoder_states is None:
                raise SeqlensError("This model does not show its encoder's states, so it gives no vectors.")
            mask = trace.source.mask
            states = trace.encoder_states[:, : mask.shape[1]]
            vectors.update(zip(trace.indices, masked_mean(states, mask), strict=True))
        return stack_vectors(vectors, len(examples))

    def force(self, examples: Sequence[Example], hooks: Hooks = NO_HOOKS) -> Iterator[ForcedScores]:
        return (self.score_batch(batch, hooks) for batch in self.scoring_batches(examples))

    def force_each(self, examples: Sequence[Example], edits: Sequence[Hooks]) -> Iterator[list[ForcedScores]]:
        for batch in self.scoring_batches(examples):
            yield [forced_scores(batch, logits) for logits in self.run_each(batch, edits)]

    def score_batch(self, batch: TokenBatch, hooks: Hooks) -> ForcedScores:
        """Score the targets of one batch."""
        logits = self.run(batch, hooks.with_tokens_seen(batch.tokens_seen), batch.scored)
        assert logits is not None
        return forced_scores(batch, logits)

    def decode(self, examples: Sequence[Example], hooks: Hooks = NO_HOOKS) -> list[str]:
        outputs = [""] * len(examples)
        for batch in self.decoding_batches(examples):
            with torch.no_grad():
                texts = self.greedy(batch, hooks, output_limits(batch, examples))
            for index, text in zip(batch.indices, texts, strict=True):
                outputs[index] = text
        return outputs

    def decode_each(self, examples: Sequence[Example], edits: Sequence[Hooks]) -> list[list[str]]:
        return [self.decode(examples, hooks) for hooks in with_progress(edits, "Decoding under interventions")]


def forced_scores(batch: TokenBatch, logits: Float[Tensor, "scored vocabulary"]) -> ForcedScores:
    """Score a batch's targets by the logits of its scored steps."""
    scored = batch.scored
    targets = batch.outputs.ids
    losses = _token_losses(logits, targets[scored].to(logits.device))
    log_probs = torch.zeros(scored.shape).masked_scatter(scored, -losses.cpu())
    choices = targets.masked_scatter(scored, argmax(logits.detach()))
    return ForcedScores(batch.indices, log_probs, choices, scored, targets)


def output_limits(batch: TokenBatch, examples: Sequence[Example]) -> Int[Tensor, " batch"] | None:
    """Return the most tokens that `decode` writes for each row, or None unless all its examples have targets."""
    if any(examples[index].target is None for index in batch.indices):
        return None
    return (batch.scored.sum(1) * _LENGTH_RATIO).long() + _SPARE_STEPS


def stack_vectors(vectors: dict[int, Tensor], count: int) -> np.ndarray:
    """Put vectors into the rows of a [count, width] array that their keys name. The other rows are NaN."""
    width = max((len(vector) for vector in vectors.values()), default=0)
    rows = np.full((count, width), np.nan, dtype=np.float32)
    for row, vector in vectors.items():
        rows[row] = vector.numpy()
    return rows


def _token_losses(
    logits: Float[Tensor, "tokens vocabulary"], targets: Int[Tensor, " tokens"]
) -> Float[Tensor, " tokens"]:
    chunk_rows = max(1, len(logits))
    if logits.is_cpu and not logits.requires_grad:
        # Chunks stay in the cache, where the softmax of a whole batch would be one more array of many megabytes.
        chunk_rows = max(1, _LOGITS_IN_CHUNK // logits.shape[1])
    chunks = zip(logits.split(chunk_rows), targets.split(chunk_rows), strict=True)
    return torch.cat([cross_entropy(chunk.float(), ids, reduction="none") for chunk, ids in chunks])


def argmax(logits: Float[Tensor, "tokens vocabulary"]) -> Int[Tensor, " tokens"]:
    """Return the likeliest token of each row, on the CPU."""
    if logits.is_cpu:
        return torch.from_numpy(logits.float().numpy().argmax(1))  # NumPy's is vectorised, and torch's is not
    return logits.argmax(1).cpu()
