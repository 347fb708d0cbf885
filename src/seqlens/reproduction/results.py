"""The paper's models, and what is measured on each.

The paper has three architectures: the vanilla encoder-decoder (VED), the encoder-decoder with attention (AED), and
attention only (AO), which has no recurrence.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from seqlens.analysis.decomposition.shares import Shares
from seqlens.analysis.dynamics.results import Dynamics, Result

TaskName = Literal["one-to-one", "escan", "translation"]
Architecture = Literal["ved", "aed", "ao"]
CellName = Literal["gru", "ugrnn", "lstm", "tanh"]

ARCHITECTURES: tuple[Architecture, ...] = ("ved", "aed", "ao")
ATTENTION_ARCHITECTURES: tuple[Architecture, ...] = ("aed", "ao")
GATED_CELLS: tuple[CellName, ...] = ("gru", "ugrnn", "lstm")
TASK_NAMES: dict[TaskName, str] = {"one-to-one": "one-to-one", "escan": "eSCAN", "translation": "translation"}
PAPER_STEPS: dict[TaskName, int] = {"one-to-one": 6000, "escan": 10_000, "translation": 30_000}
SEEDS = (1, 2, 3)  # the basic models are trained with each of these, and all others with the first


@dataclass(frozen=True)
class Run:
    """One of the paper's models: an architecture with a cell, trained on a task from a seed."""

    task: TaskName
    architecture: Architecture
    cell: CellName = "gru"
    learned: bool = False  # the attention has learned query, key and value maps
    seed: int = 1

    @property
    def is_basic(self) -> bool:
        """Whether this is a one-to-one model with GRUs and plain attention, the kind that has several seeds."""
        return self.task == "one-to-one" and self.cell == "gru" and not self.learned

    @property
    def trained_cell(self) -> CellName:
        """The cell that is really trained. Without recurrence a GRU and a UGRNN are one function, so AO trains one."""
        if self.architecture == "ao" and self.cell == "ugrnn":
            return "gru"
        return self.cell

    @property
    def name(self) -> str:
        """The name of the model's folder, such as "escan-ao-gru-1"."""
        name = f"{self.task}-{self.architecture}-{self.trained_cell}"
        if self.learned:
            name += "-learned"
        return f"{name}-{self.seed}"

    @property
    def description(self) -> str:
        """The model in words, such as "AED with GRU"."""
        architecture = self.architecture.upper()
        description = f"{architecture} with {self.cell.upper()}"
        if self.cell == "tanh":
            description = f"non-gated {architecture}"
        if self.learned:
            description += " and learned attention"
        return description

    @property
    def title(self) -> str:
        """The model and its task in words, such as "AED with GRU, eSCAN"."""
        return f"{self.description}, {TASK_NAMES[self.task]}"


class Measurements(Result):
    """The content of a model's measures.json, taken on fresh pairs decoded greedily. Accuracies are in percent."""

    steps: int
    kept_step: int  # the step whose weights were saved
    seconds: float
    word_accuracy: float
    padded_accuracy: float  # the paper's form, which counts the end token and the padding
    phrase_accuracy: float
    bleu: float | None
    paper_shares: Shares | None
    shares: Shares | None
    dynamics: Dynamics
    partners: dict[str, str]  # for the commonest source words, the target word that the task or the corpus gives

    def agreement(self, by_angle: bool) -> float:
        """Return the percentage of `partners` that the model's implied dictionary translates in the same way.

        A word's implied translation is the output whose logit it raises most, or with `by_angle` the output whose
        readout is at the least angle to it.
        """
        if by_angle:
            implied = {entry.word: entry.nearest for entry in self.dynamics.dictionary}
        else:
            implied = {entry.word: entry.translation for entry in self.dynamics.dictionary}
        agreeing = sum(implied.get(word) == partner for word, partner in self.partners.items())
        return 100 * agreeing / max(len(self.partners), 1)


Results = Mapping[str, Measurements]  # by the name of a run
