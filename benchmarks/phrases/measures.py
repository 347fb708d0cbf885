"""The measurements of the suite `phrases`. Its rows share the folder `phrases` in the work folder."""

import os
import shutil
import time
import venv
from collections.abc import Sequence
from pathlib import Path

import seqlens
from benchmarks.common.files import MULTI30K_STEMS, find, find_multi30k, read_lines, write_lines
from benchmarks.common.processes import SEQLENS, Cost, run
from benchmarks.common.rows import Figures, Job
from benchmarks.phrases.hansards import write_hansards
from seqlens.metrics.alignment import alignment_scores, parse_gold

PHRASE_BASED = ("--preset", "phrase-based")
_EFLOMAL = "eflomal==2.0.0"
_MULTI30K_PAIRS = 29_000
_NARROW_BEAM = 10

Links = list[frozenset[tuple[int, int]]]  # of each pair


def align_with_seqlens(job: Job, flags: Sequence[str] = (), first_run: bool = False) -> Figures:
    """Align the Hansards. Only a `first_run` includes the time in which Numba compiles its kernels."""
    folder = _shared_folder(job)
    english, french, gold = write_hansards(job.workspace.data, folder, job.options.split)
    output = job.folder / "links"
    command = [*SEQLENS, "align", english, french, "--output", output, *flags]
    kernels = folder / "alignment-kernels"
    if first_run:
        shutil.rmtree(kernels, ignore_errors=True)
    elif not kernels.exists():
        _run_with_kernels(command, job.folder / "compile.log", kernels)
    cost = _run_with_kernels(command, job.folder / "align.log", kernels)
    return _score_links(_read_links(output, gold), gold) | _cost_figures(cost)


def align_with_eflomal(job: Job) -> Figures:
    """Align the Hansards with eflomal at its defaults, and intersect its two directions."""
    folder = _shared_folder(job)
    english, french, gold = write_hansards(job.workspace.data, folder, job.options.split)
    forward = job.folder / "forward"
    reverse = job.folder / "reverse"
    command = [_install_eflomal(folder), "-s", english, "-t", french, "-f", forward, "-r", reverse]
    cost = run([*command, "--overwrite"], job.folder / "eflomal.log")
    directions = zip(_read_links(forward, gold), _read_links(reverse, gold), strict=True)
    intersected = [forward_links & reverse_links for forward_links, reverse_links in directions]
    return _score_links(intersected, gold) | _cost_figures(cost)


def translation(job: Job) -> Figures:
    """Train on Multi30k, with compiling, tuning and the report inside the time, and translate its test set."""
    folder = _shared_folder(job)
    files = _write_multi30k(job, _MULTI30K_PAIRS)
    test_sources = files["test"][0]
    model_folder = folder / "multi30k"
    kernels = job.folder / "kernels"
    command = [*SEQLENS, "train", *files["train"], "--valid", *files["valid"], *PHRASE_BASED, "--out", model_folder]
    training = _run_with_kernels([*command, "--overwrite"], job.folder / "train.log", kernels)
    command = [*SEQLENS, "predict", model_folder, test_sources, "--output", job.folder / "test.out"]
    predicting = _run_with_kernels(command, job.folder / "predict.log", kernels)

    sources = read_lines(test_sources)
    figures = {
        "Training, seconds": training.seconds,
        "Training, peak GB": training.gigabytes,
        "Sentences/s, from launch to exit": len(sources) / predicting.seconds,
    }
    model = seqlens.load(model_folder)
    model.predict(sources[:2])  # loads the kernels
    for label, beam in (("default beam", None), (f"beam {_NARROW_BEAM}", _NARROW_BEAM)):
        start = time.perf_counter()
        model.predict(sources, beam=beam)
        figures[f"Sentences/s, {label}"] = len(sources) / (time.perf_counter() - start)
        scores = model.evaluate(files["test"], beam=beam)
        figures[f"BLEU, {label}"] = scores["bleu"]
        figures[f"chrF, {label}"] = scores["chrf"]
    return figures


def hansards_training(job: Job) -> Figures:
    """Train on the Hansards, with tuning and the report, for the time and the memory that a larger corpus takes."""
    folder = _shared_folder(job)
    files = [folder / "hansards.en", folder / "hansards.fr"]
    for file in files:
        write_lines(file, read_lines(find(job.workspace.data, f"hansards/train{file.suffix}")))
    command = [*SEQLENS, "train", *files, *PHRASE_BASED, "--out", folder / "hansards", "--overwrite"]
    return _cost_figures(run(command, job.folder / "train.log"))


def curve_point(job: Job, system: str, pairs: int, flags: Sequence[str]) -> Figures:
    """Train with `flags` on the first `pairs` of Multi30k. The model stays, as `<system>-<pairs>`, for comparing."""
    files = _write_multi30k(job, pairs)
    model_folder = _shared_folder(job) / f"{system}-{pairs}"
    command = [*SEQLENS, "train", *files["train"], "--valid", *files["valid"], "--out", model_folder, *flags]
    cost = run([*command, "--overwrite", "--no-report"], job.folder / "train.log")
    return {"BLEU": seqlens.load(model_folder).evaluate(files["test"])["bleu"], "Seconds": cost.seconds}


def _shared_folder(job: Job) -> Path:
    folder = job.workspace.work / "phrases"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _run_with_kernels(command: Sequence[str | Path], log: Path, kernels: Path) -> Cost:
    """Run `command` with Numba's compiled kernels cached in the folder `kernels`."""
    return run(command, log, os.environ | {"NUMBA_CACHE_DIR": str(kernels)})


def _cost_figures(cost: Cost) -> Figures:
    return {"Seconds": cost.seconds, "Peak GB": cost.gigabytes}


def _read_links(path: Path, gold: Path) -> Links:
    """Read an aligner's links for the pairs that have gold ones, which come first."""
    lines = read_lines(path)[: len(read_lines(gold))]
    return [parse_gold(line, 0, path.name).sure for line in lines]


def _score_links(links: Links, gold: Path) -> Figures:
    scores = alignment_scores(links, [parse_gold(line, 1, gold.name) for line in read_lines(gold)])
    return {"Precision": scores["precision"], "Recall": scores["recall"], "AER": scores["aer"]}


def _install_eflomal(folder: Path) -> Path:
    """Install eflomal in an environment of its own, since it is under the GPL, and return its command."""
    scripts = folder / "eflomal" / "bin"
    if not (scripts / "eflomal-align").exists():
        venv.create(scripts.parent, with_pip=True)
        run([scripts / "pip", "install", _EFLOMAL], folder / "eflomal.log")
    return scripts / "eflomal-align"


def _write_multi30k(job: Job, pairs: int) -> dict[str, list[Path]]:
    """Write the first `pairs` of the training set and the whole of the other two. Return each split's two files."""
    files = {}
    for split in MULTI30K_STEMS:
        files[split] = [_shared_folder(job) / f"multi30k-{split}.{language}" for language in ("en", "fr")]
        for original, copy in zip(find_multi30k(job.workspace.data, split), files[split], strict=True):
            lines = read_lines(original)
            if split == "train":
                lines = lines[:pairs]
            write_lines(copy, lines)
    return files
