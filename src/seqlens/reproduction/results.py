"""The paper's models, and what is measured on each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from seqlens.analysis.decomposition.shares import Shares
from seqlens.analysis.dynamics.results import Dynamics, Result

TaskName = Literal["one-to-one", "escan", "translation"]
Architecture = Literal["ved", "aed", "ao"]
CellName = Literal["gru", "ugrnn", "lstm", "tanh"]
ARCHITECTURES: tuple[Architecture, ...] = ("ved", "aed", "ao")
ATTENDING = ARCHITECTURES[1:]
GATED: tuple[CellName, ...] = ("gru", "ugrnn", "lstm")
TASK_NAMES: dict[TaskName, str] = {"one-to-one": "one-to-one", "escan": "eSCAN", "translation": "translation"}
PAPER_STEPS: dict[TaskName, int] = {"one-to-one": 6000, "escan": 10_000, "translation": 30_000}
SEEDS = (1, 2, 3)  # of the one-to-one models with GRUs; all others have the first


@dataclass(frozen=True)
class Run:
    task: TaskName
    architecture: Architecture
    cell: CellName = "gru"
    learned: bool = False  # query, key and value maps
    seed: int = 1

    @property
    def trained_cell(self) -> CellName:
        """Cut off from their state, a GRU and a UGRNN are one function, and so one model."""
        return "gru" if (self.architecture, self.cell) == ("ao", "ugrnn") else self.cell

    @property
    def name(self) -> str:
        """Of its folder."""
        return f"{self.task}-{self.architecture}-{self.trained_cell}{'-learned' * self.learned}-{self.seed}"

    @property
    def model(self) -> str:
        architecture = self.architecture.upper()
        name = f"non-gated {architecture}" if self.cell == "tanh" else f"{architecture} with {self.cell.upper()}"
        return name + " and learned attention" * self.learned

    @property
    def title(self) -> str:
        return f"{self.model}, {TASK_NAMES[self.task]}"


class Measured(Result):
    """On fresh pairs, decoded greedily. Accuracies are in percent."""

    steps: int
    kept_step: int  # whose weights are the model
    seconds: float
    word_accuracy: float
    padded_accuracy: float  # the paper's form, which counts the end token and the padding
    phrase_accuracy: float
    bleu: float | None
    paper_shares: Shares | None
    shares: Shares | None
    dynamics: Dynamics
    partners: dict[str, str]  # for the commonest source words, the target word that the task or the corpus gives

    def agreeing(self, by_angle: bool) -> int:
        """How many of those words the implied dictionary translates alike."""
        implied = {each.word: each.nearest if by_angle else each.translation for each in self.dynamics.dictionary}
        return sum(implied.get(word) == partner for word, partner in self.partners.items())


Results = Mapping[str, Measured]  # by the name of a run
