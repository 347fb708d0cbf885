"""What the benchmark asks of a system. A system answers with raw records; all the arithmetic is shared."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from benchmarks.corpora import Corpus
from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Step:
    """One update of the weights."""

    time: float  # time.time() at its end
    tokens: int  # real target tokens: end tokens included, padding not
    loss: float  # summed over those tokens, in nats


@dataclass(frozen=True)
class Training:
    launched: float  # time.time() just before the process was started
    parameters: int
    steps: list[Step]


@dataclass(frozen=True)
class Decoding:
    seconds: float  # lines in to lines out, after loading the model and one batch of warm-up
    outputs: list[str]  # detokenised, in the order of the test set


class System(ABC):
    """Each `folder` is the system's own for one model: empty when training starts, and as it was left when decoding."""

    name: ClassVar[str]

    def __init__(self, work: Path) -> None:
        self.work = work

    @abstractmethod
    def install(self) -> str:
        """Makes the system ready to run, if it is not yet, and returns its version."""

    @abstractmethod
    def train(self, workload: Workload, corpus: Corpus, folder: Path) -> Training:
        """Trains in a new process for `workload.steps` steps, with exactly the workload's settings, and saves."""

    @abstractmethod
    def train_for(self, minutes: float, corpus: Corpus, folder: Path) -> Training:
        """Trains in a new process, as well as the system can in this much wall time, and saves."""

    @abstractmethod
    def decode(self, corpus: Corpus, folder: Path, beam: int) -> Decoding:
        """Decodes the test sources in float32, in batches of `DECODING_BATCH`. A beam of 1 is greedy search."""
