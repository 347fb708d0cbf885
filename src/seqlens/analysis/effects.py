"""What an intervention does to a model's loss and to its outputs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor

from seqlens.analysis.averaging import interval, resamples
from seqlens.analysis.heads import HeadId
from seqlens.analysis.interventions import Intervention
from seqlens.core.examples import Example
from seqlens.core.predictor import Traceable
from seqlens.core.probe import NO_PROBE, Probe
from seqlens.metrics.scores import METRICS

_INSTANCES = 2
_BLOCKS = 1000


@dataclass(frozen=True)
class Instance:
    source: str
    before: str
    after: str


@dataclass(frozen=True)
class Effect:
    intervention: Intervention
    heads: list[HeadId]
    examples: int
    loss_change: float  # in nats a target token
    loss_change_interval: list[float]
    choices_changed: float  # the fraction of steps along the targets where the likeliest token is now another
    decoded: int  # how many of the examples were decoded again
    outputs_changed: float
    chrf_change: float  # against the targets
    instances: list[Instance]

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"intervention": str(self.intervention), "heads": list(map(str, self.heads))}


class Trial:
    """Some examples, and what the untouched model makes of them. The first `decoded` are decoded as well."""

    def __init__(self, model: Traceable, examples: Sequence[Example], decoded: int) -> None:
        self._model, self._examples = model, examples
        self._losses, self._tokens, self._choices = self._force(NO_PROBE)
        self.loss = float(self._losses.sum() / self._tokens.sum())
        self._decoded = examples[:decoded]
        self._outputs = model.decode([replace(example, target=None) for example in self._decoded])
        self.chrf = self._chrf(self._outputs)

    def effect(self, intervention: Intervention, heads: list[HeadId], probe: Probe) -> Effect:
        losses, _, choices = self._force(probe)
        changes, draws = losses - self._losses, resamples(len(losses))
        untouched = [replace(example, target=text) for example, text in zip(self._decoded, self._outputs, strict=True)]
        outputs = self._model.decode(untouched, probe)
        rows = zip(self._decoded, self._outputs, outputs, strict=True)
        changed = [Instance(example.source, before, after) for example, before, after in rows if before != after]
        return Effect(
            intervention,
            heads,
            examples=len(self._examples),
            loss_change=float(changes.sum() / self._tokens.sum()),
            loss_change_interval=interval(draws @ changes / (draws @ self._tokens)).tolist(),
            choices_changed=float((choices != self._choices).double().mean()),
            decoded=len(outputs),
            outputs_changed=len(changed) / len(outputs),
            chrf_change=self._chrf(outputs) - self.chrf,
            instances=changed[:_INSTANCES],
        )

    @torch.no_grad()
    def _force(self, probe: Probe) -> tuple[Tensor, Tensor, Tensor]:
        """The loss and the number of tokens of each example, or block of examples, and all the likeliest tokens."""
        sums, choices = torch.zeros(2, min(len(self._examples), _BLOCKS)), []
        for forced in self._model.force(self._examples, probe):
            blocks = torch.tensor(forced.indices) % _BLOCKS
            sums.index_add_(1, blocks, torch.stack([-forced.log_probs.sum(1), forced.scored.sum(1)]))
            choices.append(forced.choices[forced.scored])
        return sums[0], sums[1], torch.cat(choices)

    def _chrf(self, outputs: list[str]) -> float:
        return METRICS["chrf"](outputs, [[example.target or ""] for example in self._decoded], "words")
