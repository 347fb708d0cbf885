"""The ablations of a report: which interventions are run, how the heads are ranked, and what the results show.

A share only describes a score. An ablation shows whether the model needs a term or a head.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from seqlens.analysis.heads.head import Head, HeadId, Label
from seqlens.analysis.heads.measure import HeadMeasurements
from seqlens.analysis.interventions.effects import Baseline, Effect, measure_effects
from seqlens.analysis.interventions.evidence import (
    LABEL_TESTS,
    MIN_EXAMPLES,
    Harm,
    Verdict,
    harm_of,
    leaves_context,
    verdict_of,
)
from seqlens.analysis.interventions.spec import Intervention
from seqlens.analysis.layers import FOLDS, HELD_OUT_FOLD
from seqlens.core.examples import Example
from seqlens.core.hooks import HEAD_OUTPUTS, SITES, HookPoint, Hooks, LayerId, Site
from seqlens.core.log import log
from seqlens.core.predictor import TextModel, Traceable

NUM_HEADS_REMOVED = 10  # this many of the highest-ranked heads are removed, one at a time
_MIN_GAIN_OVER_GUESSING = 0.05  # of the errors that guessing makes
_MAX_LOSS_ON_OWN_OUTPUTS = 2  # nats a token, which is a probability of 14%


@dataclass(frozen=True)
class AblationResults:
    """The results of all ablations of one model.

    Attributes:
        baseline: How the unedited model does on the held-out examples.
        gradients: Each head's importance by `gate_gradients`, from the largest down.
        removals: The effects of removing single heads, in the same order.
        effects: The effects of the requested and the standard interventions.
        tags: The label and the role of every head.
        unfitted: The part of each head's weight at which an intervention cannot tell context from tokens.
        fails_task: Whether the model cannot do its task. Nothing that it needs for that can then be shown.
    """

    baseline: Baseline
    gradients: dict[HeadId, float]
    removals: dict[HeadId, Effect]
    effects: list[Effect]
    tags: Mapping[HeadId, Collection[str]]
    unfitted: Mapping[HeadId, float]
    fails_task: bool

    def rank(self, head: HeadId) -> int:
        """Return a head's rank by importance. The most important has rank 1."""
        return list(self.gradients).index(head) + 1

    def effect_of(self, intervention: Intervention) -> Effect | None:
        """Return the effect of an intervention, or of another that does the same, if either was run."""
        wanted = _identity(intervention, intervention.heads(self.tags))
        return next((each for each in self.effects if _identity(each.intervention, each.heads) == wanted), None)

    def harm(self, effect: Effect | None) -> Harm:
        if effect is None or self.fails_task:
            return "unclear"
        harm = harm_of(effect, self.baseline.loss)
        if harm == "harmless" and leaves_context(effect.intervention, effect.heads, self.unfitted):
            return "unclear"
        return harm

    def label_verdict(self, label: Label) -> Verdict:
        """Return what the intervention on all heads with a label says of that label."""
        return verdict_of(label, self.harm(self.effect_of(LABEL_TESTS[label].intervention)))

    def verdict(self, head: Head) -> Verdict | None:
        """Return the verdict on a head's label. That of all heads together confirms only those whose label is firm."""
        if head.label is None:
            return None
        verdict = self.label_verdict(head.label)
        if verdict == "confirmed" and not head.is_firm:
            return "unsure"
        return verdict


def run_ablations(
    model: Traceable,
    examples: Sequence[Example],
    measurements: HeadMeasurements,
    num_held_out: int,
    num_decoded: int,
    requested: Sequence[Intervention] = (),
    all_heads: bool = False,
    outputs_fail: bool = False,
    has_references: bool = True,
) -> AblationResults | None:
    """Rank the heads, run the requested and the standard interventions, and remove the top heads in turn.

    Args:
        model: The model to edit. The edits are hooks, so its weights do not change.
        examples: The examples that `measurements` were made on, with the targets to score against.
        measurements: They give the heads' labels, and the components that split a score into terms.
        num_held_out: How many examples to run on. They are taken from the fold that the components were not fitted on.
        num_decoded: How many of those are also decoded under each intervention.
        requested: Interventions to run before the standard ones.
        all_heads: Remove every head in turn, and do so on all the traced examples.
        outputs_fail: Whether the scores of the model's outputs have shown that it cannot do its task.
        has_references: Whether the targets are references, and not the model's own outputs.

    Returns:
        The results, or None if the model scores no token of these examples.
    """
    held_out_indices = [index for index in measurements.traced if index % len(FOLDS) == HELD_OUT_FOLD]
    held_out = [examples[index] for index in held_out_indices[:num_held_out]]
    log.info("Ranking the heads on %d held-out examples.", len(held_out))
    tags = measurements.tags
    importance = gate_gradients(model, held_out)
    if not importance:
        return None
    ranked = sorted(tags, key=lambda head: -importance[head])

    interventions = _runnable_interventions(requested, measurements)
    removals = [Intervention("remove", where=str(head)) for head in ranked]
    if all_heads:
        baseline, effects = measure_effects(model, held_out, measurements, interventions, num_decoded)
        traced = [examples[index] for index in measurements.traced]
        effects += measure_effects(model, traced, measurements, removals, num_decoded)[1]
    else:
        both = interventions + removals[:NUM_HEADS_REMOVED]
        baseline, effects = measure_effects(model, held_out, measurements, both, num_decoded)

    unfitted = measurements.unfitted
    if isinstance(model, TextModel) and model.objective == "masked":
        unfitted = dict.fromkeys(tags, 1.0)  # its loss is taken at mask tokens, which no traced text has
    results = AblationResults(
        baseline,
        gradients={head: importance[head] for head in ranked},
        removals={effect.heads[0]: effect for effect in effects[len(interventions) :]},
        effects=effects[: len(interventions)],
        tags=tags,
        unfitted=unfitted,
        fails_task=outputs_fail or _only_guesses(baseline, has_references),
    )

    # "Position is enough" would be empty words for attention that the model can do without.
    site = main_site(tags)
    control = Intervention("remove", where=site)
    position_only = results.effect_of(Intervention("keep", ("position",), site))
    if results.harm(position_only) == "harmless" and results.effect_of(control) is None:
        results.effects.extend(measure_effects(model, held_out, measurements, [control], num_decoded)[1])
    return results


