"""Measures seqlens and its peers side by side. Exits with 1 if a ratio is below its floor, and 2 on an error."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import commands
from benchmarks.errors import BenchmarkError
from benchmarks.quality import TASKS, Task, measure_quality
from benchmarks.rows import SCORE_ROWS, SPEED_ROWS, Row
from benchmarks.scale import MILLIONS, measure_scale
from benchmarks.systems import SYSTEMS
from benchmarks.table import report
from benchmarks.time_to_score import LADDER
from benchmarks.workspace import Workspace, usual_data_folder


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    subparsers = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str, rows: Sequence[Row | Task], systems: str = "") -> argparse.ArgumentParser:
        command = subparsers.add_parser(name, help=summary, description=summary)
        command.set_defaults(all_rows=rows, rows=None)
        command.add_argument(
            "--data", type=Path, default=usual_data_folder(), help="folder of data sets ($SEQLENS_DATA)"
        )
        command.add_argument("--work", type=Path, default="runs/bench", help="for peers and results (%(default)s)")
        if rows:
            command.add_argument("--rows", nargs="+", choices=[row.name for row in rows], help="only these rows")
        if systems:
            command.add_argument("--systems", nargs="+", choices=list(SYSTEMS), help=systems)
        return command

    add_command("install", "Install the peers now, rather than on first use.", [], "only these")
    add_command(
        "speed",
        "Measure training, decoding and start-up afresh.",
        SPEED_ROWS,
        "measure these, slower peers included, and keep the others' saved results",
    )
    score = add_command("score", "Measure time to score. Finished peer results are kept.", SCORE_ROWS, "only these")
    score.add_argument("--ladder", nargs="+", type=float, default=LADDER, metavar="MINUTES", help="seqlens's budgets")
    score.add_argument("--again", action="store_true", help="train the peers again")
    scale = add_command("scale", "Measure time and memory on large generated corpora.", [])
    scale.add_argument("--millions", nargs="+", type=float, default=MILLIONS, help="their sizes, in pairs")
    add_command("quality", "Train with default options on real data, and score on test data.", TASKS)
    add_command("table", "Print the saved results.", [*SPEED_ROWS, *SCORE_ROWS])
    return parser


def main() -> int:
    args = build_parser().parse_args()
    # Absolute, since each system runs in a folder of its own.
    workspace = Workspace(args.work.resolve(), args.data and args.data.resolve())
    rows = [row for row in args.all_rows if not args.rows or row.name in args.rows]
    try:
        if args.command == "install":
            commands.install(args.systems, workspace)
            return 0
        if args.command == "scale":
            return 0 if measure_scale(args.millions, workspace) else 1
        if args.command == "quality":
            return 0 if measure_quality(rows, workspace) else 1
        if args.command == "speed":
            commands.speed(rows, args.systems, workspace)
        elif args.command == "score":
            commands.score(rows, args.systems, workspace, args.ladder, args.again)
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if report(rows, workspace) else 1


if __name__ == "__main__":
    sys.exit(main())
