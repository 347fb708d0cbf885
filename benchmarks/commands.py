"""What each command measures, and in which order."""

import sys
from collections.abc import Sequence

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
        for name in names or (*row.peers, OURS):
            if name in SYSTEMS and name in (OURS, *row.peers, *row.slower_peers):
                _measure(row, name, workspace)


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


def _measure(row: SpeedRow, name: str, workspace: Workspace) -> None:
    if row.needs and name not in workspace.load(row.needs):
        _measure(next(needed for needed in SPEED_ROWS if needed.name == row.needs), name, workspace)
    system = SYSTEMS[name](workspace.work)
    version = system.install()
    print(f"{row.name}: measuring {name}", file=sys.stderr)
    workspace.save(row.name, name, row.measure(system, workspace) | {"version": version})