def _only_guesses(baseline: Baseline, has_references: bool) -> bool:
    """Return whether a model does no better than its commonest token, or cannot even predict its own outputs."""
    if baseline.examples < MIN_EXAMPLES:
        return False
    if not has_references and baseline.loss > _MAX_LOSS_ON_OWN_OUTPUTS:
        return True
    return 1 - baseline.right_choices > (1 - _MIN_GAIN_OVER_GUESSING) * (1 - baseline.best_guess)


def main_site(heads: Collection[HeadId]) -> Site:
    """Return the site that findings speak of: cross-attention, or else the model's one self-attention."""
    return min((head.site for head in heads), key=SITES.index)


def gate_gradients(model: Traceable, examples: Sequence[Example]) -> dict[HeadId, float]:
    """Return each head's importance, in nats per target token (Michel, Levy and Neubig 2019).

    A gate g = 1 multiplies the head's output. The importance is |∂ loss / ∂ g|, summed over the examples and divided by
    the number of their target tokens. Each example has gates of its own, so one backward pass serves a whole batch.
    """
    gates: dict[LayerId, Tensor] = {}

    def apply_gates(point: HookPoint, head_outputs: Tensor) -> Tensor:
        layer_id = point.layer_id
        if layer_id not in gates:
            batch_size, num_heads = head_outputs.shape[:2]
            gates[layer_id] = head_outputs.new_ones(batch_size, num_heads, 1, 1).requires_grad_()
        return head_outputs * gates[layer_id]

    totals: dict[HeadId, float] = defaultdict(float)
    num_tokens = 0
    # This needs autograd, whatever mode the caller is in.
    with torch.inference_mode(False), torch.enable_grad():
        for batch in model.force(examples, Hooks(apply_gates, names=HEAD_OUTPUTS)):
            gradients = torch.autograd.grad(batch.log_probs.sum(), list(gates.values()), materialize_grads=True)
            for layer_id, gradient in zip(gates, gradients, strict=True):
                for head, magnitude in enumerate(gradient.abs().sum(0).flatten().tolist()):
                    totals[HeadId(*layer_id, head)] += magnitude
            num_tokens += int(batch.scored.sum())
            gates.clear()
    if not num_tokens:
        return {}
    return {head: total / num_tokens for head, total in totals.items()}


def _runnable_interventions(requested: Sequence[Intervention], measurements: HeadMeasurements) -> list[Intervention]:
    """List the requested interventions and then the standard ones, less any that repeats another or cannot run."""
    tags = measurements.tags
    distinct: dict[object, Intervention] = {}
    for intervention in (*requested, *_standard_interventions()):
        heads = intervention.heads(tags)
        lacks_components = bool(intervention.terms) and not measurements.fits
        if heads and not lacks_components:
            distinct.setdefault(_identity(intervention, heads), intervention)
        elif intervention in requested:
            reason = "its components need at least two examples" if heads else "no head has this label"
            log.warning('"%s" was not tried: %s.', intervention, reason)
    return list(distinct.values())


def _standard_interventions() -> list[Intervention]:
    # For each site, whether position is enough and whether context is needed.
    texts = []
    for site in SITES:
        texts += [f"keep position in {site}", f"drop context in {site}"]
    return [*map(Intervention.parse, texts), *(test.intervention for test in LABEL_TESTS.values())]


def _identity(intervention: Intervention, heads: Sequence[HeadId]) -> tuple[object, ...]:
    return intervention.action, intervention.terms, *heads
