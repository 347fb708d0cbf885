"""The suite `tasks`, which trains the presets that do something other than turn one text into another."""

import random
from dataclasses import replace
from functools import partial
from statistics import fmean

from benchmarks.common.digits import CLIP_FRAMES
from benchmarks.common.rows import Baseline, Figures, Job, Row, Suite, at_least, at_most
from benchmarks.common.training import (
    Settings,
    TrainAndScore,
    accuracy,
    add_trial_options,
    load_splits,
    scored_examples,
    train,
)
from benchmarks.tasks import measures, vectors

_UNTRAINED = {"training.learning_rate": 1e-12}  # with one step, this builds a network and changes nothing in it
_FEW_LABELS = 500
_FEW_LABELS_SEEDS = (1, 2, 3)


def _texts() -> list[Row]:
    """Model the sentences of the Penn Treebank."""
    language_model = TrainAndScore("ptb", "language-model", {"minutes": 5}, measures.likelihood_and_filling)
    vae = TrainAndScore("ptb", "vae", {"minutes": 4}, partial(measures.likelihood_and_filling, samples=10))
    return [
        Row("texts/language-model", language_model, [at_most("Perplexity", 130)]),
        Row("texts/vae", vae, [at_least("KL", 5), at_most("−ELBO", 113)]),
    ]


def _classifiers() -> list[Row]:
    """Classify TREC's questions: with the preset as it is, and then with each kind of encoder."""

    def encoder_row(name: str, settings: Settings) -> Row:
        return Row(f"encoders/{name}", TrainAndScore("trec", "classifier", {"steps": 600}, accuracy, settings))

    preset = TrainAndScore("trec", "classifier", {"minutes": 1}, accuracy)
    return [
        Row("classifier/trec", preset, [at_least("Accuracy", 86)]),
        encoder_row("convolutional", {}),
        encoder_row("lstm", {"model.encoder": {"kind": "recurrent", "hidden": 64}}),
        encoder_row("lstmn", {"model.encoder": {"kind": "recurrent", "hidden": 64, "cell": "lstmn"}}),
        encoder_row("direct", {"model.encoder": "direct", "model.decoder.over": "mean"}),
    ]


def _pretraining() -> list[Row]:
    """Test whether a model of TREC's questions is a better start for a classifier than an untrained one."""

    def row(name: str, preset: str, settings: Settings, steps: int) -> Row:
        return Row(f"pretraining/{name}", partial(_classify_few_labels, preset=preset, settings=settings, steps=steps))

    small = {
        "model.width": 128,
        "model.decoder.hidden": 128,
        "tokens.target": {"kind": "words", "lowercase": True, "min_count": 2},
    }
    return [
        row("language-model-untrained", "language-model", small | _UNTRAINED, steps=1),
        row("language-model", "language-model", small, steps=600),
        row("autoencoder-untrained", "autoencoder", _UNTRAINED, steps=1),
        row("autoencoder", "autoencoder", {}, steps=600),
    ]


def _classify_few_labels(job: Job, preset: str, settings: Settings, steps: int) -> Figures:
    """Pretrain `preset` for `steps`, and then train a classifier from it for each of several draws of few labels."""
    splits = load_splits(job, "trec")
    base = train(job, splits, preset, settings, {"steps": steps}, out=job.folder / "base")
    accuracies = []
    for seed in _FEW_LABELS_SEEDS:
        few = replace(splits, train=random.Random(seed).sample(splits.train, _FEW_LABELS))
        budget = {"steps": 150, "seed": seed}
        model = train(job, few, "classifier", {}, budget, out=job.folder / str(seed), init=base.path)
        accuracies.append(model.evaluate(scored_examples(job, splits))["accuracy"])
    return {"Mean accuracy": fmean(accuracies), "Lowest": min(accuracies), "Highest": max(accuracies)}


