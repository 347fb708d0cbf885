"""How the suite `mechanisms` scores a trained model. Each public function is a `Scoring`."""

import random
import re
from collections import Counter
from itertools import zip_longest

from sacrebleu.metrics import BLEU

from benchmarks.common.datasets import Splits
from benchmarks.common.rows import Figures
from benchmarks.common.training import accuracy
from seqlens import Model
from seqlens.core.examples import Example, group_references

_RESTAURANT_NAME = re.compile(r"(?<=\bname\[)[^\]]+")  # in a record of E2E, such as "name[The Mill], area[riverside]"
_WORD = re.compile(r"\w+")
_RARE_COUNT = 5
_CONSONANTS = "bdfgklmnprstvz"
_VOWELS = "aeiou"


def word_error(model: Model, examples: list[Example], splits: Splits) -> Figures:
    """Score the percentage of outputs with any mistake, and report the speed of training."""
    speed = model.info.history[-1]["tokens_per_second"]
    return {"Word error": 100 - model.evaluate(examples)["accuracy"], "Tokens/s": speed}


def accuracy_and_validation(model: Model, examples: list[Example], splits: Splits) -> Figures:
    return accuracy(model, examples, splits) | {"On validation": model.evaluate(splits.dev)["accuracy"]}


def perplexity(model: Model, examples: list[Example], splits: Splits) -> Figures:
    return {"Perplexity": model.evaluate(examples)["perplexity"]}


def edits_by_length(model: Model, examples: list[Example], splits: Splits) -> Figures:
    """Score the edits for each 100 target tokens, over all examples and for each range of source lengths."""
    scores = model.evaluate(examples)
    figures = {"Edit error": scores["edit_error"]}
    for group in scores["by_length"]:
        figures[f"Edit error, length {group['min_length']}–{group['max_length']}"] = group["edit_error"]
    return figures


def under_shuffling(model: Model, examples: list[Example], splits: Splits) -> Figures:
    """Score the word error, and the percentage of outputs that stay the same when a word's letters are shuffled."""
    rng = random.Random(0)
    shuffled = {example.source: "".join(rng.sample(example.source, len(example.source))) for example in examples}
    words = [source for source in shuffled if shuffled[source] != source and " " not in source]
    before = model.predict(words)
    after = model.predict([shuffled[word] for word in words])
    unchanged = sum(first == second for first, second in zip(before, after, strict=True))
    return word_error(model, examples, splits) | {"Same output after shuffling": 100 * unchanged / len(words)}


def recall_by_frequency(model: Model, examples: list[Example], splits: Splits) -> Figures:
    """Score BLEU, and the share of the references' words that the outputs have, by how often training showed them."""
    training_counts = Counter[str]()
    for example in splits.train:
        training_counts.update(_words(example.target))

    outputs = model.predict([example.source for example in examples])
    references = [example.target for example in examples]
    wanted = Counter[str]()
    recalled = Counter[str]()
    for output, reference in zip(outputs, references, strict=True):
        output_counts = Counter(_words(output))
        for word, count in Counter(_words(reference)).items():
            group = _frequency_group(training_counts[word])
            wanted[group] += count
            recalled[group] += min(count, output_counts[word])

    recalls = {f"Recall, {group}": 100 * recalled[group] / wanted[group] for group in sorted(wanted)}
    return {"BLEU": BLEU().corpus_score(outputs, [references]).score, **recalls}


def unseen_names_and_bleu(model: Model, examples: list[Example], splits: Splits) -> Figures:
    """Score the percentage of outputs that hold a made-up restaurant name, and BLEU on the unchanged records."""
    inputs, references = group_references(examples)
    records = [example.source for example in inputs]
    # sacreBLEU takes all first references, then all second ones, and so on, with None where a record has no more.
    streams = [list(stream) for stream in zip_longest(*references)]
    bleu = BLEU(lowercase=True).corpus_score(model.predict(records), streams).score

    names = _make_up_names(len(records), splits.train)
    renamed = [_RESTAURANT_NAME.sub(name, record) for name, record in zip(names, records, strict=True)]
    copied = sum(name in output for name, output in zip(names, model.predict(renamed), strict=True))
    return {"Unseen name": 100 * copied / len(names), "BLEU": bleu}


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def _frequency_group(training_count: int) -> str:
    if training_count == 0:
        return "unseen words"
    if training_count <= _RARE_COUNT:
        return f"words seen 1–{_RARE_COUNT} times"
    return "words seen more often"


def _make_up_names(count: int, training: list[Example]) -> list[str]:
    """Return `count` names, each of one to three words that training never showed."""
    seen = set()
    for example in training:
        seen.update(word.lower() for word in _WORD.findall(f"{example.source} {example.target}"))
    rng = random.Random(0)

    def new_word() -> str:
        while True:
            word = "".join(rng.choice(_CONSONANTS) + rng.choice(_VOWELS) for _ in range(3))
            if word not in seen:
                return word.title()

    names = []
    for _ in range(count):
        length = rng.randint(1, 3)
        names.append(" ".join(new_word() for _ in range(length)))
    return names
