"""Choosing rows, measuring them, and reading their saved results back."""

import hashlib
import sys
import traceback
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from benchmarks.common.errors import BenchmarkError
from benchmarks.common.rows import Job, Result, Row, Suite
from benchmarks.common.workspace import Workspace
from seqlens import SeqlensError


def select_rows(rows: Sequence[Row], patterns: Sequence[str]) -> list[Row]:
    """Return the rows that `patterns` name, and their baselines, in the suite's order. No pattern means all rows."""
    if not patterns:
        return list(rows)
    names = set()
    for pattern in patterns:
        matching = [row for row in rows if fnmatchcase(row.name, pattern) or row.name.startswith(f"{pattern}/")]
        if not matching:
            raise BenchmarkError(f"There is no row {pattern}. --list shows the rows.")
        names.update(row.name for row in matching)
        names.update(row.baseline.row for row in matching if row.baseline)
    return [row for row in rows if row.name in names]


def describe_trial(suite: Suite, options: Namespace) -> str:
    """Return a suffix for the folders of a run that changes the suite's own options, and "" for any other run.

    It keeps a trial, such as one of ten steps, from ever being taken for the measurement proper.
    """
    parser = ArgumentParser()
    suite.add_options(parser)
    defaults = vars(parser.parse_args([]))
    chosen = {name: getattr(options, name) for name in defaults}
    if chosen == defaults:
        return ""
    digest = hashlib.sha256(repr(chosen).encode()).hexdigest()
    return f"-trial-{digest[:8]}"


def run_rows(suite: Suite, rows: Sequence[Row], options: Namespace, workspace: Workspace, run_name: str) -> None:
    """Measure the rows in turn, and save the figures or the error of each under `run_name`."""
    if not options.resume:
        # All at once, so that resuming this run cannot take an older result for one of its own.
        for row in rows:
            workspace.forget(f"{run_name}/{row.name}")
    for row in rows:
        key = f"{run_name}/{row.name}"
        if "figures" in workspace.load(key):
            continue
        print(f"Measuring {row.name}", file=sys.stderr)
        job = Job(options, workspace, workspace.empty_folder(key))
        try:
            record = {"figures": _measure(row, job), "machine": suite.describe_machine()}
        except (BenchmarkError, SeqlensError) as error:
            print(f"error: {error}", file=sys.stderr)
            record = {"error": str(error)}
        except (Exception, SystemExit) as error:  # one broken row must not cost the hours of the others
            traceback.print_exc()
            record = {"error": f"{type(error).__name__}: {error}"}
        workspace.save(key, record)


def _measure(row: Row, job: Job) -> dict[str, float | None]:
    """Return the row's figures as plain floats, which JSON can hold."""
    figures = {}
    for name, value in row.measure(job).items():
        if value is not None:
            value = float(value)
        figures[name] = value
    return figures


def read_results(rows: Sequence[Row], workspace: Workspace, run_name: str) -> list[Result]:
    """Return a result for every row. A row that was never measured has an error."""
    results = {}
    for row in rows:
        record = workspace.load(f"{run_name}/{row.name}")
        if "figures" in record:
            results[row.name] = Result(row, record["figures"], machine=record["machine"])
        else:
            results[row.name] = Result(row, {}, error=record.get("error") or "It has not been measured.")
    return [_compare_with_baseline(result, results) for result in results.values()]


def _compare_with_baseline(result: Result, results: dict[str, Result]) -> Result:
    baseline = result.row.baseline
    if baseline is None or result.error:
        return result
    try:
        comparison = baseline.compare(result.figures, results[baseline.row].figures)
    except (KeyError, TypeError, ZeroDivisionError):
        return replace(result, error=f"It cannot be compared with {baseline.row}, for want of a usable figure.")
    return replace(result, figures=result.figures | comparison)
