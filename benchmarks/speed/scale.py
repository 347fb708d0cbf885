"""The suite `scale`: time and memory of `seqlens train` as the corpus grows. It reads /proc, so it needs Linux."""

import random
import re
import resource
import subprocess
import time
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from benchmarks.common.errors import BenchmarkError
from benchmarks.common.processes import SEQLENS, check_status
from benchmarks.common.rows import Figures, Job, Row, Suite, at_most
from benchmarks.common.workspace import Workspace
from benchmarks.speed.corpora import prepare_corpus

_MILLIONS = [0.3, 3, 10]
_STEPS = 50
_DISTINCT_NUMBERS = 10_000
_POLL_SECONDS = 0.05


def _measure(job: Job, millions: float) -> Figures:
    data = job.folder / "pairs.tsv"
    _write_corpus(data, round(millions * 1e6), job.workspace)
    file_bytes = data.stat().st_size
    try:
        seconds, peak_bytes = _train(data, job.folder)
    finally:
        data.unlink()
    return {
        "File, MB": file_bytes / 1e6,
        "Processor seconds": seconds,
        "Processor seconds a million pairs": seconds / millions,
        "Own memory, GB": peak_bytes / 1e9,
    }


def _write_corpus(path: Path, size: int, workspace: Workspace) -> None:
    """Write Multi30k's pairs at random, each with a number added to both sides, so that nearly all are distinct."""
    pairs = prepare_corpus("multi30k-4k", workspace).text_pairs("train")
    rng = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for _ in range(size):
            source, target = rng.choice(pairs)
            number = rng.randrange(_DISTINCT_NUMBERS)
            file.write(f"{source} {number}\t{target} {number}\n")


def _train(data: Path, folder: Path) -> tuple[float, int]:
    """Return the processor seconds from launch to exit, and the peak of anonymous memory in bytes.

    Mapped files do not count, since the system can drop their pages at any time.
    """
    flags = ["--out", folder / "model", "--steps", str(_STEPS), "--no-report", "--device", "cpu"]
    log = folder / "train.log"
    seconds_before = _seconds_of_children()
    peak_bytes = 0
    with log.open("w") as output:
        process = subprocess.Popen([*SEQLENS, "train", data, *flags], stdout=output, stderr=output)
        while process.poll() is None:
            peak_bytes = max(peak_bytes, _anonymous_bytes(process.pid))
            time.sleep(_POLL_SECONDS)
    check_status(process, log)
    if not peak_bytes:
        raise BenchmarkError("This system's /proc does not give a process's anonymous memory (RssAnon).")
    return _seconds_of_children() - seconds_before, peak_bytes


def _anonymous_bytes(pid: int) -> int:
    match = re.search(r"RssAnon:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    if match is None:  # the process has just ended
        return 0
    return 1024 * int(match[1])


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--millions", nargs="+", type=float, default=_MILLIONS, help="the corpora's sizes, in pairs")


def _rows(options: Namespace) -> list[Row]:
    targets = [at_most("Own memory, GB", 2)]
    return [Row(f"{size:g}-million", partial(_measure, millions=size), targets) for size in options.millions]


SUITE = Suite(_rows, _add_options)
