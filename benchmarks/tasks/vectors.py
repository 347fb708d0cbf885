"""Scoring sentence vectors: by a probing classifier on TREC and SST-2, and by their cosines on STS-B."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler, normalize

from benchmarks.common.datasets import Splits
from benchmarks.common.rows import Figures, Job
from benchmarks.common.training import Settings, load_splits, scored_examples, train
from seqlens.core.examples import Example

# Gives a vector for each text: an array for a model, and a sparse matrix for counts of words.
Embed = Callable[[list[str]], Any]

_INVERSE_PENALTIES = (0.3, 3, 30)
_SHRINKAGE = 10  # standardised vectors are divided by this


def _probe_accuracy(embed: Embed, splits: Splits, examples: list[Example]) -> float:
    """Return the accuracy of logistic regression on the vectors, with its penalty chosen on validation data."""
    parts = (splits.train, splits.dev, examples)
    vectors = [embed([example.source for example in part]) for part in parts]
    labels = [[example.target for example in part] for part in parts]
    if isinstance(vectors[0], np.ndarray):  # counts of words are sparse, and stay as they are
        scaler = StandardScaler().fit(vectors[0])
        vectors = [scaler.transform(part) / _SHRINKAGE for part in vectors]

    training, validation, scored = zip(vectors, labels, strict=True)
    probes = [LogisticRegression(C=inverse, max_iter=500).fit(*training) for inverse in _INVERSE_PENALTIES]
    best = max(probes, key=lambda probe: probe.score(*validation))
    return 100 * best.score(*scored)


def _similarity_correlation(embed: Embed, splits: Splits, pairs: list[Example]) -> float:
    """Return 100 times Spearman's correlation of the pairs' cosines with their judged similarities."""
    vectors = embed([pair.source for pair in pairs] + [pair.second_source for pair in pairs])
    vectors = vectors - vectors.mean(axis=0) if isinstance(vectors, np.ndarray) else vectors.toarray()
    first, second = np.split(normalize(vectors), 2)
    cosines = (first * second).sum(axis=1)
    similarities = [float(pair.target) for pair in pairs]
    return 100 * float(spearmanr(cosines, similarities).statistic)


_SCORERS = {"trec": _probe_accuracy, "sst2": _probe_accuracy, "stsb": _similarity_correlation}


def score_autoencoder(job: Job, preset: str, settings: Settings, steps: int) -> Figures:
    """Score the vectors of `preset`. For each data set, a model of its own learns from the training sentences alone."""
    figures = {}
    for dataset, score in _SCORERS.items():
        splits = load_splits(job, dataset)
        texts = Splits(_unlabelled(splits.train), _unlabelled(splits.dev), [])
        model = train(job, texts, preset, settings, {"steps": steps}, out=job.folder / dataset)
        figures[dataset.upper()] = score(model.embed, splits, scored_examples(job, splits))
        if dataset == "trec":
            figures["Words restored"] = model.evaluate(texts.dev, beam=1)["token_accuracy"]
    return figures


def score_bag_of_words(job: Job) -> Figures:
    """Score vectors that only mark which words a sentence has."""
    figures = {}
    for dataset, score in _SCORERS.items():
        splits = load_splits(job, dataset)
        counter = CountVectorizer(token_pattern=r"\w+|[^\w\s]", min_df=2, binary=True)
        counter.fit(example.source for example in _unlabelled(splits.train))
        figures[dataset.upper()] = score(counter.transform, splits, scored_examples(job, splits))
    return figures


def _unlabelled(examples: list[Example]) -> list[Example]:
    """Return every sentence of the examples, as an example that is its own target."""
    texts = []
    for example in examples:
        texts += [example.source, example.second_source]
    return [Example(text, text) for text in texts if text]
