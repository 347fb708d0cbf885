"""How soon seqlens reaches the test score that the best peer reaches in five minutes."""

import sys
import time
from collections.abc import Sequence

from benchmarks.errors import BenchmarkError
from benchmarks.hardware import describe_hardware
from benchmarks.system import System
from benchmarks.workspace import Result, Workspace

PEER_MINUTES = 5.0
LADDER = (0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 2.25, 2.4, 3.0, 4.0, 5.0)
BEAM = 5
CORPORA = {"score-cmudict": "cmudict", "score-multi30k": "multi30k-4k"}


def measure_peer(row: str, peer: System, workspace: Workspace, again: bool) -> None:
    """Keeps a finished result from the same hardware and version, unless asked to measure `again`."""
    version = peer.install()
    saved = workspace.load(row).get(peer.name)
    if again or not saved or (saved["hardware"], saved["version"]) != (describe_hardware(), version):
        result = _train_and_score(row, peer, workspace, PEER_MINUTES)
        workspace.save(row, peer.name, result | {"version": version})


def climb_ladder(row: str, system: System, workspace: Workspace, ladder: Sequence[float]) -> None:
    """Trains afresh for each budget, shortest first, until one reaches the best peer's score."""
    peers = {name: result for name, result in workspace.load(row).items() if name != system.name}
    if not peers:
        raise BenchmarkError(f"No peer has a result for {row} yet. Add one to --systems.")
    version = system.install()
    target = max(map(merit, peers.values()))
    tried = []
    for minutes in sorted(ladder):
        result = _train_and_score(row, system, workspace, minutes)
        tried.append({key: result[key] for key in ("minutes", "value", "score")})
        workspace.save(row, system.name, result | {"version": version, "ladder": tried})
        if merit(result) >= target:
            return


def merit(result: Result) -> float:
    """The score, signed so that more is better."""
    return -result["score"] if result["metric"] == "word_error" else result["score"]


def _train_and_score(row: str, system: System, workspace: Workspace, minutes: float) -> Result:
    print(f"{row}: training {system.name} for {minutes:g} minutes", file=sys.stderr)
    corpus, folder = workspace.corpus(CORPORA[row]), workspace.empty_folder(system.name, row)
    training = system.train_for(minutes, corpus, folder)
    # From launch to exit: imports, reading the data and saving the model all count.
    seconds = time.time() - training.launched
    return {
        "value": seconds,
        "minutes": minutes,
        "metric": corpus.metric,
        "score": corpus.score(system.decode(corpus, folder, BEAM).outputs),
        "parameters": training.parameters,
        "steps": len(training.steps),
        "tokens": sum(step.tokens for step in training.steps),
    }
