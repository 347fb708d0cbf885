"""How the suite `tasks` scores a trained model. Each public function is a `Scoring`."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from benchmarks.common.datasets import Splits
from benchmarks.common.digits import DIGIT_SIDE
from benchmarks.common.rows import Figures
from seqlens import Model
from seqlens.core.examples import Example
from seqlens.core.predictor import SearchOptions

# The figures' names for the keys of `Model.evaluate`. A language model has only the first.
_LIKELIHOOD_FIGURES = {
    "perplexity": "Perplexity",
    "negative_elbo": "−ELBO",
    "kl": "KL",
    "importance_nll": "Weighted NLL",
    "active_units": "Active units",
}
_FILLED_SENTENCES = 300
_SHORTEST_FILLED = 10  # words
_WORDS_PER_GAP = 5
_FILLING_BEAM = 5
_BABI_FAILED_ABOVE = 5  # percent error, as bAbI's authors count


def likelihood_and_filling(
    model: Model, examples: list[Example], splits: Splits, samples: int | None = None
) -> Figures:
    """Score how likely the model finds the texts, and how well it fills gaps. Only a VAE takes `samples`."""
    scores = model.evaluate(examples, samples=samples)
    figures = {name: scores[key] for key, name in _LIKELIHOOD_FIGURES.items() if key in scores}
    return figures | _filling(model, examples)


def _filling(model: Model, examples: list[Example]) -> Figures:
    """Remove a fifth of each sentence, at its end as in Bowman et al. 2016 or scattered, and score the restoration."""
    rng = random.Random(0)
    sentences = [example.source.split() for example in examples]
    long_enough = [words for words in sentences if len(words) >= _SHORTEST_FILLED]
    sentences = rng.sample(long_enough, _FILLED_SENTENCES)

    gaps_at_end = []
    scattered_gaps = []
    for words in sentences:
        positions = range(len(words))
        count = len(words) // _WORDS_PER_GAP
        gaps_at_end.append(positions[-count:])
        scattered_gaps.append(rng.sample(positions, count))
    return {
        "Words restored, at the end": _percent_restored(model, sentences, gaps_at_end),
        "Words restored, scattered": _percent_restored(model, sentences, scattered_gaps),
    }


def _percent_restored(model: Model, sentences: list[list[str]], gaps: Sequence[Sequence[int]]) -> float:
    """Return the percentage of words that the model restores. `gaps` holds the positions to blank in each sentence."""
    texts = []
    for words, positions in zip(sentences, gaps, strict=True):
        blanked = list(words)
        for position in positions:
            blanked[position] = "_"
        texts.append(" ".join(blanked))

    restored = []
    for words, positions, output in zip(sentences, gaps, model.fill(texts, beam=_FILLING_BEAM), strict=True):
        filled = output.split()
        restored += [filled[position] == words[position] for position in positions]
    return 100 * fmean(restored)


def babi_errors(model: Model, examples: list[Example], splits: Splits) -> Figures:
    """Score the error in percent on each bAbI task, whose number is in `Example.line`, and over all tasks."""
    mistakes = defaultdict(list)
    for example, prediction in zip(examples, model.predictor.search(examples, SearchOptions()), strict=True):
        mistakes[example.line].append(prediction.text != example.target)
    errors = {f"Error, task {task}": 100 * fmean(wrong) for task, wrong in mistakes.items()}
    failed = [error for error in errors.values() if error > _BABI_FAILED_ABOVE]
    return {"Mean error": fmean(errors.values()), "Failed tasks": len(failed), **errors}


def against_shuffled(model: Model, examples: list[Example], splits: Splits) -> Figures:
    """Score the captions with their own pictures, and with each picture replaced by another of the test set."""
    pictures = list(dict.fromkeys(example.source for example in examples))
    random.Random(0).shuffle(pictures)
    next_picture = dict(zip(pictures, pictures[1:] + pictures[:1], strict=True))
    scores = model.evaluate(examples)
    shuffled = model.evaluate([replace(example, source=next_picture[example.source]) for example in examples])
    return {
        "BLEU": scores["bleu"],
        "BLEU, shuffled": shuffled["bleu"],
        "Perplexity": scores["perplexity"],
        "Perplexity, shuffled": shuffled["perplexity"],
        "BLEU gain": scores["bleu"] - shuffled["bleu"],
    }


def attention_on_digits(model: Model, examples: list[Example], splits: Splits) -> Figures:
    """Score the accuracy on strips of digits, and the percentage of steps that attend to the digit being written.

    A step does so if the middle of the grid's cell with the most weight lies within that digit.
    """
    media_shape = model.predictor.tokenizers.media_shape
    columns = media_shape.grid[1]
    width = media_shape.shape[1]
    on_digit = []
    for prediction in model.search([example.source for example in examples]):
        for step, cell in enumerate(prediction.candidates[0].source_positions):
            middle = (cell % columns + 0.5) * width / columns
            on_digit.append(middle // DIGIT_SIDE == step)
    return {"Accuracy": model.evaluate(examples)["accuracy"], "On the digit": 100 * fmean(on_digit)}


def training_and_held_out_bleu(model: Model, examples: list[Example], splits: Splits) -> Figures:
    return {
        "BLEU, training clips": model.evaluate(splits.train)["bleu"],
        "BLEU, held-out clips": model.evaluate(examples)["bleu"],
    }
