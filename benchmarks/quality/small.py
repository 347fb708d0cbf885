"""The suite `small`: default options on tasks of single words, from a hundred pairs upward.

Training never sees the test data. To choose settings, score the validation data in its place with `--split dev`.
"""

import os
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from benchmarks.common.files import find, read_lines, write_lines
from benchmarks.common.processes import SEQLENS, run
from benchmarks.common.rows import Baseline, Figures, Job, Row, Suite, Target, at_least, at_most
from benchmarks.speed.systems.first_release import FirstRelease
from benchmarks.speed.systems.phonetisaurus import Phonetisaurus

Cells = list[str]  # a source, its target, and any features

_HISTORICAL_TOKENS = 1000


@dataclass(frozen=True)
class Task:
    """The rows of one data set.

    Attributes:
        train: What is trained on.
        valid: What `--valid` is given, if anything.
        scored: The test data, or the validation data in a trial.
        by_row: Whether each row counts, as in running text. Otherwise each input counts once, with all its targets.
        flags: More flags for `seqlens train`.
    """

    train: list[Cells]
    valid: list[Cells] | None
    scored: list[Cells]
    by_row: bool = False
    flags: Sequence[str | Path] = ()

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(map(_input_of, self.scored)))

    def accuracy(self, outputs: Sequence[str]) -> float:
        """Return the percentage that is right, given an output for each of `inputs`."""
        output_of = dict(zip(self.inputs, outputs, strict=True))
        hits = defaultdict(list)
        for cells in self.scored:
            hits[_input_of(cells)].append(output_of[_input_of(cells)] == cells[1])
        if self.by_row:
            return 100 * fmean(hit for row_hits in hits.values() for hit in row_hits)
        return 100 * fmean(map(any, hits.values()))


def _input_of(cells: Cells) -> str:
    return "\t".join([cells[0], *cells[2:]])


def _read(job: Job, name: str, separator: str = "\t") -> list[Cells]:
    return [line.strip().split(separator) for line in read_lines(find(job.workspace.data, name)) if line.strip()]


def _shared_task(job: Job, pattern: str, train: str = "train") -> Task:
    return Task(*(_read(job, pattern.format(split)) for split in (train, "dev", job.options.split)))


def inflection(size: str) -> Callable[[Job, str], Task]:
    return lambda job, language: _shared_task(job, f"sigmorphon2017/{language}.{{}}.tsv", f"train-{size}")


def pronunciation(job: Job, language: str) -> Task:
    return _shared_task(job, f"g2p2021/{language}.{{}}.tsv")


def _with_czech(job: Job, language: str) -> Task:
    czech = find(job.workspace.data, "sigmorphon2017/czech.train-medium.tsv")
    return replace(inflection("low")(job, language), flags=["--also", czech])


def _as_transformer(job: Job, language: str) -> Task:
    return replace(pronunciation(job, language), flags=["--preset", "transformer"])


def _historical_words(job: Job, name: str) -> list[Cells]:
    """Read a split in lower case, without the rows that have no letter, as Bollmann 2019 does."""
    rows = [[cell.lower() for cell in cells] for cells in _read(job, f"histnorm/{name}.tsv") if len(cells) == 2]
    return [cells for cells in rows if any(map(str.isalpha, cells[0]))]


def _spelling(job: Job, language: str) -> Task:
    train = _historical_words(job, f"{language}.train")[:_HISTORICAL_TOKENS]
    return Task(train, None, _historical_words(job, f"{language}.{job.options.split}"), by_row=True)


def _spelling_with_text(job: Job, language: str) -> Task:
    """The modern side of the remaining training data stands in for modern text."""
    text = job.folder / f"{language}.modern.txt"
    write_lines(text, [cells[1] for cells in _historical_words(job, f"{language}.train")[_HISTORICAL_TOKENS:]])
    return replace(_spelling(job, language), flags=["--wordlist", text])


def cmudict(job: Job, _: str) -> Task:
    train, valid, scored = (
        _read(job, f"cmudict-0.7b/{name}.txt", "  ") for name in ("train", "dev", job.options.split)
    )
    valid_words = {word for word, _ in valid}  # the published training file has them too
    return Task([cells for cells in train if cells[0] not in valid_words], valid, scored)


def transliteration(job: Job, language: str) -> Task:
    splits = [_read(job, f"dakshina-{language}/{name}.tsv") for name in ("train", "dev", job.options.split)]
    return Task(*([cells[:2] for cells in rows] for rows in splits))


