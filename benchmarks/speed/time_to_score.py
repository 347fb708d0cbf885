"""The suite `score`: how soon seqlens reaches the test score that the best peer reaches in five minutes."""

import sys
import time
from argparse import ArgumentParser
from functools import partial

from benchmarks.common.rows import Figures, Job, Row, Suite, at_least
from benchmarks.common.workspace import Workspace
from benchmarks.speed.corpora import Corpus, prepare_corpus
from benchmarks.speed.side_by_side import (
    OURS,
    add_systems_option,
    label_by_system,
    load_measurements,
    peers_of,
    save_measurement,
    start_afresh,
)
from benchmarks.speed.systems import PEERS, SYSTEMS

_PEER_MINUTES = 5.0
_LADDER = [0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 2.25, 2.4, 3.0, 4.0, 5.0]  # seqlens's budgets, in minutes
_BEAM = 5
_FASTEST_PEER = "eole"  # a row fails without it


def _time_to_score(job: Job, row: str, corpus_name: str) -> Figures:
    """Train each peer for five minutes, and then seqlens with longer and longer budgets until it scores as well.

    `Ratio` is how many times sooner seqlens got there, and 0 if it never did.
    """
    workspace = job.workspace
    corpus = prepare_corpus(corpus_name, workspace)
    systems = job.options.systems or SYSTEMS
    start_afresh(job, row)
    for name in PEERS:
        if name in systems:
            _train_and_score(name, _PEER_MINUTES, row, corpus, workspace)
    best_peer = max(peers_of(load_measurements(workspace, row, [_FASTEST_PEER])), key=_merit)

    if OURS in systems:
        for minutes in sorted(job.options.ladder):
            figures = _train_and_score(OURS, minutes, row, corpus, workspace)
            if _merit(figures) >= _merit(best_peer):
                break

    measurements = load_measurements(workspace, row, [OURS])
    ours = measurements[OURS]
    ratio = 0.0
    if _merit(ours) >= _merit(best_peer):
        ratio = best_peer["seconds"] / ours["seconds"]
    return {"Ratio": ratio, **label_by_system(measurements)}


def _merit(figures: Figures) -> float:
    """Return the test score, signed so that more is better."""
    if "BLEU" in figures:
        return figures["BLEU"]
    return -figures["word error"]


def _train_and_score(name: str, minutes: float, row: str, corpus: Corpus, workspace: Workspace) -> Figures:
    """Train the system `name` afresh, score it on the test set, and save the figures as its measurement."""
    system = SYSTEMS[name](workspace.work)
    version = system.install()
    folder = workspace.empty_folder(f"{name}/{row}")
    training = system.train_for(minutes, corpus, folder)
    # From launch to exit: imports, reading the data and saving the model all count.
    seconds = time.time() - training.launched
    score = corpus.score(system.decode(corpus, folder, _BEAM).outputs)
    print(f"{row}: {name} has {score:.1f} {corpus.metric} after {minutes:g} minutes", file=sys.stderr)
    figures = {
        "seconds": seconds,
        corpus.metric: score,
        "budget, minutes": minutes,
        "parameters": training.parameters,
        "steps": len(training.steps),
        "tokens": sum(step.tokens for step in training.steps),
    }
    save_measurement(workspace, row, name, version, figures)
    return figures


def _add_options(parser: ArgumentParser) -> None:
    add_systems_option(parser)
    parser.add_argument("--ladder", nargs="+", type=float, default=_LADDER, metavar="MINUTES", help="seqlens's budgets")


def _row(name: str, corpus_name: str) -> Row:
    measure = partial(_time_to_score, row=f"score-{name}", corpus_name=corpus_name)
    return Row(name, measure, [at_least("Ratio", 2, aim=4)])


ROWS = [_row("cmudict", "cmudict"), _row("multi30k", "multi30k-4k")]
SUITE = Suite(lambda options: ROWS, _add_options)
