"""The data sets of docs/models.md and docs/tasks.md, each as three lists of examples."""

import gzip
import json
import random
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import digits
from benchmarks.errors import BenchmarkError
from seqlens.core.examples import Example
from seqlens.data.readers import ReadOptions, open_data

BABI_TASKS = range(1, 21)
_HELD_OUT = 500
_SNLI_LABELS = {"1": "neutral", "2": "contradiction", "3": "entailment"}


@dataclass(frozen=True)
class Splits:
    train: list[Example]
    dev: list[Example]
    test: list[Example]


def find(data: Path | None, name: str) -> Path:
    for path in (data / name, data / f"{name}.gz") if data else ():
        if path.exists():
            return path
    raise BenchmarkError(
        f"Found no {name}. Give the folder that holds it as --data or SEQLENS_DATA; `seqlens data` says how to get it."
    )


def content(data: Path | None, name: str) -> bytes:
    path = find(data, name)
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def lines(data: Path | None, name: str) -> list[str]:
    return content(data, name).decode().removesuffix("\n").split("\n")


def table(data: Path | None, names: str, **options: object) -> list[Example]:
    return list(open_data([find(data, name) for name in names.split()], ReadOptions(**options)))


def load(name: str, data: Path | None, work: Path) -> Splits:
    def read(pattern: str, splits: str = "train dev test", **options: object) -> Splits:
        return Splits(*(table(data, pattern.format(split), **options) for split in splits.split()))

    def drawn(make: digits.Maker, counts: tuple[int, int, int]) -> Splits:
        pixels, labels = (content(data, f"mnist/t10k-{kind}-ubyte") for kind in ("images-idx3", "labels-idx1"))
        return Splits(*digits.make_splits(make, pixels, labels, counts, work / "data" / name))

    if name.startswith("scan/"):
        # There is no validation split. The bare "jump" is what its split trains on, so it is never held out.
        train, test = (table(data, f"{name}.{split}.txt") for split in ("train", "test"))
        return Splits(*_held_out(train, _HELD_OUT, never="jump"), test)
    return {
        "french": lambda: read("g2p2021/fre.{}.tsv"),
        "e2e": lambda: read("e2e/{}.csv"),
        "turkish": lambda: read("sigmorphon2017/turkish.{}.tsv", "train-medium dev test", features="3"),
        "multi30k": lambda: read("multi30k/{0}.en multi30k/{0}.fr", "train val test_2016_flickr"),
        "ptb": lambda: Splits(*(_texts(lines(data, f"ptb/{split}.txt")) for split in ("train", "valid", "test"))),
        "sst2": lambda: read("sst2/{}.txt"),
        "stsb": lambda: read("stsb/{}.csv", source=(1, 2), target=3),
        "sick": lambda: read("sick/{}.tsv", "train trial test", source=(2, 3), target=5),
        "trec": lambda: _trec(data),
        "snli": lambda: _snli(data),
        "babi": lambda: _babi(data),
        "flickr": lambda: _flickr(data, work / "data" / name),
        "msvd": lambda: _msvd(data),
        "strips": lambda: drawn(digits.strip, (12_000, 500, 1000)),
        "clips": lambda: drawn(digits.clip, (6000, 300, 1000)),
    }[name]()


def _texts(texts: list[str]) -> list[Example]:
    return [Example(text.strip(), text.strip()) for text in texts]


def _held_out(examples: list[Example], sources: int, never: str = "") -> tuple[list[Example], list[Example]]:
    held = set(random.Random(0).sample(sorted({each.source for each in examples} - {never}), sources))
    return [each for each in examples if each.source not in held], [each for each in examples if each.source in held]


def _trec(data: Path | None) -> Splits:
    train, test = (
        [replace(each, target=each.target.partition(":")[0]) for each in table(data, f"trec/{split}.txt")]
        for split in ("train", "test")
    )
    return Splits(*_held_out(train, _HELD_OUT), test)


def _snli(data: Path | None) -> Splits:
    """The training file is not tokenised and the others are, so the full stops that differ are dropped."""

    def example(premise: str, hypothesis: str, label: str) -> Example:
        premise, hypothesis = (text.replace(" ,", ",").strip(" .") for text in (premise, hypothesis))
        return Example(premise, _SNLI_LABELS.get(label, label.strip()), second_source=hypothesis)

    train = [example(*cells[2:], cells[0]) for cells in (row.split("\t") for row in lines(data, "snli/train-18k.tsv"))]
    parts = "premise", "hypothesis", "label"
    others = (map(example, *(lines(data, f"snli/{split}.{part}") for part in parts)) for split in ("dev", "test"))
    return Splits(train, *map(list, others))


def _babi(data: Path | None) -> Splits:
    """All tasks together, with the last tenth of each training file held out. `line` holds the task's number."""
    splits = Splits([], [], [])
    for task in BABI_TASKS:
        train, test = (
            [replace(each, line=task) for each in table(data, f"babi/en/qa{task}.{split}.txt")]
            for split in ("train", "test")
        )
        splits.train.extend(train[:900])
        splits.dev.extend(train[900:])
        splits.test.extend(test)
    return splits


def _flickr(data: Path | None, folder: Path) -> Splits:
    if not folder.exists():
        with tarfile.open(find(data, "flickr8k-1k/images.tar")) as archive:
            archive.extractall(folder.with_suffix(".partial"), filter="data")
        folder.with_suffix(".partial").rename(folder)
    examples = [replace(each, source=str(folder / each.source)) for each in table(data, "flickr8k-1k/captions.csv")]
    rest, test = _held_out(examples, 150)
    return Splits(*_held_out(rest, 50), test)


def _msvd(data: Path | None) -> Splits:
    folder = find(data, "msvd-sample/features")
    paths = {path.name.partition(".")[0] + ".avi": str(path) for path in folder.iterdir()}
    clips = [clip for clip in json.loads(content(data, "msvd-sample/captions.json")) if clip["id"] in paths]
    train, held = _held_out([Example(paths[clip["id"]], text) for clip in clips for text in clip["caption"]], 3)
    return Splits(train, held, held)
