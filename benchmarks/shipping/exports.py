"""What an ONNX export keeps of its model, and what it gains."""

import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean, median

import seqlens
from benchmarks.common.errors import BenchmarkError
from benchmarks.common.files import write_lines
from benchmarks.common.processes import run, run_on_cpu
from benchmarks.common.rows import Figures, Job
from benchmarks.shipping.models import CMUDICT, Shipped
from benchmarks.speed.systems.phonetisaurus import Phonetisaurus

_HERE = Path(__file__).parent
_QUANTIZATIONS = ("float32", "int8")
_ROUNDS = 5


def fidelity(shipped: Shipped, job: Job) -> Figures:
    """Compare the outputs of the float32 export with the model's, and the score of the int8 one."""
    task = shipped.task(job)
    model = seqlens.load(shipped.folder(job))
    exact, rounded = (seqlens.load(shipped.export(job, quantization)) for quantization in _QUANTIZATIONS)
    figures = {}
    for name, beam in (("greedy", 1), ("beam 5", 5)):
        outputs = zip(model.predict(task.inputs, beam=beam), exact.predict(task.inputs, beam=beam), strict=True)
        figures[f"Same, {name}, %"] = 100 * fmean(ours == theirs for ours, theirs in outputs)
    rows = list(map(tuple, task.scored))
    score, rounded_score = (each.evaluate(rows)[shipped.metric] for each in (model, rounded))
    figures |= {"Score": score, "Score, int8": rounded_score, "Lost by int8": score - rounded_score}
    return figures | {"float32, MB": _megabytes(exact.path), "int8, MB": _megabytes(rounded.path)}


def speed(job: Job) -> Figures:
    """Time single words and the whole test set. The systems take turns, and the median of the rounds counts."""
    words = job.folder / "words.txt"
    write_lines(words, CMUDICT.task(job).inputs)
    folders = dict.fromkeys(("torch", "plain"), CMUDICT.folder(job))
    folders |= {name: CMUDICT.export(job, name) for name in _QUANTIZATIONS}
    rounds = defaultdict(list)
    for _ in range(_ROUNDS):
        for kind, folder in folders.items():
            output = job.folder / f"{kind}.json"
            run_on_cpu([sys.executable, _HERE / "timer.py", kind, folder, words, output], job.folder / f"{kind}.log")
            for measure, seconds in json.loads(output.read_text()).items():
                rounds[kind, measure].append(seconds)

    seconds = {key: median(values) for key, values in rounds.items()}
    figures = {}
    for kind in folders:
        figures[f"Greedy word, {kind}, ms"] = 1000 * seconds[kind, "greedy"]
        figures[f"Beam word, {kind}, ms"] = 1000 * seconds[kind, "beam"]
        figures[f"Words/s, {kind}"] = 1 / seconds[kind, "batch"]
    for kind in _QUANTIZATIONS:
        for measure in ("greedy", "beam", "batch"):
            figures[f"Gain, {measure}, {kind}"] = seconds["torch", measure] / seconds[kind, measure]
    return figures


def phonetisaurus(job: Job) -> Figures:
    """Time the peer on the same words and one core. Its launch, which one word measures, is taken off."""
    task = CMUDICT.task(job)
    peer = Phonetisaurus(job.workspace.work)
    peer.install()
    peer.train_on(task.train, job.folder)

    def seconds_for(words: list[str]) -> float:
        start = time.perf_counter()
        peer.pronounce(words, job.folder)
        return time.perf_counter() - start

    with _one_core():
        seconds = median(seconds_for(task.inputs) - seconds_for(task.inputs[:1]) for _ in range(3))
    figures = {"Words/s": len(task.inputs) / seconds, "Score": task.accuracy(peer.pronounce(task.inputs, job.folder))}
    return figures | {"Model, MB": (job.folder / "model.fst").stat().st_size / 1e6}


def environment(job: Job) -> Figures:
    """Install the runtime as the manual says, and time a new process until its first answer."""
    venv = job.folder / "venv"
    python = venv / "bin" / "python"
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run([sys.executable, "-m", "venv", venv], job.folder / "venv.log", clean)
    empty = _megabytes(venv)
    run([python, "-m", "pip", "install", _HERE.parents[1] / "runtime"], job.folder / "install.log", clean)
    if list(venv.glob("lib/*/site-packages/torch")):
        raise BenchmarkError("Installing the runtime brought torch.")

    def seconds(interpreter: str | Path, opening: str, folder: Path) -> float:
        program = f"import seqlens, sys; print(seqlens.{opening}(sys.argv[1]).predict(['HELLO']))"
        return run([interpreter, "-c", program, folder], job.folder / "launch.log", clean).seconds

    export = CMUDICT.export(job, "float32")
    with _one_core():
        rounds = [
            (seconds(python, "ExportedModel", export), seconds(sys.executable, "load", CMUDICT.folder(job)))
            for _ in range(_ROUNDS)
        ]
    ours, torch = map(median, zip(*rounds, strict=True))
    sizes = {"Environment, MB": _megabytes(venv), "Of which pip and setuptools, MB": empty}
    return sizes | {"Launch, s": ours, "Launch, torch, s": torch, "Share of torch's launch": ours / torch}


@contextmanager
def _one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _megabytes(folder: Path) -> float:
    return sum(file.lstat().st_size for file in folder.rglob("*") if not file.is_dir()) / 1e6
