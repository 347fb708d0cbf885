"""Measures a table whose rows each train a model, keeping finished rows."""

import argparse
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import seqlens
from benchmarks.datasets import Splits, load
from benchmarks.errors import BenchmarkError
from benchmarks.table import print_table
from benchmarks.workspace import Workspace, usual_data_folder
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.workflows.config import flatten, settings_layer
from seqlens.workflows.model import Model

Figures = dict[str, float]
Settings = dict[str, Any]
_TRIAL_VALIDATION = 50  # examples, where one validation at the end has nothing to choose


@dataclass(frozen=True)
class Job:
    """One row's run."""

    args: argparse.Namespace
    folder: Path

    def load(self, name: str) -> Splits:
        return load(name, self.args.data, self.args.work)

    def scored(self, splits: Splits) -> list[Example]:
        return getattr(splits, self.args.split)

    def train(self, splits: Splits, preset: str, settings: Settings, budget: Settings, **more: Any) -> Model:
        """A run of a fixed number of steps keeps its last weights, and is validated only then."""
        budget = {"steps": self.args.steps} if self.args.steps else budget
        once = {"validate_every": budget["steps"]} if "steps" in budget else {}
        changes = dict(flatten(settings_layer(self.args.set)))
        return seqlens.train(
            splits.train,
            valid=splits.dev[:_TRIAL_VALIDATION] if once else splits.dev,
            preset=preset,
            settings=settings | changes | {f"training.{key}": value for key, value in (budget | once).items()},
            **{"out": self.folder, "overwrite": True, "report": False} | more,
        )


Measure = Callable[[Model, list[Example], Splits], Figures]


@dataclass(frozen=True)
class Row:
    name: str
    run: Callable[[Job], Figures]
    least: Figures = field(default_factory=dict)
    most: Figures = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    against_first: Callable[[Figures, Figures], Figures] | None = None  # from a row's figures and the first row's


def trained(data: str, preset: str, settings: Settings, budget: Settings, measure: Measure) -> Callable[[Job], Figures]:
    def run(job: Job) -> Figures:
        splits = job.load(data)
        return measure(job.train(splits, preset, settings, budget), job.scored(splits), splits)

    return run


def model_settings(**settings: Any) -> Settings:
    return {f"model.{key.replace('__', '.')}": value for key, value in settings.items()}


def report(table: Table, figures: dict[str, Figures]) -> bool:
    """Prints the table, and returns whether every row that was measured holds its floors."""
    if table.against_first and (first := figures.get(table.rows[0].name)):
        figures = {name: each | table.against_first(each, first) for name, each in figures.items()}
    columns, lines, held = list(dict.fromkeys(key for each in figures.values() for key in each)), [], True
    for row in table.rows:
        found, verdicts = figures.get(row.name, {}), []
        for sign, floors in ((1, row.least), (-1, row.most)):
            for key, floor in floors.items():
                missed = key in found and sign * found[key] < sign * floor
                verdicts.append(f"{key} {'≥' if sign > 0 else '≤'} {floor:g}" + " MISSED" * missed)
                held &= not missed
        cells = [f"{found[key]:.{2 if key == 'Ratio' else 1}f}" if key in found else "–" for key in columns]
        lines.append([row.name, *cells, ", ".join(verdicts)])
    print_table(["Row", *columns, "Floors"], lines)
    return held


def main(command: str, description: str, tables: Mapping[str, Table]) -> int:
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{command}", description=description)
    parser.add_argument("table", choices=list(tables))
    parser.add_argument("--rows", nargs="*", help="measure only these; with none, only print what is saved")
    parser.add_argument("--steps", type=int, help="a short trial in place of the table's budget")
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="what is scored (%(default)s)")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every row")
    parser.add_argument("--again", action="store_true", help="measure finished rows again")
    parser.add_argument("--data", type=Path, default=usual_data_folder(), help="($SEQLENS_DATA, or seqlens's cache)")
    parser.add_argument("--work", type=Path, default="runs/bench", help="for models and results (%(default)s)")
    args = parser.parse_args()
    table, workspace = tables[args.table], Workspace(args.work, args.data)
    if unknown := set(args.rows or ()) - {row.name for row in table.rows}:
        parser.error(f"{args.table} has no row {min(unknown)}. It has: {', '.join(row.name for row in table.rows)}.")
    # A trial is kept apart from the table proper.
    name = quote("-".join([command, args.table, args.split, str(args.steps or "full"), *args.set]), safe="=")
    try:
        for row in (row for row in table.rows if args.rows is None or row.name in args.rows):
            if args.again or row.name not in workspace.load(name):
                workspace.save(name, row.name, {"figures": row.run(Job(args, workspace.folder(name, row.name)))})
    except (BenchmarkError, SeqlensError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if report(table, {row: saved["figures"] for row, saved in workspace.load(name).items()}) else 1
