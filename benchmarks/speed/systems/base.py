"""What the benchmarks ask of seqlens and of each peer. A system returns raw records; all the arithmetic is shared."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from benchmarks.common.processes import run_on_cpu
from benchmarks.speed.corpora import Corpus, Split
from benchmarks.speed.workloads import Workload

_DRIVERS = Path(__file__).parents[1] / "drivers"


@dataclass(frozen=True)
class Step:
    """One update of the weights."""

    time: float  # time.time() at its end
    tokens: int  # real target tokens: end tokens included, padding not
    loss: float  # summed over those tokens, in nats


@dataclass(frozen=True)
class Training:
    """The record of one training process."""

    launched: float  # time.time() just before the process was started
    parameters: int
    steps: list[Step]


@dataclass(frozen=True)
class Decoding:
    """The record of decoding a split once."""

    seconds: float  # lines in to lines out, after loading the model and one batch of warm-up
    outputs: list[str]  # detokenised, in the order of the sources


class System(ABC):
    """A toolkit that can be measured.

    Each `folder` is the system's own for one model: empty when training starts, and as it was left when decoding.
    """

    name: ClassVar[str]

    def __init__(self, work: Path, variant: str | None = None) -> None:
        self.work = work
        self.variant = variant or self.variants()[0]

    @classmethod
    def variants(cls) -> list[str]:
        """Name the ways to run the system, of which a comparison takes the best. The first is the likeliest."""
        return ["default"]

    @abstractmethod
    def install(self) -> str:
        """Make the system ready to run, if it is not yet, and return its version."""

    @abstractmethod
    def train(self, workload: Workload, corpus: Corpus, folder: Path) -> Training:
        """Train in a new process for `workload.steps` steps, with exactly the workload's settings, and save."""

    @abstractmethod
    def train_for(self, minutes: float, corpus: Corpus, folder: Path, seed: int) -> Training:
        """Train in a new process, as well as the system can in this much wall time, and save."""

    @abstractmethod
    def decode(self, corpus: Corpus, folder: Path, beam: int, split: Split = "test") -> Decoding:
        """Decode the sources of a split, in batches of `DECODING_BATCH`. A beam of 1 is greedy search."""


def drive(python: str | Path, system: str, action: str, folder: Path, plan: dict[str, object]) -> dict[str, Any]:
    """Have `drivers/run_<system>.py` do `action`, `train` or `decode`, and return the record that it writes."""
    output = folder / f"{action}.json"
    plan_json = json.dumps(plan | {"output": output}, default=str)
    run_on_cpu([python, _DRIVERS / f"run_{system}.py", action, plan_json], folder / f"{action}.log")
    return json.loads(output.read_text())
