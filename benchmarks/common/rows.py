"""The one kind of row that every suite is made of, and how its figures are judged."""

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common.hardware import describe_hardware
from benchmarks.common.workspace import Workspace

Figures = dict[str, float]  # by the names that the table prints


def is_finite(value: object) -> bool:
    """Return whether `value` is a real figure: not None, NaN or infinite."""
    return isinstance(value, int | float) and math.isfinite(value)


@dataclass(frozen=True)
class Target:
    """What one figure of a row must reach (the floor), and what we hope that it reaches (the aim)."""

    figure: str
    floor: float
    aim: float | None
    lower_is_better: bool

    def meets_floor(self, value: float | None) -> bool:
        return self._reaches(value, self.floor)

    def meets_aim(self, value: float | None) -> bool:
        return self.aim is not None and self._reaches(value, self.aim)

    def _reaches(self, value: float | None, bound: float) -> bool:
        if not is_finite(value):
            return False
        if self.lower_is_better:
            return value <= bound
        return value >= bound


def at_least(figure: str, floor: float, aim: float | None = None) -> Target:
    """Return the target of a figure for which more is better."""
    return Target(figure, floor, aim, lower_is_better=False)


def at_most(figure: str, floor: float, aim: float | None = None) -> Target:
    """Return the target of a figure for which less is better."""
    return Target(figure, floor, aim, lower_is_better=True)


@dataclass(frozen=True)
class Job:
    """What a row is given to measure with."""

    options: Namespace  # the parsed command line
    workspace: Workspace
    folder: Path  # for this row's models and logs; empty at the start


@dataclass(frozen=True)
class Baseline:
    """Another row of the suite, which a row is compared with."""

    row: str
    compare: Callable[[Figures, Figures], Figures]  # makes further figures from the row's and the baseline's


@dataclass(frozen=True)
class Row:
    """One measurement, with the targets that its figures must meet.

    Attributes:
        name: Unique in its suite. Rows named `group/a` and `group/b` can be chosen together as `group`.
        measure: Runs the measurement and returns its figures. It raises if it cannot.
        targets: The floors and aims. A figure that has none is only reported.
        baseline: A row that is measured whenever this one is, for figures such as a speed-up.
    """

    name: str
    measure: Callable[[Job], Figures]
    targets: Sequence[Target] = ()
    baseline: Baseline | None = None


@dataclass(frozen=True)
class Result:
    """The figures of a row, or the reason why it has none."""

    row: Row
    figures: Figures
    error: str = ""
    machine: str = ""  # what it was measured on

    @property
    def passed(self) -> bool:
        """Whether the row was measured, all its figures are finite, and each floor is met."""
        if self.error or not self.figures:
            return False
        if not all(is_finite(value) for value in self.figures.values()):
            return False
        return all(target.meets_floor(self.figures.get(target.figure)) for target in self.row.targets)


@dataclass(frozen=True)
class Suite:
    """The rows that `python -m benchmarks SUITE` measures.

    Attributes:
        rows: Returns the rows, in the order in which they run, for the parsed command line.
        add_options: Adds the suite's own options to the parser.
        describe_machine: Returns the line that says what a row was measured on.
        finish: Is given the saved results of all the suite's rows once the table is printed, to draw a plot.
    """

    rows: Callable[[Namespace], Sequence[Row]]
    add_options: Callable[[ArgumentParser], None] = lambda parser: None
    describe_machine: Callable[[], str] = describe_hardware
    finish: Callable[[Sequence[Result], Workspace], None] = lambda results, workspace: None
