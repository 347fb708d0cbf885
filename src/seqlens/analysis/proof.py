"""A share describes; it does not prove. Here the model is changed and run again."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqlens.analysis.census import Census
from seqlens.analysis.editing import probe_for
from seqlens.analysis.effects import Effect, Trial
from seqlens.analysis.heads import HeadId
from seqlens.analysis.importance import gate_gradients
from seqlens.analysis.interventions import STANDARD, Intervention
from seqlens.analysis.sites import FOLDS
from seqlens.core.examples import Example
from seqlens.core.log import counted_off, log
from seqlens.core.predictor import Traceable

VERIFIED_HEADS = 10


@dataclass(frozen=True)
class Proof:
    examples: int
    loss: float  # of the untouched model, in nats a target token
    chrf: float
    gradients: dict[HeadId, float]  # from the largest down
    removals: dict[HeadId, Effect]  # of single heads
    effects: list[Effect]  # of the other interventions

    def rank(self, head: HeadId) -> int:
        """From 1."""
        return list(self.gradients).index(head) + 1


def held_out(census: Census, count: int) -> list[int]:
    """Examples that had no part in `census.fits`."""
    return [index for index in census.traced if index % len(FOLDS) == 0][:count]


def prove(
    model: Traceable,
    examples: Sequence[Example],
    census: Census,
    count: int,
    decoded: int,
    asked: Sequence[Intervention] = (),
    all_heads: bool = False,
) -> Proof:
    """On `count` held-out examples. With `all_heads`, every head is removed in turn, on all of the examples."""
    chosen = [examples[index] for index in held_out(census, count)]
    log.info("Ranking the heads on %d held-out examples.", len(chosen))
    trial = Trial(model, chosen, decoded)
    gradients = dict(sorted(gate_gradients(model, chosen).items(), key=lambda item: -item[1]))

    def effect(trial: Trial, intervention: Intervention) -> Effect:
        heads = intervention.heads(census.heads)
        return trial.effect(intervention, heads, probe_for(intervention, heads, census.fits))

    effects = [effect(trial, each) for each in counted_off(_possible(asked, census), "Intervening")]
    removing = Trial(model, [examples[index] for index in census.traced], decoded) if all_heads else trial
    removed = list(gradients)[: None if all_heads else VERIFIED_HEADS]
    removals = {
        head: effect(removing, Intervention("remove", where=str(head)))
        for head in counted_off(removed, "Removing heads")
    }
    return Proof(len(chosen), trial.loss, trial.chrf, gradients, removals, effects)


def _possible(asked: Sequence[Intervention], census: Census) -> list[Intervention]:
    """Those asked for, then the standard ones, less any that repeats another or has nothing to act on."""
    found: dict[object, Intervention] = {}
    for intervention in (*asked, *STANDARD):
        heads = intervention.heads(census.heads)
        if heads and (census.fits or intervention.action == "remove"):
            found.setdefault((intervention.action, intervention.terms, *heads), intervention)
        elif intervention in asked:
            reason = "its components need at least two examples" if heads else "no head has this label"
            log.warning('"%s" was not tried: %s.', intervention, reason)
    return list(found.values())
