"""How many spoiled rows `seqlens audit` puts first."""

import csv
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.common.files import find, read_lines, write_lines
from benchmarks.common.processes import SEQLENS, run_on_cpu
from benchmarks.common.rows import Figures, Job

Pairs = list[tuple[str, str]]

_SPOILED_SHARE = 0.04
_MINUTES = 3
_SENTENCES = 10_000
# Each way of spoiling a row, with the reason that names it.
_REASONS = {
    "another target": "unrelated target",
    "next target": "shifted rows",
    "wrong token": "odd token",
    "swapped": "swapped columns",
}


def french_words(job: Job) -> Pairs:
    """Return the training pairs of French, or in a trial those of Hungarian."""
    language = "fre" if job.options.split == "test" else "hun"
    lines = read_lines(find(job.workspace.data, f"g2p2021/{language}.train.tsv"))
    return [tuple(line.split("\t")) for line in lines]


def captions(job: Job) -> Pairs:
    """Return the first pairs of Multi30k in English and German, or in a trial the last ones."""
    sides = (read_lines(find(job.workspace.data, f"multi30k/train.{language}")) for language in ("en", "de"))
    pairs = [(" ".join(source.split()), " ".join(target.split())) for source, target in zip(*sides, strict=True)]
    if job.options.split == "test":
        return pairs[:_SENTENCES]
    return pairs[-_SENTENCES:]


def spoil(pairs: Pairs, share: float, seed: int = 0) -> tuple[Pairs, dict[int, str]]:
    """Return a copy in which each way spoils equally many rows, and the way of each spoiled line, counted from 1.

    A wrong token is drawn from the running text of the targets. A change that changes nothing is drawn again.
    """
    rng = random.Random(seed)
    tokens = [token for _, target in pairs for token in target.split()]
    spoiled = list(pairs)
    ways: dict[int, str] = {}
    while len(ways) < round(share * len(pairs)):
        row = rng.randrange(len(pairs) - 1)
        way = list(_REASONS)[len(ways) % len(_REASONS)]
        source, target = pairs[row]
        words = target.split()
        words[rng.randrange(len(words))] = rng.choice(tokens)
        changed = {
            "another target": (source, rng.choice(pairs)[1]),
            "next target": (source, pairs[row + 1][1]),
            "wrong token": (source, " ".join(words)),
            "swapped": (target, source),
        }[way]
        if row + 1 not in ways and changed != pairs[row]:
            spoiled[row] = changed
            ways[row + 1] = way
    return spoiled, ways


@dataclass(frozen=True)
class FindSpoiled:
    """A row's measurement: spoil some pairs, audit them, and look at as many suspects as were spoiled."""

    read: Callable[[Job], Pairs]

    def __call__(self, job: Job) -> Figures:
        pairs = self.read(job)
        spoiled, ways = spoil(pairs, _SPOILED_SHARE)
        files = [job.folder / "source.txt", job.folder / "target.txt"]
        for file, side in zip(files, zip(*spoiled, strict=True), strict=True):
            write_lines(file, side)
        flags = ["--out", job.folder, "--minutes", str(_MINUTES)]
        cost = run_on_cpu([*SEQLENS, "audit", *files, *flags], job.folder / "audit.log")

        with (job.folder / "suspects.tsv").open(encoding="utf-8", newline="") as file:
            top = list(csv.DictReader(file, delimiter="\t"))[: len(ways)]
        found = [(row, ways[int(row["line"])]) for row in top if int(row["line"]) in ways]
        figures = {"Spoiled in the top, %": 100 * len(found) / len(top)}
        by_way = Counter(way for _, way in found)
        for way, times in Counter(ways.values()).items():
            figures[f"Found, {way}"] = 100 * by_way[way] / times
        named = sum(row["reason"] == _REASONS[way] for row, way in found)
        mended = sum(row["suggestion"] == pairs[int(row["line"]) - 1][1] for row, _ in found)
        shares = {"Right reason": 100 * named / len(found), "Right suggestion": 100 * mended / len(found)}
        return figures | shares | {"Command, s": cost.seconds}
