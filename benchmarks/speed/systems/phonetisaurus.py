"""Phonetisaurus, an n-gram model of letters joined with phones, which is the usual tool for pronunciation."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from benchmarks.common.errors import BenchmarkError
from benchmarks.common.files import read_lines, write_lines
from benchmarks.common.processes import run_on_cpu
from benchmarks.speed.corpora import Corpus, Split
from benchmarks.speed.systems.base import Decoding, Training
from benchmarks.speed.systems.peer import Peer
from benchmarks.speed.workloads import Workload


class Phonetisaurus(Peer):
    """The wrapper on PyPI, which brings the programs with it, at its defaults. It has no budget, seed or beam."""

    name = "phonetisaurus"
    version = "0.3.0"
    pip_installs: ClassVar = [[f"phonetisaurus=={version}"]]
    needs_torch = False

    def train(self, workload: Workload, corpus: Corpus, folder: Path) -> Training:
        raise BenchmarkError("Phonetisaurus trains no network.")

    def train_for(self, minutes: float, corpus: Corpus, folder: Path, seed: int) -> Training:
        launched = time.time()
        self.train_on(corpus.text_pairs("train"), folder)
        return Training(launched, parameters=0, steps=[])

    def decode(self, corpus: Corpus, folder: Path, beam: int, split: Split = "test") -> Decoding:
        words = read_lines(corpus.text(split, "src"))
        start = time.perf_counter()
        outputs = self.pronounce(words, folder)
        return Decoding(time.perf_counter() - start, outputs)

    def train_on(self, pairs: Iterable[Sequence[str]], folder: Path) -> None:
        write_lines(folder / "lexicon.tsv", map("\t".join, pairs))
        self._run("train", folder, ["--lexicon-word-separator", "\t", "lexicon.tsv"])

    def pronounce(self, words: Sequence[str], folder: Path) -> list[str]:
        log = self._run("predict", folder, ["--word-separator", "\t", "--", *words])
        found = dict(line.split("\t") for line in read_lines(log) if "\t" in line)
        return [found.get(word, "") for word in words]

    def _run(self, action: str, folder: Path, arguments: list[str]) -> Path:
        log = folder / f"{action}.log"
        program = self.environment / "bin" / "phonetisaurus"
        run_on_cpu([program, action, "--model", "model.fst", "--casing", "ignore", *arguments], log)
        return log
