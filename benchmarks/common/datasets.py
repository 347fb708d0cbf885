"""The data sets of the suites `mechanisms` and `tasks`, each as three lists of examples."""

import json
import random
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import seqlens
from benchmarks.common import digits
from benchmarks.common.files import find, find_multi30k, read_bytes, read_lines
from seqlens.core.examples import Example

_HELD_OUT_SOURCES = 500  # for the data sets that have no validation split
_SNLI_LABELS = {"1": "neutral", "2": "contradiction", "3": "entailment"}
_BABI_TASKS = range(1, 21)
_BABI_TRAINING_QUESTIONS = 900  # of the 1,000 in each training file
_FLICKR_TEST_PICTURES = 150
_FLICKR_DEV_PICTURES = 50
_MSVD_HELD_OUT_CLIPS = 3


@dataclass(frozen=True)
class Splits:
    """A data set's examples for training, for validation and for testing."""

    train: list[Example]
    dev: list[Example]
    test: list[Example]


def load_dataset(name: str, data: Path, work: Path) -> Splits:
    """Read the data set `name` from the folder `data`. Pictures and clips are unpacked or drawn under `work`."""
    if name.startswith("scan/"):
        return _scan(data, name)
    media_folder = work / "data" / name
    loaders = {
        "french": lambda: _read_splits(data, "g2p2021/fre.{}.tsv"),
        "e2e": lambda: _read_splits(data, "e2e/{}.csv"),
        "turkish": lambda: _read_splits(data, "sigmorphon2017/turkish.{}.tsv", train="train-medium", features="3"),
        "sst2": lambda: _read_splits(data, "sst2/{}.txt"),
        "stsb": lambda: _read_splits(data, "stsb/{}.csv", source=(1, 2), target=3),
        "sick": lambda: _read_splits(data, "sick/{}.tsv", dev="trial", source=(2, 3), target=5),
        "multi30k": lambda: _multi30k(data),
        "ptb": lambda: _penn_treebank(data),
        "trec": lambda: _trec(data),
        "snli": lambda: _snli(data),
        "babi": lambda: _babi(data),
        "flickr": lambda: _flickr(data, media_folder),
        "msvd": lambda: _msvd(data),
        "strips": lambda: Splits(*digits.make_splits(digits.draw_strip, (12_000, 500, 1000), data, media_folder)),
        "clips": lambda: Splits(*digits.make_splits(digits.draw_clip, (6000, 300, 1000), data, media_folder)),
    }
    return loaders[name]()


def _read(*paths: Path, **reading: Any) -> list[Example]:
    return list(seqlens.open_data(list(paths), seqlens.ReadOptions(**reading)))


def _read_splits(data: Path, pattern: str, train: str = "train", dev: str = "dev", **reading: Any) -> Splits:
    """Read three files, whose names are `pattern` with the name of a split in place of `{}`."""
    paths = [find(data, pattern.format(split)) for split in (train, dev, "test")]
    return Splits(*(_read(path, **reading) for path in paths))


def _hold_out(examples: list[Example], count: int, never: str = "") -> tuple[list[Example], list[Example]]:
    """Draw `count` distinct sources other than `never`. Return the examples without them, and those with them."""
    sources = sorted({example.source for example in examples} - {never})
    drawn = set(random.Random(0).sample(sources, count))
    kept = [example for example in examples if example.source not in drawn]
    held_out = [example for example in examples if example.source in drawn]
    return kept, held_out


def _scan(data: Path, name: str) -> Splits:
    # The bare "jump" is what the split `addprim_jump` trains on, so it is never held out.
    train, dev = _hold_out(_read(find(data, f"{name}.train.txt")), _HELD_OUT_SOURCES, never="jump")
    return Splits(train, dev, _read(find(data, f"{name}.test.txt")))


def _multi30k(data: Path) -> Splits:
    return Splits(*(_read(*find_multi30k(data, split)) for split in ("train", "valid", "test")))


def _penn_treebank(data: Path) -> Splits:
    def read(split: str) -> list[Example]:
        texts = [line.strip() for line in read_lines(find(data, f"ptb/{split}.txt"))]
        return [Example(text, text) for text in texts]

    return Splits(read("train"), read("valid"), read("test"))


def _trec(data: Path) -> Splits:
    """Read TREC with its six coarse classes: of a label `LOC:city`, only `LOC` is kept."""

    def read(split: str) -> list[Example]:
        examples = _read(find(data, f"trec/{split}.txt"))
        return [replace(example, target=example.target.partition(":")[0]) for example in examples]

    train, dev = _hold_out(read("train"), _HELD_OUT_SOURCES)
    return Splits(train, dev, read("test"))


def _snli(data: Path) -> Splits:
    """Read SNLI. Its training file is not tokenised and the others are, so the punctuation is made alike."""

    def normalise(text: str) -> str:
        return text.replace(" ,", ",").strip(" .")

    def make_example(premise: str, hypothesis: str, label: str) -> Example:
        target = _SNLI_LABELS.get(label, label.strip())
        return Example(normalise(premise), target, second_source=normalise(hypothesis))

    def read_parallel(split: str) -> list[Example]:
        columns = [read_lines(find(data, f"snli/{split}.{part}")) for part in ("premise", "hypothesis", "label")]
        return list(map(make_example, *columns))

    train = []
    for line in read_lines(find(data, "snli/train-18k.tsv")):
        label, _, premise, hypothesis = line.split("\t")
        train.append(make_example(premise, hypothesis, label))
    return Splits(train, read_parallel("dev"), read_parallel("test"))


def _babi(data: Path) -> Splits:
    """Read all of bAbI's tasks together. Each example's `line` holds the number of its task."""

    def read(task: int, split: str) -> list[Example]:
        return [replace(example, line=task) for example in _read(find(data, f"babi/en/qa{task}.{split}.txt"))]

    splits = Splits([], [], [])
    for task in _BABI_TASKS:
        train = read(task, "train")
        splits.train.extend(train[:_BABI_TRAINING_QUESTIONS])
        splits.dev.extend(train[_BABI_TRAINING_QUESTIONS:])
        splits.test.extend(read(task, "test"))
    return splits


def _flickr(data: Path, folder: Path) -> Splits:
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        with tarfile.open(find(data, "flickr8k-1k/images.tar")) as archive:
            archive.extractall(partial, filter="data")
        partial.rename(folder)
    captions = _read(find(data, "flickr8k-1k/captions.csv"))
    examples = [replace(example, source=str(folder / example.source)) for example in captions]
    others, test = _hold_out(examples, _FLICKR_TEST_PICTURES)
    train, dev = _hold_out(others, _FLICKR_DEV_PICTURES)
    return Splits(train, dev, test)


def _msvd(data: Path) -> Splits:
    """Read the sample of MSVD. It has so few clips that the same three serve for validation and for testing."""
    feature_files = {}
    for path in find(data, "msvd-sample/features").iterdir():
        clip_id = path.name.partition(".")[0] + ".avi"
        feature_files[clip_id] = str(path)
    examples = []
    for clip in json.loads(read_bytes(find(data, "msvd-sample/captions.json"))):
        if clip["id"] in feature_files:
            examples += [Example(feature_files[clip["id"]], caption) for caption in clip["caption"]]
    train, held_out = _hold_out(examples, _MSVD_HELD_OUT_CLIPS)
    return Splits(train, held_out, held_out)