def _entailment() -> list[Row]:
    """Judge entailment: on SICK with the preset as it is, and on SNLI with each form of its attention."""

    def form_row(name: str, attends: str, matches: bool = False) -> Row:
        settings = {"model.encoder.attends": attends, "model.encoder.matches": matches}
        return Row(f"forms/{name}", TrainAndScore("snli", "entailment", {"steps": 1000}, accuracy, settings))

    preset = TrainAndScore("sick", "entailment", {"minutes": 1}, accuracy)
    return [
        Row("entailment/sick", preset, [at_least("Accuracy", 67)]),
        form_row("never", "never"),
        form_row("last", "last"),
        form_row("word-by-word", "word-by-word"),
        form_row("word-by-word-matches", "word-by-word", matches=True),
    ]


def _memory() -> list[Row]:
    """Answer the questions of all 20 bAbI tasks with one memory network."""
    soft = TrainAndScore("babi", "memory-network", {"minutes": 3}, measures.babi_errors)
    supervised = replace(
        soft,
        budget={"steps": 6000, "restarts": 1},
        settings={"model.encoder.lookup": "supervised", "model.decoder.feed_forward": 200},
    )
    return [
        Row("memory/soft", soft, [at_most("Mean error", 18)]),
        Row("memory/supervised", supervised),
    ]


def _vectors() -> list[Row]:
    """Compare the sentence vectors of autoencoders with those of an untrained encoder, and with a bag of words."""

    def gain(figures: Figures, untrained: Figures) -> Figures:
        return {"Gain": figures["TREC"] - untrained["TREC"]}

    def measure(preset: str, settings: Settings, steps: int = 1000) -> partial[Figures]:
        return partial(vectors.score_autoencoder, preset=preset, settings=settings, steps=steps)

    attending = {"model.decoder.attends": True, "model.decoder.hidden": 64, "model.attention.heads": 1}
    baseline = Baseline("vectors/untrained", gain)
    targets = [at_least("Gain", 3)]
    return [
        Row("vectors/untrained", measure("autoencoder", _UNTRAINED, steps=1)),
        Row("vectors/bag-of-words", vectors.score_bag_of_words, baseline=baseline),
        Row("vectors/autoencoder", measure("autoencoder", {}), targets, baseline),
        Row("vectors/denoising-autoencoder", measure("denoising-autoencoder", {}), targets, baseline),
        Row("vectors/attending", measure("autoencoder", attending), baseline=baseline),
    ]


def _pictures() -> list[Row]:
    """Caption photographs, and read strips of digits."""
    backbone = {"tokens.source.backbone": "microsoft/resnet-50"}
    photographs = TrainAndScore("flickr", "image-captioner", {"steps": 600}, measures.against_shuffled, backbone)
    soft = TrainAndScore("strips", "image-captioner", {"minutes": 1}, measures.attention_on_digits)
    hard = replace(soft, budget={"steps": 1500}, settings={"model.attention.weighting": "hard"})
    return [
        Row("photographs/resnet-50", photographs, [at_least("BLEU gain", 3)]),
        Row("strips/soft", soft, [at_least("Accuracy", 85)]),
        Row("strips/hard", hard),
    ]


def _videos() -> list[Row]:
    """Caption clips of moving digits, and real clips that are given as features."""
    all_frames = {"tokens.source.frames": CLIP_FRAMES}
    no_attention = {"model.decoder": {"kind": "plain", "hidden": 128, "encoding": "input"}}
    attention = TrainAndScore("clips", "video-captioner", {"steps": 1200}, accuracy, all_frames)
    features = TrainAndScore("msvd", "video-captioner", {"steps": 200}, measures.training_and_held_out_bleu)
    return [
        Row("clips/attention", attention, [at_least("Accuracy", 85)]),
        Row("clips/mean-pooling", replace(attention, settings=no_attention | all_frames)),
        Row("features/msvd", features),
    ]


ROWS = [*_texts(), *_classifiers(), *_pretraining(), *_entailment(), *_memory(), *_vectors(), *_pictures(), *_videos()]
SUITE = Suite(lambda options: ROWS, add_trial_options)
