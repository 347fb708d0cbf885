"""The suite `tuning`: how much slower the Python API is for leaving the allocator and the collector as they are."""

import json
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import seqlens
from benchmarks.common.files import find, find_multi30k
from benchmarks.common.rows import Figures, Job, Row, Suite
from seqlens.core.runtime import tune_process

_ROUNDS = 3
_BEAM = 5
_UNITS = ("Training, tokens/s", "Decoding, inputs/s")


def _time_once(data: list[Path], out: Path, preset: str, steps: int, inputs: int, tuned: bool) -> tuple[float, float]:
    """Train and then decode in this process, and return the two speeds."""
    if tuned:
        tune_process()
    settings = {"training.validate_every": steps}
    if preset == "transformer":
        settings["model.width"] = 256  # a budget of so few steps would get a tiny one
    model = seqlens.train(data, out=out, preset=preset, settings=settings, steps=steps, report=False, overwrite=True)
    metrics = json.loads((out / "metrics.jsonl").read_text())

    sources = [example.source for example in seqlens.open_data(data)][:inputs]
    start = time.perf_counter()
    model.predict(sources, beam=_BEAM)
    return metrics["tokens_per_second"], len(sources) / (time.perf_counter() - start)


def _measure(job: Job, data_name: str, preset: str, steps: int, inputs: int) -> Figures:
    if data_name == "multi30k":
        data = find_multi30k(job.workspace.data, "train")
    else:
        data = [find(job.workspace.data, data_name)]

    speeds = {"Python": [], "tuned": []}
    for _ in range(_ROUNDS):
        for mode, runs in speeds.items():
            # Tuning cannot be undone, so each run has a new process.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                runs.append(pool.submit(_time_once, data, job.folder, preset, steps, inputs, mode == "tuned").result())

    figures = {}
    for index, unit in enumerate(_UNITS):
        for mode, runs in speeds.items():
            figures[f"{unit}, {mode}"] = statistics.median(run[index] for run in runs)
    return figures


ROWS = [
    Row("auto", partial(_measure, data_name="g2p2021/fre.train.tsv", preset="auto", steps=200, inputs=8000)),
    Row("transformer", partial(_measure, data_name="multi30k", preset="transformer", steps=30, inputs=500)),
]
SUITE = Suite(lambda options: ROWS)
