"""Running ablations: the model is edited and run again on held-out examples.

A share only describes a score. An ablation shows whether the model needs a term or a head.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.analysis.heads.head import HeadId
from seqlens.analysis.heads.measure import HeadMeasurements
from seqlens.analysis.interventions.hooks import intervention_hooks
from seqlens.analysis.interventions.spec import STANDARD_INTERVENTIONS, Intervention
from seqlens.analysis.layers import FOLDS, HELD_OUT_FOLD
from seqlens.analysis.stats import bootstrap_counts, confidence_interval
from seqlens.core.examples import Example
from seqlens.core.hooks import NO_HOOKS, HookPoint, Hooks, LayerId
from seqlens.core.log import log, with_progress
from seqlens.core.predictor import Traceable
from seqlens.metrics.scores import Chrf

NUM_HEADS_REMOVED = 10  # this many of the highest-ranked heads are removed, one at a time
_CHANGED_OUTPUTS_KEPT = 2
_MAX_BOOTSTRAP_BLOCKS = 1000  # up to this many examples, each is a block of its own


@dataclass(frozen=True)
class ChangedOutput:
    """An output before and after an intervention."""

    source: str
    before: str
    after: str


@dataclass(frozen=True)
class Effect:
    """What one intervention did, compared with the unedited model.

    Attributes:
        heads: The heads that were edited.
        examples: The number of examples whose targets were scored.
        loss_change: The rise in the loss, in nats per target token.
        loss_change_interval: Its 95% bootstrap interval, [low, high].
        choices_changed: The fraction of steps along the targets where the likeliest token is a different one.
        decoded: How many of the examples were also decoded.
        outputs_changed: The fraction of the decoded outputs that differ.
        chrf_change: The change in the chrF of the decoded outputs against the targets.
        instances: The first few outputs that differ.
    """

    intervention: Intervention
    heads: list[HeadId]
    examples: int
    loss_change: float
    loss_change_interval: list[float]
    choices_changed: float
    decoded: int
    outputs_changed: float
    chrf_change: float
    instances: list[ChangedOutput]

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"intervention": str(self.intervention), "heads": list(map(str, self.heads))}


@dataclass(frozen=True)
class AblationResults:
    """The results of all ablations of one model.

    Attributes:
        examples: The number of held-out examples.
        loss: The unedited model's loss on them, in nats per target token.
        chrf: The unedited model's chrF on those that were decoded.
        gradients: Each head's importance by `gate_gradients`, from the largest down.
        removals: The effects of removing single heads, in the same order.
        effects: The effects of the requested and the standard interventions.
    """

    examples: int
    loss: float
    chrf: float
    gradients: dict[HeadId, float]
    removals: dict[HeadId, Effect]
    effects: list[Effect]

    def rank(self, head: HeadId) -> int:
        """Return a head's rank by importance. The most important has rank 1."""
        return list(self.gradients).index(head) + 1


def run_ablations(
    model: Traceable,
    examples: Sequence[Example],
    measurements: HeadMeasurements,
    num_held_out: int,
    num_decoded: int,
    requested: Sequence[Intervention] = (),
    all_heads: bool = False,
) -> AblationResults:
    """Run the requested and the standard interventions, rank the heads, and remove the top ones in turn.

    Args:
        model: The model to edit. The edits are hooks, so its weights do not change.
        examples: The examples that `measurements` were made on, with the targets to score against.
        measurements: They give the heads' labels, and the components that split a score into terms.
        num_held_out: How many examples to run on. They are taken from the fold that the components were not fitted on.
        num_decoded: How many of those are also decoded under each intervention.
        requested: Interventions to run before the standard ones.
        all_heads: Remove every head in turn, and do so on all the traced examples.
    """
    held_out_indices = [index for index in measurements.traced if index % len(FOLDS) == HELD_OUT_FOLD]
    held_out = [examples[index] for index in held_out_indices[:num_held_out]]
    log.info("Ranking the heads on %d held-out examples.", len(held_out))
    runner = AblationRunner(model, held_out, measurements, num_decoded)
    gradients = dict(sorted(gate_gradients(model, held_out).items(), key=lambda item: -item[1]))

    interventions = _runnable_interventions(requested, measurements)
    effects = [runner.effect(intervention) for intervention in with_progress(interventions, "Intervening")]

    if all_heads:
        traced = [examples[index] for index in measurements.traced]
        removal_runner = AblationRunner(model, traced, measurements, num_decoded)
        heads_to_remove = list(gradients)
    else:
        removal_runner = runner
        heads_to_remove = list(gradients)[:NUM_HEADS_REMOVED]
    removals = {}
    for head in with_progress(heads_to_remove, "Removing heads"):
        removals[head] = removal_runner.effect(Intervention("remove", where=str(head)))
    return AblationResults(len(held_out), runner.loss, runner.chrf, gradients, removals, effects)


class _TargetScores(NamedTuple):
    """The result of teacher forcing. Losses and tokens are summed in the blocks that the bootstrap resamples."""

    losses: Float[Tensor, " block"]
    token_counts: Float[Tensor, " block"]
    choices: Int[Tensor, " token"]  # the likeliest token at every scored step


