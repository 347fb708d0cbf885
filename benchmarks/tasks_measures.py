"""What is measured for the tables of docs/tasks.md."""

import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

import numpy as np

from benchmarks.datasets import Splits
from benchmarks.digits import SIDE
from benchmarks.runner import Figures
from seqlens.core.examples import Example
from seqlens.core.predictor import SearchOptions
from seqlens.workflows.model import Model

Embed = Callable[[list[str]], np.ndarray]
_FILLED, _SHORTEST_FILLED, _GAP_SHARE = 300, 10, 5
_VAE_SAMPLES = 10
_FAILED_ABOVE = 5  # percent error, as bAbI's authors count


def likelihood(model: Model, examples: list[Example], splits: Splits) -> Figures:
    scores = model.evaluate(examples, samples=_VAE_SAMPLES)
    names = {"perplexity": "Perplexity", "negative_elbo": "−ELBO", "kl": "KL", "importance_nll": "Weighted NLL"}
    return {name: scores[key] for key, name in (names | {"active_units": "Active"}).items() if key in scores} | filling(
        model, examples
    )


def filling(model: Model, examples: list[Example]) -> Figures:
    """Words restored, when a fifth of a sentence is missing: its end, as in Bowman et al. 2016, or scattered words."""
    chance, figures = random.Random(0), {}
    sentences = chance.sample(
        [words for each in examples if len(words := each.source.split()) >= _SHORTEST_FILLED], _FILLED
    )
    for name, choose in (
        ("Filled: end", lambda n: range(n - n // _GAP_SHARE, n)),
        ("scattered", lambda n: chance.sample(range(n), n // _GAP_SHARE)),
    ):
        gaps = [choose(len(words)) for words in sentences]
        texts = [
            " ".join("_" if n in own else word for n, word in enumerate(words))
            for words, own in zip(sentences, gaps, strict=True)
        ]
        rows = zip(sentences, gaps, map(str.split, model.fill(texts, beam=5)), strict=True)
        figures[name] = 100 * fmean(filled[n] == words[n] for words, own, filled in rows for n in own)
    return figures


def babi_errors(model: Model, examples: list[Example], splits: Splits) -> Figures:
    wrong = defaultdict(list)
    for example, found in zip(examples, model.predictor.search(examples, SearchOptions()), strict=True):
        wrong[example.line].append(100 * (found.text != example.target))
    errors = {str(task): fmean(each) for task, each in wrong.items()}
    return {
        "Mean error": fmean(errors.values()),
        "Failed": sum(each > _FAILED_ABOVE for each in errors.values()),
        **errors,
    }


def against_shuffled(model: Model, examples: list[Example], splits: Splits) -> Figures:
    """The same model and captions, with each picture replaced by another of the test set."""
    pictures = list(dict.fromkeys(example.source for example in examples))
    random.Random(0).shuffle(pictures)
    other = dict(zip(pictures, pictures[1:] + pictures[:1], strict=True))
    own, shuffled = (
        model.evaluate(examples),
        model.evaluate([replace(each, source=other[each.source]) for each in examples]),
    )
    keys = {"BLEU": "bleu", "Perplexity": "perplexity"}
    return {
        name + suffix: scores[key]
        for name, key in keys.items()
        for suffix, scores in (("", own), (", shuffled", shuffled))
    } | {"BLEU gain": own["bleu"] - shuffled["bleu"]}


def reading_digits(model: Model, examples: list[Example], splits: Splits) -> Figures:
    """Attention is on the right digit if the middle of the cell with the most weight lies within it."""
    media_shape, on_digit = model.predictor.tokenizers.media_shape, []
    columns = media_shape.grid[1]
    for found in model.search([example.source for example in examples]):
        middles = (
            (place % columns + 0.5) * media_shape.shape[1] / columns for place in found.candidates[0].source_positions
        )
        on_digit += [middle // SIDE == number for number, middle in enumerate(middles)]
    return {"Accuracy": model.evaluate(examples)["accuracy"], "On the digit": 100 * fmean(on_digit)}


def fit_and_held_out(model: Model, examples: list[Example], splits: Splits) -> Figures:
    return {
        "BLEU, training clips": model.evaluate(splits.train)["bleu"],
        "held-out clips": model.evaluate(examples)["bleu"],
    }


def classifying(embed: Embed, splits: Splits, examples: list[Example]) -> float:
    """The accuracy of logistic regression, with its penalty chosen on validation data."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    sets = [
        (embed([e.source for e in each]), [e.target for e in each]) for each in (splits.train, splits.dev, examples)
    ]
    if isinstance(sets[0][0], np.ndarray):  # counts of words are sparse, and stay as they are
        scaler = StandardScaler().fit(sets[0][0])
        sets = [(scaler.transform(vectors) / 10, labels) for vectors, labels in sets]
    fits = [LogisticRegression(C=strength, max_iter=500).fit(*sets[0]) for strength in (0.3, 3, 30)]
    return 100 * max(fits, key=lambda fit: fit.score(*sets[1])).score(*sets[2])


def similarity(embed: Embed, splits: Splits, pairs: list[Example]) -> float:
    """Spearman's correlation of the cosines with the judged similarities."""
    from scipy.stats import spearmanr
    from sklearn.preprocessing import normalize

    vectors = embed([pair.source for pair in pairs] + [pair.second_source for pair in pairs])
    vectors = normalize(vectors - vectors.mean(axis=0) if isinstance(vectors, np.ndarray) else vectors.toarray())
    cosines = (vectors[: len(pairs)] * vectors[len(pairs) :]).sum(axis=1)
    return 100 * float(spearmanr(cosines, [float(pair.target) for pair in pairs]).statistic)


PROBES = {"trec": classifying, "sst2": classifying, "stsb": similarity}
