"""All that `Traceable` asks for, from three things that any encoder-decoder can do."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Int
from torch import Tensor
from torch.nn.functional import cross_entropy

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.hooks import (
    NO_HOOKS,
    SITES,
    TENSOR_NAMES,
    Hook,
    HookPoint,
    Hooks,
    LayerId,
    Operands,
    Site,
    TensorName,
    TokensSeen,
)
from seqlens.core.trace import AttentionTrace, ForcedScores, Tokens, Trace
from seqlens.data.batching import cut_batches, length_order
from seqlens.models.base import masked_mean

RECORDED: tuple[TensorName, ...] = ("scores", "weights", "states")
_SPARE_STEPS = 4
_LOGITS_AT_ONCE = 1 << 20


class Recorder:
    """Keeps what passes, after another hook has edited it. A decoder may report one step at a time."""

    def __init__(self, edit: Hook | None = None) -> None:
        self._edit = edit
        self._steps: dict[tuple[LayerId, TensorName], list[Tensor]] = defaultdict(list)
        self._operands: dict[LayerId, list[Operands]] = defaultdict(list)

    def __call__(self, point: HookPoint, tensor: Tensor) -> Tensor:
        tensor = tensor if self._edit is None else self._edit(point, tensor)
        if point.name in RECORDED:
            self._steps[(point.site, point.layer), point.name].append(tensor)
        if point.operands is not None:
            self._operands[point.site, point.layer].append(point.operands)
        return tensor

    def states(self, site: Site) -> Tensor | None:
        steps = self._steps.get(((site, 0), "states"))
        return _joined(steps) if steps else None

    def attention(self) -> list[AttentionTrace]:
        return [self._attention(place, steps) for place, steps in self._operands.items()]

    def _attention(self, place: LayerId, steps: list[Operands]) -> AttentionTrace:
        last = steps[-1]
        return AttentionTrace(
            *place,
            queries=_joined([step.queries for step in steps]),
            keys=_joined([last.keys]),
            values=_joined([last.values]),
            bias=None if last.bias is None else _joined([step.bias for step in steps if step.bias is not None]),
            mask=_joined(_widened([step.mask for step in steps])).bool() if place[0] == "decoder" else last.mask.cpu(),
            scores=_joined(_widened(self._steps[place, "scores"])),
            weights=_joined(_widened(self._steps[place, "weights"])),
            bilinear=last.rescore is None,
            softmax=last.softmax,
        )


def _widened(steps: list[Tensor]) -> list[Tensor]:
    """A decoder that goes one step at a time has one more key of its own at each."""
    keys = steps[-1].shape[-1]
    return [step if step.shape[-1] == keys else F.pad(step, (0, keys - step.shape[-1])) for step in steps]


def _joined(steps: list[Tensor]) -> Tensor:
    """Time is always the last axis but one."""
    return (steps[0] if len(steps) == 1 else torch.cat(steps, dim=-2)).detach().float().cpu()


@dataclass(frozen=True)
class TokenBatch:
    """A batch of examples as tokens."""

    indices: list[int]
    source: Tokens
    decoder_inputs: Tokens
    outputs: Tokens
    scored: Bool[Tensor, "batch target"]
    extra: Any = None  # whatever else the model needs in order to read the batch

    @property
    def tokens_seen(self) -> TokensSeen:
        return TokensSeen(self.source.ids, self.source.mask, self.decoder_inputs.ids)


class TraceableBase(ABC):
    @abstractmethod
    def batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        """Examples that are too long are left out."""

    @abstractmethod
    def run(self, pairs: TokenBatch, hooks: Hooks, wanted: Bool[Tensor, "batch target"] | None) -> Tensor | None:
        """A forced pass: logits as [wanted steps, vocabulary]. With None, the output layer may be skipped."""

    @abstractmethod
    def greedy(self, pairs: TokenBatch, hooks: Hooks, limits: Int[Tensor, " batch"] | None) -> list[str]:
        """Outputs for the sources, of at most `limits` tokens and within the model's own limits."""

    def decoding_batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        """A step holds one token of each example, so these may be larger."""
        return self.batches(examples)

    def trace(
        self, examples: Sequence[Example], hook: Hook | None = None, sites: Collection[Site] = SITES
    ) -> Iterator[Trace]:
        for pairs in self.batches(examples):
            recorder = Recorder(hook)
            with torch.no_grad():
                self.run(
                    pairs, Hooks(recorder, sites, RECORDED if hook is None else TENSOR_NAMES, pairs.tokens_seen), None
                )
            states = recorder.states("encoder"), recorder.states("decoder")
            yield Trace(pairs.indices, pairs.source, pairs.decoder_inputs, pairs.outputs, recorder.attention(), *states)

    def embed(self, examples: Sequence[Example]) -> np.ndarray:
        """The mean of the encoder's states."""
        found: dict[int, Tensor] = {}
        for trace in self.trace([replace(example, target=None) for example in examples], sites=["encoder"]):
            if trace.encoder_states is None:
                raise SeqlensError("This model does not show its encoder's states, so it gives no vectors.")
            states, mask = trace.encoder_states[:, : trace.source.mask.shape[1]], trace.source.mask
            found.update(zip(trace.indices, masked_mean(states, mask), strict=True))
        return in_rows(found, len(examples))

    def force(self, examples: Sequence[Example], hooks: Hooks = NO_HOOKS) -> Iterator[ForcedScores]:
        return (self.forced(pairs, hooks) for pairs in self.batches(examples))

    def forced(self, pairs: TokenBatch, hooks: Hooks) -> ForcedScores:
        logits = self.run(pairs, hooks.with_tokens_seen(pairs.tokens_seen), pairs.scored)
        assert logits is not None
        targets, scored = pairs.outputs.ids, pairs.scored
        # In pieces that stay in the cache: the softmax of a whole batch would be one more array of many megabytes.
        rows = max(1, _LOGITS_AT_ONCE // logits.shape[1]) if logits.is_cpu and not logits.requires_grad else len(logits)
        pieces = zip(logits.split(rows), targets[scored].to(logits.device).split(rows), strict=True)
        losses = torch.cat([cross_entropy(piece.float(), ids, reduction="none") for piece, ids in pieces])
        log_probs = torch.zeros(scored.shape).masked_scatter(scored, -losses.cpu())
        return ForcedScores(pairs.indices, log_probs, targets.masked_scatter(scored, _argmax(logits.detach())), scored)

    def decode(self, examples: Sequence[Example], hooks: Hooks = NO_HOOKS) -> list[str]:
        outputs = [""] * len(examples)
        for pairs in self.decoding_batches(examples):
            has_targets = all(examples[index].target is not None for index in pairs.indices)
            limits = pairs.scored.sum(1) * 5 // 4 + _SPARE_STEPS if has_targets else None
            with torch.no_grad():
                for index, text in zip(pairs.indices, self.greedy(pairs, hooks, limits), strict=True):
                    outputs[index] = text
        return outputs


def bucket_by_length(
    sources: Sequence[Sized], targets: Sequence[Sized], max_tokens: int, max_examples: int | None = None
) -> Iterator[list[int]]:
    """Rows of like length. Those over the limit are left out."""
    source_lengths, target_lengths = (np.array([len(ids) for ids in side], dtype=int) for side in (sources, targets))
    widths = np.maximum(source_lengths, target_lengths)
    order = length_order(source_lengths, target_lengths)
    order = order[widths[order] - 1 <= MAX_TOKENS]
    return (order[run].tolist() for run in cut_batches(widths[order], max_tokens, max_examples))


def in_rows(vectors: dict[int, Tensor], count: int) -> np.ndarray:
    """NaN in the rows that have none."""
    rows = np.full((count, len(next(iter(vectors.values()), ()))), np.nan, dtype=np.float32)
    for row, vector in vectors.items():
        rows[row] = vector.numpy()
    return rows


def _argmax(logits: Tensor) -> Tensor:
    # On a CPU, NumPy's is vectorised and torch's is not.
    return torch.from_numpy(logits.float().numpy().argmax(1)) if logits.is_cpu else logits.argmax(1).cpu()
