"""A share describes; it does not prove. Here the model is changed and run again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor

from seqlens.analysis.heads.head import HeadId
from seqlens.analysis.heads.measure import HeadMeasurements
from seqlens.analysis.interventions.hooks import hooks_for
from seqlens.analysis.interventions.spec import STANDARD, Intervention
from seqlens.analysis.layers import FOLDS
from seqlens.analysis.stats import interval, resamples
from seqlens.core.examples import Example
from seqlens.core.hooks import NO_HOOKS, HookPoint, Hooks, LayerId
from seqlens.core.log import log, with_progress
from seqlens.core.predictor import Traceable
from seqlens.metrics.scores import METRICS

_INSTANCES = 2
_BLOCKS = 1000
VERIFIED_HEADS = 10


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


class AblationRunner:
    """Some examples, and what the untouched model makes of them. The first `decoded` are decoded as well."""

    def __init__(self, model: Traceable, examples: Sequence[Example], decoded: int) -> None:
        self._model, self._examples = model, examples
        self._losses, self._tokens, self._choices = self._force(NO_HOOKS)
        self.loss = float(self._losses.sum() / self._tokens.sum())
        self._decoded = examples[:decoded]
        self._outputs = model.decode([replace(example, target=None) for example in self._decoded])
        self.chrf = self._chrf(self._outputs)

    def effect(self, intervention: Intervention, heads: list[HeadId], hooks: Hooks) -> Effect:
        losses, _, choices = self._force(hooks)
        changes, draws = losses - self._losses, resamples(len(losses))
        untouched = [replace(example, target=text) for example, text in zip(self._decoded, self._outputs, strict=True)]
        outputs = self._model.decode(untouched, hooks)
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
    def _force(self, hooks: Hooks) -> tuple[Tensor, Tensor, Tensor]:
        """The loss and the number of tokens of each example, or block of examples, and all the likeliest tokens."""
        sums, choices = torch.zeros(2, min(len(self._examples), _BLOCKS)), []
        for forced in self._model.force(self._examples, hooks):
            blocks = torch.tensor(forced.indices) % _BLOCKS
            sums.index_add_(1, blocks, torch.stack([-forced.log_probs.sum(1), forced.scored.sum(1)]))
            choices.append(forced.choices[forced.scored])
        return sums[0], sums[1], torch.cat(choices)

    def _chrf(self, outputs: list[str]) -> float:
        return METRICS["chrf"](outputs, [[example.target or ""] for example in self._decoded], "words")


def gate_gradients(model: Traceable, examples: Sequence[Example]) -> dict[HeadId, float]:
    """In nats a target token. Each example has gates of its own, so one backward pass serves a whole batch."""
    gates: dict[LayerId, Tensor] = {}

    def gated(point: HookPoint, heads: Tensor) -> Tensor:
        if (place := (point.site, point.layer)) not in gates:
            gates[place] = heads.new_ones(*heads.shape[:2], 1, 1).requires_grad_()
        return heads * gates[place]

    sums: dict[HeadId, float] = defaultdict(float)
    tokens = 0
    with torch.enable_grad():
        for forced in model.force(examples, Hooks(gated, names=["heads"])):
            gradients = torch.autograd.grad(forced.log_probs.sum(), list(gates.values()), materialize_grads=True)
            for place, gradient in zip(gates, gradients, strict=True):
                for head, size in enumerate(gradient.abs().sum(0).flatten().tolist()):
                    sums[HeadId(*place, head)] += size
            tokens += int(forced.scored.sum())
            gates.clear()
    return {head: total / tokens for head, total in sums.items()}


@dataclass(frozen=True)
class AblationResults:
    examples: int
    loss: float  # of the untouched model, in nats a target token
    chrf: float
    gradients: dict[HeadId, float]  # from the largest down
    removals: dict[HeadId, Effect]  # of single heads
    effects: list[Effect]  # of the other interventions

    def rank(self, head: HeadId) -> int:
        """From 1."""
        return list(self.gradients).index(head) + 1


def held_out(measurements: HeadMeasurements, count: int) -> list[int]:
    """Examples that had no part in `measurements.fits`."""
    return [index for index in measurements.traced if index % len(FOLDS) == 0][:count]


def run_ablations(
    model: Traceable,
    examples: Sequence[Example],
    measurements: HeadMeasurements,
    count: int,
    decoded: int,
    asked: Sequence[Intervention] = (),
    all_heads: bool = False,
) -> AblationResults:
    """On `count` held-out examples. With `all_heads`, every head is removed in turn, on all of the examples."""
    chosen = [examples[index] for index in held_out(measurements, count)]
    log.info("Ranking the heads on %d held-out examples.", len(chosen))
    runner = AblationRunner(model, chosen, decoded)
    gradients = dict(sorted(gate_gradients(model, chosen).items(), key=lambda item: -item[1]))

    def effect(runner: AblationRunner, intervention: Intervention) -> Effect:
        heads = intervention.heads(measurements.heads)
        return runner.effect(intervention, heads, hooks_for(intervention, heads, measurements.fits))

    effects = [effect(runner, each) for each in with_progress(_possible(asked, measurements), "Intervening")]
    removing = (
        AblationRunner(model, [examples[index] for index in measurements.traced], decoded) if all_heads else runner
    )
    removed = list(gradients)[: None if all_heads else VERIFIED_HEADS]
    removals = {
        head: effect(removing, Intervention("remove", where=str(head)))
        for head in with_progress(removed, "Removing heads")
    }
    return AblationResults(len(chosen), runner.loss, runner.chrf, gradients, removals, effects)


def _possible(asked: Sequence[Intervention], measurements: HeadMeasurements) -> list[Intervention]:
    """Those asked for, then the standard ones, less any that repeats another or has nothing to act on."""
    found: dict[object, Intervention] = {}
    for intervention in (*asked, *STANDARD):
        heads = intervention.heads(measurements.heads)
        if heads and (measurements.fits or intervention.action == "remove"):
            found.setdefault((intervention.action, intervention.terms, *heads), intervention)
        elif intervention in asked:
            reason = "its components need at least two examples" if heads else "no head has this label"
            log.warning('"%s" was not tried: %s.', intervention, reason)
    return list(found.values())
