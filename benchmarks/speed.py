"""The speed measurements. Each takes one system and returns its result."""

import sys
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median

from benchmarks.corpora import Corpus
from benchmarks.errors import BenchmarkError
from benchmarks.flops import flops_per_target_token, matrix_product_flops
from benchmarks.processes import run
from benchmarks.system import Step, System
from benchmarks.systems.seqlens import Seqlens
from benchmarks.workloads import LSTM, TRANSFORMER, Workload
from benchmarks.workspace import Result, Workspace


def training(workload: Workload, system: System, workspace: Workspace) -> Result:
    """Real target tokens a second, and the loss per token along the way."""
    folder = workspace.empty_folder(system.name, workload.name)
    record = system.train(workload, workspace.corpus(workload.corpus), folder)
    steps = record.steps
    if len(steps) != workload.steps:
        raise BenchmarkError(f"{system.name} took {len(steps)} steps where {workload.steps} were asked for.")
    timed = steps[workload.untimed_steps :]
    seconds = timed[-1].time - steps[workload.untimed_steps - 1].time
    marks = range(0, workload.steps + 1, workload.loss_every)
    return {
        "value": sum(step.tokens for step in timed) / seconds,
        "seconds": seconds,
        "parameters": record.parameters,
        "tokens_per_step": fmean(step.tokens for step in steps),
        "loss": {end: _loss_per_token(steps[start:end]) for start, end in pairwise(marks)},
        "matrix_product_flops": matrix_product_flops(),
    }


def useful_flops(system: System, workspace: Workspace) -> Result:
    """The Transformer's useful FLOP/s, in percent of the matrix product timed straight after its training."""
    trained = workspace.load("train-transformer")[system.name]
    flops = trained["value"] * flops_per_target_token(TRANSFORMER, workspace.corpus(TRANSFORMER.corpus))
    peak = trained["matrix_product_flops"]
    return {"value": 100 * flops / peak, "flops": flops, "matrix_product_flops": peak}


def decoding(beam: int, system: System, workspace: Workspace) -> Result:
    """Test words a second, with the system's own model from the LSTM's training row."""
    return _decoded(system, workspace.corpus(LSTM.corpus), workspace.folder(system.name, LSTM.name), beam)


def transformer_decoding(beam: int, system: System, workspace: Workspace) -> Result:
    """Test sentences a second, with one Transformer for all systems. It is trained once and kept."""
    corpus, folder = workspace.corpus("multi30k-4k"), workspace.folder(Seqlens.name, "trained-transformer")
    if not (folder / "train.json").exists():
        Seqlens(workspace.work).train_transformer(corpus, workspace.empty_folder(Seqlens.name, folder.name))
    return _decoded(system, corpus, folder, beam)


def _decoded(system: System, corpus: Corpus, folder: Path, beam: int) -> Result:
    """Time depends on the outputs' length, so that and their quality are kept too."""
    record = system.decode(corpus, folder, beam)
    return {
        "value": len(record.outputs) / record.seconds,
        "seconds": record.seconds,
        "output_length": fmean(len(output.split()) for output in record.outputs),
        "metric": corpus.metric,
        "score": corpus.score(record.outputs),
    }


def first_step(system: System, workspace: Workspace) -> Result:
    """Seconds from launch to the end of the first step: the better of two, as the first may meet a cold disk cache."""
    times = []
    for _ in range(2):
        folder = workspace.empty_folder(system.name, "first-step")
        record = system.train(replace(LSTM, steps=1), workspace.corpus(LSTM.corpus), folder)
        times.append(record.steps[0].time - record.launched)
    return {"value": min(times), "times": times}


def help_page(system: System, workspace: Workspace) -> Result:
    """Seconds for `--help` of a command in this environment, the median of five."""
    log = workspace.empty_folder(system.name, "help") / "help.log"
    times = []
    for _ in range(5):
        start = time.perf_counter()
        run([Path(sys.executable).with_name(system.name), "--help"], log)
        times.append(time.perf_counter() - start)
    return {"value": median(times), "times": times}


def _loss_per_token(steps: list[Step]) -> float:
    return sum(step.loss for step in steps) / sum(step.tokens for step in steps)
