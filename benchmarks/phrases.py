"""The figures of docs/phrases.md: `python -m benchmarks.phrases alignment translation memory curve`."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
import venv
from pathlib import Path
from typing import NamedTuple

import seqlens
from benchmarks.corpora import write_lines
from benchmarks.datasets import lines as read_lines
from benchmarks.errors import BenchmarkError
from benchmarks.hardware import describe_hardware
from benchmarks.phrases_data import write_hansards
from benchmarks.phrases_plot import SIZES, plot_curve
from benchmarks.table import print_table
from benchmarks.workspace import usual_data_folder
from seqlens.metrics.alignment import alignment_scores, parse_gold

SEQLENS = [sys.executable, "-m", "seqlens"]
PHRASE_BASED = ["--preset", "phrase-based"]
EFLOMAL = "eflomal==2.0.0"
_VARIANTS = [
    "--symmetrize intersection",
    "--symmetrize grow-diag-final-and",
    "--set alignment.hmm=0",
    "--set alignment.model1=5 --set alignment.model2=0 --set alignment.hmm=0",
]
_MULTI30K = {"train": "train", "valid": "val", "test": "test_2016_flickr"}


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # resident, at the peak


def measure(command: list[str | Path], log: Path, **environment: str) -> Cost:
    """From launch to exit."""
    with log.open("w") as output:
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise BenchmarkError(f"{command[0]} failed. See {log}.")
    return Cost(time.monotonic() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


def alignment(options: argparse.Namespace) -> None:
    work, split = options.work, options.split
    write_hansards(options.data, work, split)
    sides = [work / f"{split}.en", work / f"{split}.fr"]
    gold = [parse_gold(line, 1, split) for line in read_lines(work, f"{split}.gold")]

    def links(name: str) -> list[frozenset[tuple[int, int]]]:
        return [parse_gold(line, 0, name).sure for line in read_lines(work, name)[: len(gold)]]

    def row(name: str, found: list[frozenset[tuple[int, int]]], cost: Cost) -> list[str]:
        return [name, *(f"{value:.1f}" for value in (*alignment_scores(found, gold).values(), *cost))]

    rows, kernels = [], work / "kernels"
    shutil.rmtree(kernels, ignore_errors=True)
    variants = {"seqlens, first run: Numba compiles": [], "seqlens": []}
    variants |= {flags: flags.split() for flags in options.variant or _VARIANTS}
    for name, flags in variants.items():
        command = [*SEQLENS, "align", *sides, "--output", work / "links", *flags]
        cost = measure(command, work / "align.log", NUMBA_CACHE_DIR=str(kernels))
        rows.append(row(name, links("links"), cost))
    command = [_eflomal(work), "-s", sides[0], "-t", sides[1], "-f", work / "forward", "-r", work / "reverse"]
    cost = measure([*command, "--n-samplers", "1", "--overwrite"], work / "eflomal.log")
    rows.append(
        row("eflomal, intersected", [a & b for a, b in zip(links("forward"), links("reverse"), strict=True)], cost)
    )
    print_table(["Aligner", "Precision", "Recall", "AER", "Seconds", "GB"], rows)


def _eflomal(work: Path) -> Path:
    """In an environment of its own, since it is under the GPL."""
    scripts = work / "eflomal" / "bin"
    if not (scripts / "eflomal-align").exists():
        venv.create(scripts.parent, with_pip=True)
        measure([scripts / "pip", "install", EFLOMAL], work / "eflomal.log")
    return scripts / "eflomal-align"


def translation(options: argparse.Namespace) -> None:
    work, files = options.work, _multi30k(options, 29_000)
    kernels, model = work / "kernels", work / "multi30k"
    shutil.rmtree(kernels, ignore_errors=True)
    command = [*SEQLENS, "train", *files["train"], "--valid", *files["valid"], *PHRASE_BASED, "--out", model]
    training = measure([*command, "--overwrite"], work / "train.log", NUMBA_CACHE_DIR=str(kernels))
    command = [*SEQLENS, "predict", model, files["test"][0], "--output", work / "test.out"]
    whole = measure(command, work / "predict.log", NUMBA_CACHE_DIR=str(kernels))
    loaded, sources = seqlens.load(model), read_lines(work, files["test"][0].name)
    loaded.predict(sources[:2])
    rows = []
    for beam in (None, 10):
        started = time.monotonic()
        loaded.predict(sources, beam=beam)
        speed, scores = len(sources) / (time.monotonic() - started), loaded.evaluate(files["test"], beam=beam)
        rows.append([str(beam or "default"), f"{scores['bleu']:.1f}", f"{scores['chrf']:.1f}", f"{speed:.0f}"])
    print_table(["Beam", "BLEU", "chrF", "Sentences/s"], rows)
    print(f"Training, with compiling, tuning and the report: {training.seconds:.0f} s, {training.gigabytes:.1f} GB")
    print(f"seqlens predict, from launch to exit: {len(sources) / whole.seconds:.0f} sentences/s")


def memory(options: argparse.Namespace) -> None:
    files = [options.work / f"hansards.{language}" for language in ("en", "fr")]
    for file in files:
        write_lines(file, read_lines(options.data, f"hansards/train{file.suffix}"))
    command = [*SEQLENS, "train", *files, *PHRASE_BASED, "--out", options.work / "hansards", "--overwrite"]
    cost = measure(command, options.work / "hansards.log")
    print(f"Training on the Hansards, with tuning and the report: {cost.seconds:.0f} s, {cost.gigabytes:.2f} GB")


def curve(options: argparse.Namespace) -> None:
    """Points that the work folder already holds are kept, unless they are measured again."""
    saved = options.work / "curve.json"
    points = json.loads(saved.read_text()) if saved.exists() else {}
    for pairs, minutes in zip(options.pairs, options.minutes, strict=True):
        files = _multi30k(options, pairs)
        for system in options.systems:
            model = options.work / f"{system}-{pairs}"
            flags = PHRASE_BASED if system == "phrase-based" else ["--minutes", str(minutes)]
            command = [*SEQLENS, "train", *files["train"], "--valid", *files["valid"], "--out", model, *flags]
            cost = measure([*command, "--overwrite", "--no-report"], options.work / f"{model.name}.log")
            bleu = seqlens.load(model).evaluate(files["test"])["bleu"]
            points.setdefault(system, {})[str(pairs)] = {"bleu": bleu, "seconds": cost.seconds}
            saved.write_text(json.dumps(points, indent=2))
    rows = [
        [system, f"{int(pairs):,}", f"{point['bleu']:.1f}", f"{point['seconds']:.0f}"]
        for system, by_size in points.items()
        for pairs, point in by_size.items()
    ]
    print_table(["Model", "Pairs", "BLEU", "Seconds"], rows)
    scores = {system: {int(pairs): each[pairs]["bleu"] for pairs in each} for system, each in points.items()}
    plot_curve(scores, options.work / "phrases-curve.svg")


def _multi30k(options: argparse.Namespace, pairs: int) -> dict[str, list[Path]]:
    """The first `pairs` of the training set, and the whole of the other two."""
    files = {split: [options.work / f"multi30k-{split}.{side}" for side in ("en", "fr")] for split in _MULTI30K}
    for split, stem in _MULTI30K.items():
        for file in files[split]:
            lines = read_lines(options.data, f"multi30k/{stem}{file.suffix}")
            write_lines(file, lines[:pairs] if split == "train" else lines)
    return files


def main() -> None:
    rows = {row.__name__: row for row in (alignment, translation, memory, curve)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.phrases", description=__doc__)
    parser.add_argument("rows", nargs="+", choices=rows)
    parser.add_argument("--data", type=Path, default=usual_data_folder(), help="by default SEQLENS_DATA")
    parser.add_argument("--work", type=Path, default=Path("runs/bench/phrases"))
    parser.add_argument("--split", choices=["test", "trial"], default="test", help="the gold links to score against")
    parser.add_argument("--variant", action="append", help="flags for a run of seqlens align, in place of ours")
    parser.add_argument("--pairs", type=int, nargs="+", default=SIZES, help="the curve's sizes")
    parser.add_argument("--minutes", type=float, nargs="+", default=[1, 2, 10], help="the network's, at each size")
    parser.add_argument("--systems", nargs="+", choices=["phrase-based", "neural"], default=["phrase-based", "neural"])
    options = parser.parse_args()
    if len(options.pairs) != len(options.minutes):
        parser.error("give as many --minutes as --pairs")
    options.work.mkdir(parents=True, exist_ok=True)
    try:
        for name in options.rows:
            rows[name](options)
    except BenchmarkError as error:
        sys.exit(str(error))
    print(f"Measured on: {describe_hardware()}")


if __name__ == "__main__":
    main()
