"""The measurements of the suite `speed`. Each public function measures one system and returns its figures."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean, median

from benchmarks.common.errors import BenchmarkError
from benchmarks.common.hardware import number_types
from benchmarks.common.rows import Figures
from benchmarks.common.workspace import Workspace
from benchmarks.speed.corpora import Corpus, prepare_corpus
from benchmarks.speed.flops import fastest_product_flops, flops_per_target_token
from benchmarks.speed.side_by_side import load_measurements
from benchmarks.speed.systems.base import System
from benchmarks.speed.systems.first_release import FirstRelease
from benchmarks.speed.systems.seqlens import Seqlens
from benchmarks.speed.workloads import DEFAULT, LSTM, TRANSFORMER, Workload

_LAUNCHES = 2  # the first may meet a cold disk cache


def training(system: System, workspace: Workspace, workload: Workload) -> Figures:
    """Measure real target tokens a second, and the loss per token along the way."""
    folder = workspace.empty_folder(f"{system.name}/{workload.name}")
    record = system.train(workload, prepare_corpus(workload.corpus, workspace), folder)
    steps = record.steps
    if len(steps) != workload.steps:
        raise BenchmarkError(f"{system.name} took {len(steps)} steps where {workload.steps} were asked for.")
    timed = steps[workload.untimed_steps :]
    seconds = timed[-1].time - steps[workload.untimed_steps - 1].time
    figures = {
        "tokens/s": sum(step.tokens for step in timed) / seconds,
        "parameters": record.parameters,
        "tokens a step": fmean(step.tokens for step in steps),
    }
    for start in range(0, workload.steps, workload.loss_every):
        span = steps[start : start + workload.loss_every]
        loss_per_token = sum(step.loss for step in span) / sum(step.tokens for step in span)
        figures[f"loss, steps {start + 1}–{start + len(span)}"] = loss_per_token
    return figures


def useful_flops(system: System, workspace: Workspace) -> Figures:
    """Work out the Transformer's useful FLOP/s, in percent of the fastest product in the fastest number type."""
    trained = load_measurements(workspace, "train-transformer")[system.name]
    corpus = prepare_corpus(TRANSFORMER.corpus, workspace)
    gigaflops = trained["tokens/s"] * flops_per_target_token(TRANSFORMER, corpus) / 1e9
    limit = _limit_in_gigaflops()
    return {"% of the limit": 100 * gigaflops / limit, "GFLOP/s": gigaflops, "limit, GFLOP/s": limit}


@cache
def _limit_in_gigaflops() -> float:
    return fastest_product_flops(number_types()[0]) / 1e9


def lstm_decoding(system: System, workspace: Workspace, beam: int) -> Figures:
    """Measure test words a second, with the system's own model from the row `train-lstm`."""
    folder = workspace.folder(f"{system.name}/{LSTM.name}")
    return _decode(system, prepare_corpus(LSTM.corpus, workspace), folder, beam, unit="words")


def one_word(system: Seqlens, workspace: Workspace) -> Figures:
    """Measure the median time for one test word, with the first release's model from the row `train-default`."""
    folder = workspace.folder(f"{FirstRelease.name}/{DEFAULT.name}")
    source = prepare_corpus(DEFAULT.corpus, workspace).text("test", "src")
    return {"milliseconds": 1000 * median(system.time_single_inputs(folder / "model", source, folder))}


def transformer_decoding(system: System, workspace: Workspace, beam: int) -> Figures:
    """Measure test sentences a second, with one Transformer for all systems. It is trained once and kept."""
    corpus = prepare_corpus("multi30k-4k", workspace)
    key = f"{Seqlens.name}/trained-transformer"
    if not (workspace.folder(key) / "train.json").exists():
        Seqlens(workspace.work).train_transformer(corpus, workspace.empty_folder(key))
    return _decode(system, corpus, workspace.folder(key), beam, unit="sentences")


def _decode(system: System, corpus: Corpus, folder: Path, beam: int, unit: str) -> Figures:
    """Time decoding. Since that depends on the outputs' length, their length and their score are figures too."""
    record = system.decode(corpus, folder, beam)
    return {
        f"{unit}/s": len(record.outputs) / record.seconds,
        "output length": fmean(len(output.split()) for output in record.outputs),
        corpus.metric: corpus.score(record.outputs),
    }


def first_step(system: System, workspace: Workspace) -> Figures:
    """Measure the seconds from launch to the end of the first step on CMUdict, as the better of two launches."""
    corpus = prepare_corpus(LSTM.corpus, workspace)
    times = []
    for _ in range(_LAUNCHES):
        folder = workspace.empty_folder(f"{system.name}/first-step")
        record = system.train(replace(LSTM, steps=1), corpus, folder)
        times.append(record.steps[0].time - record.launched)
    return {"seconds": min(times)}
