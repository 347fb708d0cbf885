"""Measures a table of docs/tasks.md, keeping finished rows. Exits with 1 if a floor is missed, and 2 on an error."""

import random
import sys
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

from benchmarks import tasks_measures as measures
from benchmarks.datasets import Splits
from benchmarks.digits import CLIP_FRAMES
from benchmarks.mechanisms_measures import accuracy
from benchmarks.runner import Figures, Job, Row, Settings, Table, main, trained
from benchmarks.runner import model_settings as _model
from seqlens.core.examples import Example

_FEW_LABELS, _SEEDS = 500, (1, 2, 3)
_NOT_TRAINED = {"training.learning_rate": 1e-12}
_ATTENDING = _model(decoder__attends=True, decoder__hidden=64, attention__heads=1)
_SMALL_LANGUAGE_MODEL = _model(width=128, decoder__hidden=128) | {
    "tokens.target": {"kind": "words", "lowercase": True, "min_count": 2}
}


def _classifier(name: str, **changes: Any) -> Row:
    return Row(name, trained("trec", "classifier", _model(**changes), {"steps": 600}, accuracy))


def _with_few_labels(preset: str, settings: Settings, pretrained: bool, job: Job) -> Figures:
    """The untrained rows start from the same network and vocabulary, after a step that changes nothing."""
    splits = job.load("trec")
    if pretrained:
        base = job.train(splits, preset, settings, {"steps": 600}, out=job.folder / "base")
    else:
        base = job.train(splits, preset, settings | _NOT_TRAINED, {"steps": 1}, out=job.folder / "base")
    scores = []
    for seed in _SEEDS:
        few = replace(splits, train=random.Random(seed).sample(splits.train, _FEW_LABELS))
        model = job.train(
            few, "classifier", {}, {"steps": 150, "seed": seed}, init=base.path, out=job.folder / str(seed)
        )
        scores.append(model.evaluate(job.scored(splits))["accuracy"])
    return {"Mean accuracy": fmean(scores), "Lowest": min(scores), "Highest": max(scores)}


def _unlabelled(splits: Splits) -> Splits:
    def texts(examples: list[Example]) -> list[Example]:
        return [Example(text, text) for each in examples for text in (each.source, each.second_source) if text]

    return Splits(texts(splits.train), texts(splits.dev), [])


def _vectors(preset: str, settings: Settings, steps: int, job: Job) -> Figures:
    """For each data set, a model of its own learns from the training sentences alone."""
    figures = {}
    for name, hooks in measures.PROBES.items():
        texts = _unlabelled(splits := job.load(name))
        model = job.train(texts, preset, settings, {"steps": steps}, out=job.folder / name)
        figures[name.upper()] = hooks(model.embed, splits, job.scored(splits))
        if name == "trec":
            figures["Words restored"] = model.evaluate(texts.dev, beam=1)["token_accuracy"]
    return figures


def _bag_of_words(job: Job) -> Figures:
    from sklearn.feature_extraction.text import CountVectorizer

    figures = {}
    for name, hooks in measures.PROBES.items():
        counter, splits = CountVectorizer(token_pattern=r"\w+|[^\w\s]", min_df=2, binary=True), job.load(name)
        counter.fit(each.source for each in _unlabelled(splits).train)
        figures[name.upper()] = hooks(counter.transform, splits, job.scored(splits))
    return figures


def _form(attends: str, matches: bool) -> Row:
    settings = _model(encoder__attends=attends, encoder__matches=matches)
    return Row(attends + "-matches" * matches, trained("snli", "entailment", settings, {"steps": 1000}, accuracy))


def _clips(name: str, least: Figures, **changes: Any) -> Row:
    settings = _model(**changes) | {"tokens.source.frames": CLIP_FRAMES}
    return Row(name, trained("clips", "video-captioner", settings, {"steps": 1200}, accuracy), least)


TABLES = {
    "texts": Table(
        [
            Row(
                "language-model",
                trained("ptb", "language-model", {}, {"minutes": 5}, measures.likelihood),
                most={"Perplexity": 130},
            ),
            Row("vae", trained("ptb", "vae", {}, {"minutes": 4}, measures.likelihood), {"KL": 5}, {"−ELBO": 113}),
        ]
    ),
    "classifier": Table([Row("trec", trained("trec", "classifier", {}, {"minutes": 1}, accuracy), {"Accuracy": 86})]),
    "encoders": Table(
        [
            _classifier("convolutional"),
            _classifier("lstm", encoder={"kind": "recurrent", "hidden": 64}),
            _classifier("lstmn", encoder={"kind": "recurrent", "hidden": 64, "cell": "lstmn"}),
            _classifier("direct", encoder="direct", decoder__over="mean"),
        ]
    ),
    "pretraining": Table(
        [
            Row(preset + "-untrained" * (not pretrained), partial(_with_few_labels, preset, settings, pretrained))
            for preset, settings in (("language-model", _SMALL_LANGUAGE_MODEL), ("autoencoder", {}))
            for pretrained in (False, True)
        ]
    ),
    "entailment": Table([Row("sick", trained("sick", "entailment", {}, {"minutes": 1}, accuracy), {"Accuracy": 67})]),
    "forms": Table(
        [*(_form(attends, False) for attends in ("never", "last", "word-by-word")), _form("word-by-word", True)]
    ),
    "memory": Table(
        [
            Row(
                "soft",
                trained("babi", "memory-network", {}, {"minutes": 3}, measures.babi_errors),
                most={"Mean error": 18},
            ),
            Row(
                "supervised",
                trained(
                    "babi",
                    "memory-network",
                    _model(encoder__lookup="supervised", decoder__feed_forward=200),
                    {"steps": 6000, "restarts": 1},
                    measures.babi_errors,
                ),
            ),
        ]
    ),
    "vectors": Table(
        [
            Row("untrained", partial(_vectors, "autoencoder", _NOT_TRAINED, 1)),
            Row("bag-of-words", _bag_of_words),
            *(
                Row(preset, partial(_vectors, preset, {}, 1000), {"Gain": 3})
                for preset in ("autoencoder", "denoising-autoencoder")
            ),
            Row("attending", partial(_vectors, "autoencoder", _ATTENDING, 1000)),
        ],
        lambda row, first: {"Gain": row["TREC"] - first["TREC"]},
    ),
    "photographs": Table(
        [
            Row(
                "resnet-50",
                trained(
                    "flickr",
                    "image-captioner",
                    {"tokens.source.backbone": "microsoft/resnet-50"},
                    {"steps": 600},
                    measures.against_shuffled,
                ),
                {"BLEU gain": 3},
            )
        ]
    ),
    "strips": Table(
        [
            Row(
                "soft",
                trained("strips", "image-captioner", {}, {"minutes": 1}, measures.reading_digits),
                {"Accuracy": 85},
            ),
            Row(
                "hard",
                trained(
                    "strips",
                    "image-captioner",
                    _model(attention__weighting="hard"),
                    {"steps": 1500},
                    measures.reading_digits,
                ),
            ),
        ]
    ),
    "clips": Table(
        [
            _clips("attention", {"Accuracy": 85}),
            _clips("mean-pooling", {}, decoder={"kind": "plain", "hidden": 128, "encoding": "input"}),
        ]
    ),
    "features": Table([Row("msvd", trained("msvd", "video-captioner", {}, {"steps": 200}, measures.fit_and_held_out))]),
}

if __name__ == "__main__":
    sys.exit(main("tasks", __doc__, TABLES))