class AblationRunner:
    """Runs the unedited model on some examples once, and compares each intervention with that baseline.

    The targets of all the examples are scored, and the first `num_decoded` examples are decoded as well.
    """

    def __init__(
        self, model: Traceable, examples: Sequence[Example], measurements: HeadMeasurements, num_decoded: int
    ) -> None:
        self._model = model
        self._examples = examples
        self._measurements = measurements
        self._decoded_examples = examples[:num_decoded]
        self._baseline = self._score_targets(NO_HOOKS)
        self._baseline_outputs = model.decode([replace(example, target=None) for example in self._decoded_examples])
        self.loss = float(self._baseline.losses.sum() / self._baseline.token_counts.sum())
        self.chrf = self._chrf(self._baseline_outputs)

    def effect(self, intervention: Intervention) -> Effect:
        """Run the model under an intervention, and measure what changes."""
        heads = intervention.heads(self._measurements.heads)
        hooks = intervention_hooks(intervention, heads, self._measurements.fits)

        scores = self._score_targets(hooks)
        loss_changes = scores.losses - self._baseline.losses
        token_counts = self._baseline.token_counts
        resamples = bootstrap_counts(len(loss_changes))
        resampled_changes = (resamples @ loss_changes) / (resamples @ token_counts)

        outputs = self._decode(hooks)
        changed = []
        for example, before, after in zip(self._decoded_examples, self._baseline_outputs, outputs, strict=True):
            if before != after:
                changed.append(ChangedOutput(example.source, before, after))
        return Effect(
            intervention,
            heads,
            examples=len(self._examples),
            loss_change=float(loss_changes.sum() / token_counts.sum()),
            loss_change_interval=confidence_interval(resampled_changes).tolist(),
            choices_changed=float((scores.choices != self._baseline.choices).double().mean()),
            decoded=len(outputs),
            outputs_changed=len(changed) / len(outputs),
            chrf_change=self._chrf(outputs) - self.chrf,
            instances=changed[:_CHANGED_OUTPUTS_KEPT],
        )

    @torch.no_grad()
    def _score_targets(self, hooks: Hooks) -> _TargetScores:
        sums = torch.zeros(2, min(len(self._examples), _MAX_BOOTSTRAP_BLOCKS))
        choices = []
        for batch in self._model.force(self._examples, hooks):
            blocks = torch.tensor(batch.indices) % _MAX_BOOTSTRAP_BLOCKS
            sums.index_add_(1, blocks, torch.stack([-batch.log_probs.sum(1), batch.scored.sum(1)]))
            choices.append(batch.choices[batch.scored])
        return _TargetScores(losses=sums[0], token_counts=sums[1], choices=torch.cat(choices))

    def _decode(self, hooks: Hooks) -> list[str]:
        # A damaged model may never stop. With the baseline's output as the target, it is cut off at about that length.
        pairs = zip(self._decoded_examples, self._baseline_outputs, strict=True)
        return self._model.decode([replace(example, target=output) for example, output in pairs], hooks)

    def _chrf(self, outputs: list[str]) -> float:
        references = [[example.target or ""] for example in self._decoded_examples]
        return Chrf()(outputs, references)


def gate_gradients(model: Traceable, examples: Sequence[Example]) -> dict[HeadId, float]:
    """Return each head's importance, in nats per target token (Michel, Levy and Neubig 2019).

    A gate g = 1 multiplies the head's output. The importance is |∂ loss / ∂ g|, summed over the examples and divided by
    the number of their target tokens. Each example has gates of its own, so one backward pass serves a whole batch.
    """
    gates: dict[LayerId, Tensor] = {}

    def apply_gates(point: HookPoint, head_outputs: Tensor) -> Tensor:
        layer_id = (point.site, point.layer)
        if layer_id not in gates:
            batch_size, num_heads = head_outputs.shape[:2]
            gates[layer_id] = head_outputs.new_ones(batch_size, num_heads, 1, 1).requires_grad_()
        return head_outputs * gates[layer_id]

    totals: dict[HeadId, float] = defaultdict(float)
    num_tokens = 0
    # This needs autograd, whatever mode the caller is in.
    with torch.inference_mode(False), torch.enable_grad():
        for batch in model.force(examples, Hooks(apply_gates, names=["heads"])):
            gradients = torch.autograd.grad(batch.log_probs.sum(), list(gates.values()), materialize_grads=True)
            for layer_id, gradient in zip(gates, gradients, strict=True):
                for head, magnitude in enumerate(gradient.abs().sum(0).flatten().tolist()):
                    totals[HeadId(*layer_id, head)] += magnitude
            num_tokens += int(batch.scored.sum())
            gates.clear()
    return {head: total / num_tokens for head, total in totals.items()}


def _runnable_interventions(requested: Sequence[Intervention], measurements: HeadMeasurements) -> list[Intervention]:
    """List the requested interventions and then the standard ones, less any that repeats another or cannot run."""
    distinct: dict[object, Intervention] = {}
    for intervention in (*requested, *STANDARD_INTERVENTIONS):
        heads = intervention.heads(measurements.heads)
        lacks_components = intervention.action != "remove" and not measurements.fits
        if heads and not lacks_components:
            distinct.setdefault((intervention.action, intervention.terms, *heads), intervention)
        elif intervention in requested:
            reason = "its components need at least two examples" if heads else "no head has this label"
            log.warning('"%s" was not tried: %s.', intervention, reason)
    return list(distinct.values())
