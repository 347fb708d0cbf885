"""The rows of the table, with their floors and aims."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks import speed
from benchmarks.system import System
from benchmarks.time_to_score import merit
from benchmarks.workloads import LSTM, TRANSFORMER
from benchmarks.workspace import Result, Workspace

OURS = "seqlens"
PEERS = ("eole", "joeynmt", "yoyodyne")


@dataclass(frozen=True)
class Row:
    """The ratio is how many times better seqlens is than the best peer, or than `reference` where there is one."""

    name: str
    title: str
    floor: float
    aim: float | None = None
    lower_is_better: bool = False
    reference: float | None = None

    def ratio(self, results: dict[str, Result]) -> float | None:
        """None until both sides are measured."""
        rivals = [self.reference] if self.reference else [peer["value"] for peer in _peers(results)]
        if OURS not in results or not rivals:
            return None
        ours = results[OURS]["value"]
        return min(rivals) / ours if self.lower_is_better else ours / max(rivals)


@dataclass(frozen=True, kw_only=True)
class SpeedRow(Row):
    measure: Callable[[System, Workspace], Result]
    peers: tuple[str, ...] = ("eole",)  # measured by default
    slower_peers: tuple[str, ...] = ("joeynmt", "yoyodyne")  # measured when asked for by name
    rounds: int = 1  # the systems take turns and each keeps its best, since a shared machine has slow spells
    needs: str | None = None  # the row whose model or result this one uses


class ScoreRow(Row):
    def ratio(self, results: dict[str, Result]) -> float | None:
        """Zero if seqlens has not reached the best peer's score."""
        if OURS not in results or not _peers(results):
            return None
        best, ours = max(_peers(results), key=merit), results[OURS]
        return best["value"] / ours["value"] if merit(ours) >= merit(best) else 0.0


def _peers(results: dict[str, Result]) -> list[Result]:
    return [result for name, result in results.items() if name != OURS]


SPEED_ROWS = [
    SpeedRow(
        "train-lstm", "Training, LSTM on CMUdict, tokens/s", 1.5, 2, measure=partial(speed.training, LSTM), rounds=2
    ),
    SpeedRow(
        "train-transformer",
        "Training, 3+3 Transformer on Multi30k, tokens/s",
        1.25,
        1.5,
        measure=partial(speed.training, TRANSFORMER),
        slower_peers=("joeynmt",),  # Yoyodyne has no token batches
    ),
    SpeedRow(
        "flops",
        "The same, useful FLOP/s in % of a large matrix product",
        0.65,
        0.8,
        reference=100,
        measure=speed.useful_flops,
        slower_peers=("joeynmt",),
        needs="train-transformer",
    ),
    SpeedRow(
        "greedy",
        "Decoding CMUdict, greedy, words/s",
        2,
        3,
        measure=partial(speed.decoding, 1),
        needs="train-lstm",
        rounds=3,
    ),
    SpeedRow("beam", "Decoding CMUdict, beam 5, words/s", 2, 3, measure=partial(speed.decoding, 5), needs="train-lstm"),
    *(
        SpeedRow(
            f"transformer-{name}",
            f"Decoding a trained Transformer, {search}, sentences/s",
            0.6,
            1,
            measure=partial(speed.transformer_decoding, beam),
            peers=("ctranslate2",),
            slower_peers=(),
        )
        for name, search, beam in (("greedy", "greedy", 1), ("beam", "beam 5", 5))
    ),
    SpeedRow(
        "help",
        "`--help`, seconds, against 0.3",
        1,
        lower_is_better=True,
        reference=0.3,
        measure=speed.help_page,
        peers=(),
        slower_peers=(),
    ),
    SpeedRow(
        "first-step",
        "Launch to the end of the first step on CMUdict, seconds",
        1,
        lower_is_better=True,
        measure=speed.first_step,
        peers=PEERS,
    ),
]

SCORE_ROWS = [
    ScoreRow("score-cmudict", "Seconds to the best peer's 5-minute word error, CMUdict", 2, 4),
    ScoreRow("score-multi30k", "Seconds to the best peer's 5-minute BLEU, Multi30k", 2, 4),
]
