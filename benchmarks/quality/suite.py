"""The suite `quality`: what default options reach on the demo and on sentences. The test data chooses nothing."""

import json
import re

from benchmarks.common.errors import BenchmarkError
from benchmarks.common.files import find_multi30k, read_lines
from benchmarks.common.processes import SEQLENS, run_on_cpu
from benchmarks.common.rows import Figures, Job, Row, Suite, at_least, at_most

_DEMO_WORD_ERROR = re.compile(r"Word error on [\d,]+ test words: (\S+)%")


def _translate_multi30k(job: Job) -> Figures:
    """Run `seqlens train` for ten minutes, and then `seqlens evaluate` on the test data."""
    train, valid, test = (find_multi30k(job.workspace.data, split) for split in ("train", "valid", "test"))
    model = job.folder / "model"
    flags = ["--valid", *valid, "--out", model, "--minutes", "10"]
    training = run_on_cpu([*SEQLENS, "train", *train, *flags], job.folder / "train.log")

    test_log = job.folder / "test.log"
    run_on_cpu([*SEQLENS, "evaluate", model, *test, "--json"], test_log)
    return {"BLEU": json.loads(read_lines(test_log)[-1])["bleu"], "Command, s": training.seconds}


def _run_demo(job: Job) -> Figures:
    """Run `seqlens demo`, which trains on CMUdict for two minutes and prints its word error on the test words."""
    log = job.folder / "demo.log"
    cost = run_on_cpu([*SEQLENS, "demo", "--out", job.folder / "model"], log)
    match = _DEMO_WORD_ERROR.search(log.read_text(encoding="utf-8"))
    if match is None:
        raise BenchmarkError(f"The demo printed no word error. See {log}.")
    return {"Word error": float(match[1]), "Command, s": cost.seconds}


ROWS = [
    Row("cmudict", _run_demo, [at_most("Word error", 36, aim=30)]),
    Row("multi30k", _translate_multi30k, [at_least("BLEU", 59, aim=61)]),
]
SUITE = Suite(lambda options: ROWS)
