"""The paper's claims, each with the models that test it and the least value that counts as reproducing it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from statistics import fmean
from typing import Any

from seqlens.report.sections.states import FIRST_STEPS, early_weight_on_last
from seqlens.reproduction.results import (
    ARCHITECTURES,
    ATTENTION_ARCHITECTURES,
    GATED_CELLS,
    SEEDS,
    Measurements,
    Results,
    Run,
    TaskName,
)

# How far the states without input lie from the temporal components. For VED, the paper gives no number.
_PUBLISHED_DISTANCES = {
    Run("one-to-one", "ao"): {"encoder": "0.07", "decoder": "0.08"},
    Run("one-to-one", "aed"): {"encoder": "0.07", "decoder": "0.19"},
    Run("one-to-one", "ved"): {"encoder": "close", "decoder": "close"},
    Run("escan", "ao"): {"encoder": "0.11", "decoder": "0.15"},
    Run("escan", "aed"): {"encoder": "0.21", "decoder": "0.17"},
}


@dataclass(frozen=True)
class Claim:
    """One thing that the paper says about one model, and how to measure it."""

    subject: str  # what is measured; neighbouring claims with one subject share a table
    run: Run
    measure: Callable[[Measurements], float]
    value_format: str  # for `str.format`
    published: str
    floor: float | None = None  # the least value that reproduces the claim; None if the value is only shown
    side: str = ""  # "encoder" or "decoder", if the claim is about only one of them

    @property
    def runs(self) -> list[Run]:
        """The claim's model with each seed that it is trained from."""
        if self.run.is_basic:
            return [replace(self.run, seed=seed) for seed in SEEDS]
        return [self.run]

    @property
    def model_title(self) -> str:
        if self.side:
            return f"{self.run.title}, {self.side}"
        return self.run.title

    def judge(self, results: Results) -> "Verdict":
        """Measure the claim on those of its models that are trained."""
        trained = [results[run.name] for run in self.runs if run.name in results]
        values = [self.measure(measurements) for measurements in trained]
        steps = [measurements.steps for measurements in trained]
        return Verdict(self, values, steps)


@dataclass(frozen=True)
class Verdict:
    """What was measured for one claim."""

    claim: Claim
    values: Sequence[float]  # one for each seed that is trained
    steps: Sequence[int]  # how long each of those was trained

    @property
    def holds(self) -> bool | None:
        """Whether every seed reaches the floor, or None if there is no floor or no measurement."""
        if self.claim.floor is None or not self.values:
            return None
        return min(self.values) >= self.claim.floor

    @property
    def measured(self) -> str:
        """The mean of the values as text, with their range if they differ."""
        if not self.values:
            return "not yet"
        write = self.claim.value_format.format
        mean = write(fmean(self.values))
        low = write(min(self.values))
        high = write(max(self.values))
        if low == high:
            return mean
        return f"{mean} ({low} to {high})"

    def as_json(self) -> dict[str, Any]:
        return {
            "claim": self.claim.subject,
            "model": self.claim.model_title,
            "published": self.claim.published,
            "floor": self.claim.floor,
            "values": self.values,
            "steps": self.steps,
            "holds": self.holds,
        }


def claims() -> Iterator[Claim]:
    """Yield every claim, in the order of the page."""
    yield from _accuracy_claims()
    yield from _share_claims()
    yield from _distance_claims("temporal components", "distance")
    yield from _distance_claims("states", "state_distance")
    yield from _last_state_claims()
    yield from _dictionary_claims()


def _accuracy_claims() -> Iterator[Claim]:
    def accuracy(run: Run, published: str, floor: float) -> Claim:
        return Claim("Word accuracy", run, attrgetter("word_accuracy"), "{:.2f}%", published, floor)

    for architecture in ARCHITECTURES:
        floor = 99 if architecture == "ved" else 99.9
        for cell in GATED_CELLS:
            yield accuracy(Run("one-to-one", architecture, cell), "100%", floor)
    yield accuracy(Run("one-to-one", "ao", "tanh"), "100%", floor=99.9)
    yield accuracy(Run("escan", "ao", "tanh"), "98.8%", floor=98)
    yield Claim(
        "Word accuracy with the decoder's inputs zeroed",
        Run("one-to-one", "ao"),
        attrgetter("dynamics.blinding.without_decoder_inputs"),
        "{:.2f}%",
        published="100%",
        floor=99.9,
    )


def _share_claims() -> Iterator[Claim]:
    def shares(task: TaskName, published: str, floor: float | None = None, learned: bool = False) -> Iterator[Claim]:
        subject = "Share of temporal·temporal, as the paper takes it"
        for architecture in ATTENTION_ARCHITECTURES:
            run = Run(task, architecture, learned=learned)
            yield Claim(subject, run, _temporal_share, "{:.2f}", published, floor)

    yield from shares("one-to-one", "dominant", floor=0.85)
    yield from shares("escan", "lower")
    yield from shares("translation", "lower")
    yield from shares("one-to-one", "dominant", learned=True)
    yield from shares("escan", "dominant", learned=True)


def _temporal_share(measurements: Measurements) -> float:
    if not measurements.paper_shares:
        return 0
    return measurements.paper_shares["temporal"]["temporal"]


def _distance_claims(compared_with: str, field: str) -> Iterator[Claim]:
    """Yield the claims on how near the states without input stay. `field` is the distance's name in `Drift`."""
    subject = f"Distance of the zero-input states from the {compared_with}"
    for run, by_side in _PUBLISHED_DISTANCES.items():
        for side, published in by_side.items():
            measure = attrgetter(f"dynamics.autonomy.{side}.{field}")
            yield Claim(subject, run, measure, "{:.2f}", published, side=side)


def _last_state_claims() -> Iterator[Claim]:
    for cell in GATED_CELLS:
        published = "high" if cell == "lstm" else "low"
        yield Claim(
            f"Weight on the last encoder state in the first {FIRST_STEPS} steps",
            Run("one-to-one", "aed", cell),
            lambda measurements: early_weight_on_last(measurements.dynamics),
            "{:.2f}",
            published,
        )


def _dictionary_claims() -> Iterator[Claim]:
    for architecture in ATTENTION_ARCHITECTURES:
        for cell in GATED_CELLS:
            yield Claim(
                "Words whose input component is nearest to the readout of their translation",
                Run("one-to-one", architecture, cell),
                lambda measurements: measurements.agreement(by_angle=True),
                "{:.0f}%",
                published="all",
                floor=100,
            )
    for architecture in ATTENTION_ARCHITECTURES:
        yield Claim(
            "Of the 200 commonest words, those whose implied translation is their most distinctive partner",
            Run("translation", architecture),
            lambda measurements: measurements.agreement(by_angle=False),
            "{:.1f}%",
            published="",
        )