def _train_and_predict(task: Task, minutes: float, folder: Path, source: Path | None = None) -> tuple[float, float]:
    """Return the accuracy and the seconds of training. `source` holds another version of seqlens to use."""
    folder.mkdir()
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    if source is not None:
        environment["PYTHONPATH"] = str(source)
    flags = ["--out", "model", "--minutes", str(minutes), *task.flags]
    write_lines(folder / "train.tsv", map("\t".join, task.train))
    if task.valid is not None:
        write_lines(folder / "valid.tsv", map("\t".join, task.valid))
        flags += ["--valid", "valid.tsv"]
    cost = run([*SEQLENS, "train", "train.tsv", *flags], folder / "train.log", environment, folder)

    write_lines(folder / "inputs.txt", task.inputs)
    predict = [*SEQLENS, "predict", "model", "inputs.txt", "--output", "outputs.txt"]
    run(predict, folder / "predict.log", environment, folder)
    return task.accuracy(read_lines(folder / "outputs.txt")), cost.seconds


@dataclass(frozen=True)
class Measure:
    """A row's measurement: the accuracy on each language of a task, and their mean.

    Attributes:
        read: Reads the task in one language.
        languages: Their names, with spaces between them.
        minutes: The budget for each.
        first_release: Whether seqlens 0.1 is measured, and not this version.
    """

    read: Callable[[Job, str], Task]
    languages: str
    minutes: float
    first_release: bool = False

    def __call__(self, job: Job) -> Figures:
        source = None
        if self.first_release:
            release = FirstRelease(job.workspace.work)
            release.install()
            source = release.source
        accuracies = {}
        seconds = []
        for language in self.languages.split():
            accuracy, took = _train_and_predict(self.read(job, language), self.minutes, job.folder / language, source)
            accuracies[f"Accuracy, {language}"] = accuracy
            seconds.append(took)
        costs = {"Budget, s": 60 * self.minutes, "Slowest command, s": max(seconds)}
        return _with_word_error(fmean(accuracies.values())) | accuracies | costs


def _with_word_error(accuracy: float) -> Figures:
    return {"Accuracy": accuracy, "Word error": 100 - accuracy}


def _phonetisaurus(job: Job) -> Figures:
    task = cmudict(job, "english")
    peer = Phonetisaurus(job.workspace.work)
    peer.install()
    peer.train_on(task.train, job.folder)
    return _with_word_error(task.accuracy(peer.pronounce(task.inputs, job.folder)))


def _ahead_of(row: str) -> Baseline:
    return Baseline(row, lambda ours, theirs: {"Points ahead": ours["Accuracy"] - theirs["Accuracy"]})


def _against_first_release(name: str, measure: Measure, target: Target) -> list[Row]:
    release = Row(f"{name}/first-release", replace(measure, first_release=True))
    return [release, Row(f"{name}/auto", measure, [target], _ahead_of(release.name))]


_INFLECTED = "english finnish german navajo turkish"
_HISTORICAL = "german slovene"


def _ahead_of_auto(ours: Figures, auto: Figures) -> Figures:
    return {"Points ahead": ours["Accuracy"] - auto["Accuracy, fre"]}


ROWS = [
    Row("inflection/100", Measure(inflection("low"), _INFLECTED, 1), [at_least("Accuracy", 46.5, aim=51)]),
    Row("inflection/1000", Measure(inflection("medium"), _INFLECTED, 2), [at_least("Accuracy", 80, aim=83)]),
    Row("slovak/alone", Measure(inflection("low"), "slovak", 1)),
    Row("slovak/with-czech", Measure(_with_czech, "slovak", 2), [at_least("Accuracy", 60)]),
    Row("pronunciation/800", Measure(pronunciation, "ady gre ita khm rum", 1), [at_least("Accuracy", 77.5, aim=81)]),
    Row("pronunciation/8000", Measure(pronunciation, "fre hun kor", 3), [at_most("Word error", 8.9, aim=7.8)]),
    Row(
        "pronunciation/transformer",
        Measure(_as_transformer, "fre", 3),
        [at_least("Points ahead", -3)],
        Baseline("pronunciation/8000", _ahead_of_auto),
    ),
    *_against_first_release("spelling", Measure(_spelling, _HISTORICAL, 1), at_least("Points ahead", 4)),
    Row("spelling/with-text", Measure(_spelling_with_text, _HISTORICAL, 1)),
    *_against_first_release("cmudict", Measure(cmudict, "english", 10), at_least("Points ahead", 1.5)),
    Row("cmudict/phonetisaurus", _phonetisaurus),
    Row("transliteration", Measure(transliteration, "hi", 5), [at_least("Accuracy", 0, aim=52)]),
]


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="what is scored (%(default)s)")


SUITE = Suite(lambda options: ROWS, _add_options)
