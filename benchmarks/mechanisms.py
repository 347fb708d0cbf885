"""Measures a table of docs/models.md, keeping finished rows. Exits with 1 if a floor is missed, and 2 on an error."""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from urllib.parse import quote

import seqlens
from benchmarks.errors import BenchmarkError
from benchmarks.mechanisms_data import Figures, load
from benchmarks.mechanisms_tables import LOWER_IS_BETTER, TABLES, Row, Table
from benchmarks.mechanisms_vocabulary import measure_step
from benchmarks.table import print_table
from benchmarks.workspace import Workspace
from seqlens.core.errors import SeqlensError
from seqlens.workflows.config import flatten, settings_layer

_TRIAL_VALIDATION = 50  # pairs, where one validation at the end has nothing to choose
_LARGE = {"Speed-up": 10, "Peak GB": 8}
VOCABULARY_ROWS = [Row("softmax", "lstm"), *(Row(kind, "lstm", {}, _LARGE) for kind in ("sampled", "hierarchical"))]


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mechanisms", description=__doc__)
    parser.add_argument("table", choices=[*TABLES, "vocabulary"])
    parser.add_argument("--rows", nargs="*", help="measure only these; with none, only print what is saved")
    parser.add_argument("--steps", type=int, help="a short trial in place of the table's budget, validated once")
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="what is scored (%(default)s)")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every row")
    parser.add_argument("--again", action="store_true", help="measure finished rows again")
    parser.add_argument("--data", type=Path, default=os.environ.get("SEQLENS_DATA") or None, help="($SEQLENS_DATA)")
    parser.add_argument("--work", type=Path, default="runs/bench", help="for models and results (%(default)s)")
    return parser


def train_and_score(table: Table, row: Row, args: argparse.Namespace, folder: Path) -> Figures:
    splits = load(row.data or table.data, args.data)
    budget = {"steps": args.steps, "validate_every": args.steps} if args.steps else table.budget
    changes = dict(flatten(settings_layer(args.set)))
    model = seqlens.train(
        splits.train,
        valid=splits.dev[:_TRIAL_VALIDATION] if args.steps or table.relative else splits.dev,
        out=folder,
        preset=row.preset,
        settings=row.settings | changes | {f"training.{key}": value for key, value in budget.items()},
        overwrite=True,
        report=False,
    )
    return table.measure(model, getattr(splits, args.split), splits.train)


def measure(row: Row, args: argparse.Namespace, folder: Path) -> Figures:
    if args.table in TABLES:
        return train_and_score(TABLES[args.table], row, args, folder)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(
            measure_step, row.name, args.data, args.steps or (3 if row.name == "softmax" else 100)
        ).result()


def report(rows: list[Row], figures: dict[str, Figures], table: Table | None) -> bool:
    """Prints the table, and returns whether every row that was measured holds its floors."""
    if first := figures.get(rows[0].name):
        for each in figures.values():
            if table is None:
                each["Speed-up"] = first["Step, ms"] / each["Step, ms"]
            elif table.relative:
                each["Ratio"] = each[table.relative] / first[table.relative]
    columns, lines, held = list(dict.fromkeys(key for each in figures.values() for key in each)), [], True
    for row in rows:
        found, verdicts = figures.get(row.name, {}), []
        for key, floor in row.floors.items():
            missed = key in found and (found[key] > floor if key in LOWER_IS_BETTER else found[key] < floor)
            verdicts.append(f"{key} {floor:g}" + " MISSED" * missed)
            held &= not missed
        cells = [f"{found[key]:.{2 if key == 'Ratio' else 1}f}" if key in found else "–" for key in columns]
        lines.append([row.name, *cells, ", ".join(verdicts)])
    print_table(["Row", *columns, "Floors"], lines)
    return held


def main(arguments: list[str] | None = None) -> int:
    parser = build_parser()
    args = parser.parse_args(arguments)
    table, workspace = TABLES.get(args.table), Workspace(args.work, args.data)
    rows = table.rows if table else VOCABULARY_ROWS
    if unknown := set(args.rows or ()) - {row.name for row in rows}:
        parser.error(f"{args.table} has no row {min(unknown)}. It has: {', '.join(row.name for row in rows)}.")
    # A trial is kept apart from the table proper.
    name = quote("-".join(["mechanisms", args.table, args.split, str(args.steps or "full"), *args.set]), safe="=")
    try:
        for row in (row for row in rows if args.rows is None or row.name in args.rows):
            if args.again or row.name not in workspace.load(name):
                workspace.save(name, row.name, {"figures": measure(row, args, workspace.folder(name, row.name))})
    except (BenchmarkError, SeqlensError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if report(rows, {row: saved["figures"] for row, saved in workspace.load(name).items()}, table) else 1


if __name__ == "__main__":
    sys.exit(main())
