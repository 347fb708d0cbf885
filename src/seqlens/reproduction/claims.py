"""The paper's claims, each with the models that test it and the least that counts as reproducing it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from seqlens.report.sections.states import FIRST_STEPS, early_weight_on_last
from seqlens.reproduction.results import ARCHITECTURES, ATTENDING, GATED, SEEDS, Measured, Results, Run, TaskName

_DISTANCES = {
    Run("one-to-one", "ao"): (0.07, 0.08),
    Run("one-to-one", "aed"): (0.07, 0.19),
    Run("one-to-one", "ved"): None,
    Run("escan", "ao"): (0.11, 0.15),
    Run("escan", "aed"): (0.21, 0.17),
}


@dataclass(frozen=True)
class Claim:
    subject: str
    run: Run
    measure: Callable[[Measured], float]
    form: str  # of a value, for `str.format`
    published: str
    floor: float | None = None
    side: str = ""

    @property
    def runs(self) -> list[Run]:
        repeated = self.run == Run("one-to-one", self.run.architecture)
        return [replace(self.run, seed=seed) for seed in (SEEDS if repeated else SEEDS[:1])]

    def judge(self, results: Results) -> "Verdict":
        found = [results[run.name] for run in self.runs if run.name in results]
        return Verdict(self, [self.measure(each) for each in found], [each.steps for each in found])


@dataclass(frozen=True)
class Verdict:
    claim: Claim
    values: Sequence[float]  # for each seed that is measured
    steps: Sequence[int]

    @property
    def holds(self) -> bool | None:
        """Every seed must reach the floor. None without a floor or a measurement."""
        return None if self.claim.floor is None or not self.values else min(self.values) >= self.claim.floor

    @property
    def measured(self) -> str:
        if not self.values:
            return "not yet"
        mean, low, high = (self.claim.form.format(each(self.values)) for each in (fmean, min, max))
        return mean if low == high else f"{mean} ({low} to {high})"

    def as_json(self) -> dict[str, Any]:
        claim = self.claim
        named = {"claim": claim.subject, "model": claim.run.title + claim.side, "published": claim.published}
        return named | {"floor": claim.floor, "values": self.values, "steps": self.steps, "holds": self.holds}


def claims() -> Iterator[Claim]:
    yield from _accuracies()
    yield from _shares()
    for form, key in (("temporal components", "distance"), ("states", "state_distance")):
        for run, published in _DISTANCES.items():
            for index, side in enumerate(("encoder", "decoder")):
                yield Claim(
                    f"Distance of the zero-input states from the {form}",
                    run,
                    _distance(side, key),
                    "{:.2f}",
                    f"{published[index]:.2f}" if published else "close",
                    side=f", {side}",
                )
    for cell in GATED:
        yield Claim(
            f"Weight on the last encoder state in the first {FIRST_STEPS} steps",
            Run("one-to-one", "aed", cell),
            lambda each: early_weight_on_last(each.dynamics),
            "{:.2f}",
            "high" if cell == "lstm" else "low",
        )
    yield from _dictionaries()


def _accuracies() -> Iterator[Claim]:
    def accuracy(run: Run, published: str, floor: float | None) -> Claim:
        return Claim("Word accuracy", run, lambda each: each.word_accuracy, "{:.2f}%", published, floor)

    for architecture in ARCHITECTURES:
        for cell in GATED:
            yield accuracy(Run("one-to-one", architecture, cell), "100%", 99 if architecture == "ved" else 99.9)
    yield accuracy(Run("one-to-one", "ao", "tanh"), "100%", 99.9)
    yield accuracy(Run("escan", "ao", "tanh"), "98.8%", 98)
    subject = "Word accuracy with the decoder's inputs zeroed"
    yield Claim(subject, Run("one-to-one", "ao"), _blind_accuracy, "{:.2f}%", "100%", 99.9)


def _shares() -> Iterator[Claim]:
    def share(run: Run, published: str, floor: float | None = None) -> Claim:
        return Claim("Share of temporal·temporal, as the paper takes it", run, _share, "{:.2f}", published, floor)

    yield from (share(Run("one-to-one", architecture), "dominant", 0.85) for architecture in ATTENDING)
    task: TaskName
    for task in ("escan", "translation"):
        yield from (share(Run(task, architecture), "lower") for architecture in ATTENDING)
    for task in ("one-to-one", "escan"):
        yield from (share(Run(task, architecture, learned=True), "dominant") for architecture in ATTENDING)


def _dictionaries() -> Iterator[Claim]:
    for architecture in ATTENDING:
        for cell in GATED:
            yield Claim(
                "Words whose input component is nearest to the readout of their translation",
                Run("one-to-one", architecture, cell),
                lambda each: 100 * each.agreeing(by_angle=True) / len(each.partners),
                "{:.0f}%",
                "all",
                100,
            )
    for architecture in ATTENDING:
        yield Claim(
            "Of the 200 commonest words, those whose implied translation is their most distinctive partner",
            Run("translation", architecture),
            lambda each: 100 * each.agreeing(by_angle=False) / max(len(each.partners), 1),
            "{:.1f}%",
            "",
        )


def _distance(side: str, key: str) -> Callable[[Measured], float]:
    return lambda each: getattr(getattr(each.dynamics.autonomy, side), key)


def _share(measured: Measured) -> float:
    return measured.paper_shares["temporal"]["temporal"] if measured.paper_shares else 0


def _blind_accuracy(measured: Measured) -> float:
    assert measured.dynamics.blinding is not None
    return measured.dynamics.blinding.without_decoder_inputs
