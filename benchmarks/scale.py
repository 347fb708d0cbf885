"""Time and memory of `seqlens train` as the corpus grows. Memory is read from /proc, so this needs Linux."""

import random
import re
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.corpora import SIDES, read_lines
from benchmarks.errors import BenchmarkError
from benchmarks.table import print_table
from benchmarks.workspace import Workspace

MILLIONS = (0.3, 3, 10)
_STEPS = 50
_MEMORY_LIMIT = 2e9


def measure_scale(millions: Sequence[float], workspace: Workspace) -> bool:
    """Prints a row for each size. Returns whether the process's own memory stayed under the limit."""
    rows, peaks = [], []
    for size in millions:
        folder = workspace.empty_folder("seqlens", "scale")
        data = _write_corpus(folder / "pairs.tsv", round(size * 1e6), workspace)
        seconds, peak = _train(data, folder)
        megabytes = data.stat().st_size / 1e6
        rows.append([f"{size:g}", f"{megabytes:,.0f}", f"{seconds:.0f}", f"{seconds / size:.0f}", f"{peak / 1e6:,.0f}"])
        peaks.append(peak)
        data.unlink()
    print_table(["Million pairs", "File, MB", "Processor seconds", "The same, a million", "Own memory, MB"], rows)
    return max(peaks) < _MEMORY_LIMIT


def _write_corpus(path: Path, size: int, workspace: Workspace) -> Path:
    """Multi30k's pairs at random, each with a number added to both sides, so that nearly all are distinct."""
    corpus, chance = workspace.corpus("multi30k-4k"), random.Random(0)
    pairs = list(zip(*(read_lines(corpus.text("train", side)) for side in SIDES), strict=True))
    with path.open("w", encoding="utf-8") as file:
        for _ in range(size):
            (source, target), number = chance.choice(pairs), chance.randrange(10_000)
            file.write(f"{source} {number}\t{target} {number}\n")
    return path


def _train(data: Path, folder: Path) -> tuple[float, int]:
    """Processor seconds from launch to exit, and peak anonymous memory. Mapped files are the system's to drop."""
    command = [sys.executable, "-m", "seqlens", "train", data, "--out", folder / "model", "--steps", str(_STEPS)]
    start, peak = _seconds_of_children(), 0
    with (folder / "train.log").open("w") as log:
        process = subprocess.Popen([*command, "--no-report", "--device", "cpu"], stdout=log, stderr=log)
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, 1024 * int(found[1]))
            time.sleep(0.05)
    if process.returncode:
        raise BenchmarkError(f"Training ended with status {process.returncode}. See {folder / 'train.log'}.")
    return _seconds_of_children() - start, peak


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
