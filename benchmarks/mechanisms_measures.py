"""What is measured for the tables of docs/models.md."""

import random
import re
from collections import Counter

from sacrebleu.metrics import BLEU

from benchmarks.datasets import Splits
from benchmarks.runner import Figures
from seqlens.core.examples import Example, group_references
from seqlens.core.predictor import SearchOptions
from seqlens.workflows.model import Model

_NAME = re.compile(r"(?<=\bname\[)[^\]]+")
_WORD = re.compile(r"\w+")


def word_error(model: Model, examples: list[Example], splits: Splits) -> Figures:
    return {"Word error": 100 - model.evaluate(examples)["accuracy"], "Steps": model.info.history[-1]["step"]}


def accuracy(model: Model, examples: list[Example], splits: Splits) -> Figures:
    return {"Accuracy": model.evaluate(examples)["accuracy"]}


def accuracy_and_validation(model: Model, examples: list[Example], splits: Splits) -> Figures:
    return accuracy(model, examples, splits) | {"On validation": model.evaluate(splits.dev)["accuracy"]}


def exact_perplexity(model: Model, examples: list[Example], splits: Splits) -> Figures:
    return {"Perplexity": model.evaluate(examples)["perplexity"]}


def by_length(model: Model, examples: list[Example], splits: Splits) -> Figures:
    scores = model.evaluate(examples)
    key, title = ("bleu", "BLEU") if model.predictor.target_units == "words" else ("edit_error", "Edit error")
    groups = {f"{group['min_length']}–{group['max_length']}": group[key] for group in scores["by_length"]}
    return {title: scores[key], **groups}


def under_shuffling(model: Model, examples: list[Example], splits: Splits) -> Figures:
    chance, sources = random.Random(0), [example.source for example in examples]
    shuffled = {source: "".join(chance.sample(source, len(source))) for source in sources}
    pairs = [(source, other) for source, other in shuffled.items() if other != source and " " not in source]
    before, after = (model.predict(side) for side in zip(*pairs, strict=True))
    same = sum(one == other for one, other in zip(before, after, strict=True))
    return word_error(model, examples, splits) | {"Same output after shuffling": 100 * same / len(pairs)}


def rare_words(model: Model, examples: list[Example], splits: Splits) -> Figures:
    """The share of the references' words that the outputs have, by how often training showed them."""
    counts = Counter(word for example in splits.train for word in _WORD.findall(example.target.lower()))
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


def names_and_bleu(model: Model, examples: list[Example], splits: Splits) -> Figures:
    """Each input gets a name of its own: one to three made-up words that training never showed."""
    inputs, references = group_references(examples)
    outputs = [found.text for found in model.predictor.search(inputs, SearchOptions())]
    streams = [[each[n] if n < len(each) else None for each in references] for n in range(max(map(len, references)))]
    seen = {word.lower() for each in splits.train for word in _WORD.findall(f"{each.source} {each.target}")}
    chance = random.Random(0)

    def new_word() -> str:
        word = "".join(chance.choice("bdfgklmnprstvz") + chance.choice("aeiou") for _ in range(3))
        return new_word() if word in seen else word.title()

    names = [" ".join(new_word() for _ in range(chance.randint(1, 3))) for _ in inputs]
    renamed = [Example(_NAME.sub(name, each.source)) for name, each in zip(names, inputs, strict=True)]
    answers = model.predictor.search(renamed, SearchOptions())
    named = sum(name in answer.text for name, answer in zip(names, answers, strict=True))
    return {"Unseen name": 100 * named / len(names), "BLEU": BLEU(lowercase=True).corpus_score(outputs, streams).score}
