"""The data sets of docs/models.md, and what is measured on each."""

import gzip
import random
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from sacrebleu.metrics import BLEU

from benchmarks.errors import BenchmarkError
from seqlens.core.examples import Example, group_references
from seqlens.core.predictor import SearchOptions
from seqlens.data.reading import ReadOptions, open_data
from seqlens.metrics.evaluation import perplexity
from seqlens.workflows.model import Model

Figures = dict[str, float]
_NAME = re.compile(r"(?<=\bname\[)[^\]]+")
_WORD = re.compile(r"\w+")
_SCAN_HELD_OUT = 500


@dataclass(frozen=True)
class Splits:
    train: list[Example]
    dev: list[Example]
    test: list[Example]


def find(data: Path | None, name: str) -> Path:
    for path in (data / name, data / f"{name}.gz") if data else ():
        if path.exists():
            return path
    raise BenchmarkError(f"Found no {name}. Give the folder that holds it as --data or SEQLENS_DATA.")


def lines(data: Path | None, name: str) -> list[str]:
    path = find(data, name)
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode().splitlines()


def load(name: str, data: Path | None) -> Splits:
    def read(pattern: str, splits: tuple[str, str, str], **options: str) -> Splits:
        paths = ([find(data, each) for each in pattern.format(split).split()] for split in splits)
        return Splits(*(list(open_data(each, ReadOptions(**options))) for each in paths))

    if name.startswith("scan/"):
        train, test = (
            [Example(*line.removeprefix("IN: ").split(" OUT: ")) for line in lines(data, f"{name}.{split}.txt")]
            for split in ("train", "test")
        )
        # There is no validation split. The bare "jump" is what its split trains on, so it is never held out.
        held = set(random.Random(0).sample(sorted({each.source for each in train} - {"jump"}), _SCAN_HELD_OUT))
        return Splits(*([each for each in train if (each.source in held) == side] for side in (False, True)), test)
    if name == "ptb":  # a language model: every source is the same
        texts = (lines(data, f"ptb/{split}.txt") for split in ("train", "valid", "test"))
        return Splits(*([Example(".", line.strip()) for line in text] for text in texts))
    if name == "turkish":
        return read("sigmorphon2017/turkish.{}.tsv", ("train-medium", "dev", "test"), features="3")
    if name == "multi30k":
        return read("multi30k/{0}.en multi30k/{0}.fr", ("train", "val", "test_2016_flickr"))
    return read({"french": "g2p2021/fre.{}.tsv", "e2e": "e2e/{}.csv"}[name], ("train", "dev", "test"))


def word_error(model: Model, examples: list[Example], train: list[Example]) -> Figures:
    return {"Word error": 100 - model.evaluate(examples)["accuracy"]}


def accuracy(model: Model, examples: list[Example], train: list[Example]) -> Figures:
    return {"Accuracy": model.evaluate(examples)["accuracy"]}


def exact_perplexity(model: Model, examples: list[Example], train: list[Example]) -> Figures:
    return {"Perplexity": perplexity(model.predictor, examples)}


def by_length(model: Model, examples: list[Example], train: list[Example]) -> Figures:
    scores = model.evaluate(examples)
    key, title = ("bleu", "BLEU") if model.predictor.target_units == "words" else ("edit_error", "Edit error")
    groups = {f"{group['min_length']}–{group['max_length']}": group[key] for group in scores["by_length"]}
    return {title: scores[key], **groups}


def under_shuffling(model: Model, examples: list[Example], train: list[Example]) -> Figures:
    chance, sources = random.Random(0), [example.source for example in examples]
    shuffled = {source: "".join(chance.sample(source, len(source))) for source in sources}
    pairs = [(source, other) for source, other in shuffled.items() if other != source and " " not in source]
    before, after = (model.predict(side) for side in zip(*pairs, strict=True))
    same = sum(one == other for one, other in zip(before, after, strict=True))
    return word_error(model, examples, train) | {"Same output after shuffling": 100 * same / len(pairs)}


def rare_words(model: Model, examples: list[Example], train: list[Example]) -> Figures:
    """The share of the references' words that the outputs have, by how often training showed them."""
    counts = Counter(word for example in train for word in _WORD.findall(example.target.lower()))
    wanted, found = Counter[str](), Counter[str]()
    outputs = model.predict([example.source for example in examples])
    for example, output in zip(examples, outputs, strict=True):
        ours, theirs = (Counter(_WORD.findall(text.lower())) for text in (output, example.target))
        for word, count in theirs.items():
            group = "Recall, unseen" if not counts[word] else "seen 1–5 times" if counts[word] <= 5 else "the rest"
            wanted[group] += count
            found[group] += min(count, ours[word])
    recalls = {group: 100 * found[group] / wanted[group] for group in sorted(wanted)}
    return {"BLEU": BLEU().corpus_score(outputs, [[example.target for example in examples]]).score, **recalls}


def names_and_bleu(model: Model, examples: list[Example], train: list[Example]) -> Figures:
    """Each input gets a name of its own: one to three made-up words that training never showed."""
    inputs, references = group_references(examples)
    outputs = [found.text for found in model.predictor.search(inputs, SearchOptions())]
    streams = [[each[n] if n < len(each) else None for each in references] for n in range(max(map(len, references)))]
    seen = {word.lower() for each in train for word in _WORD.findall(f"{each.source} {each.target}")}
    chance = random.Random(0)

    def new_word() -> str:
        word = "".join(chance.choice("bdfgklmnprstvz") + chance.choice("aeiou") for _ in range(3))
        return new_word() if word in seen else word.title()

    names = [" ".join(new_word() for _ in range(chance.randint(1, 3))) for _ in inputs]
    renamed = [Example(_NAME.sub(name, each.source)) for name, each in zip(names, inputs, strict=True)]
    answers = model.predictor.search(renamed, SearchOptions())
    named = sum(name in answer.text for name, answer in zip(names, answers, strict=True))
    return {"Unseen name": 100 * named / len(names), "BLEU": BLEU(lowercase=True).corpus_score(outputs, streams).score}
