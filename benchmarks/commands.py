"""What each command measures, and in which order."""

import sys
from collections.abc import Sequence
from itertools import product

from benchmarks import time_to_score
from benchmarks.rows import OURS, PEERS, SPEED_ROWS, Row, SpeedRow
from benchmarks.systems import SYSTEMS
from benchmarks.workspace import Workspace


def install(names: Sequence[str] | None, workspace: Workspace) -> None:
    for name in names or SYSTEMS:
        print(name, SYSTEMS[name](workspace.work).install())


def speed(rows: Sequence[SpeedRow], names: Sequence[str] | None, workspace: Workspace) -> None:
    """With `names`, the other systems' saved results are kept. Without, nothing old stays in these rows."""
    if not names:
        for row in rows:
            workspace.forget(row.name)
    # Row by row, so that the two sides of a ratio meet the machine in the same state.
    for row in rows:
        allowed = (OURS, *row.peers, *row.slower_peers)
        chosen = [name for name in names or (*row.peers, OURS) if name in SYSTEMS and name in allowed]
        for turn, name in product(range(row.rounds), chosen):
            _measure(row, name, workspace, keep_best=turn > 0)


def score(
    rows: Sequence[Row], names: Sequence[str] | None, workspace: Workspace, ladder: Sequence[float], again: bool
) -> None:
    systems = [SYSTEMS[name](workspace.work) for name in (*PEERS, OURS) if name in (names or SYSTEMS)]
    for row in rows:
        for system in systems:
            if system.name == OURS:
                time_to_score.climb_ladder(row.name, system, workspace, ladder)
            else:
                time_to_score.measure_peer(row.name, system, workspace, again)


def _measure(row: SpeedRow, name: str, workspace: Workspace, keep_best: bool = False) -> None:
    if row.needs and name not in workspace.load(row.needs):
        _measure(next(needed for needed in SPEED_ROWS if needed.name == row.needs), name, workspace)
    system = SYSTEMS[name](workspace.work)
    version = system.install()
    print(f"{row.name}: measuring {name}", file=sys.stderr)
    results = [*([workspace.load(row.name)[name]] if keep_best else []), row.measure(system, workspace)]
    print(f"{row.name}: {name} {results[-1]['value']:,.6g}", file=sys.stderr)
    best = (min if row.lower_is_better else max)(results, key=lambda result: result["value"])
    workspace.save(row.name, name, best | {"version": version})
