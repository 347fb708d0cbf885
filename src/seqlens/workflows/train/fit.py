"""Measuring how a network fits its data at the end of training."""

import math
import random
from collections.abc import Sequence

import numpy as np

from seqlens.core.examples import Example
from seqlens.core.training_record import Fit
from seqlens.data.splits import DataSplits
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.evaluation import perplexity

# Each is the most examples in a sample, and the most characters.
_FOR_LOSS = (500, 30_000)
_FOR_LENGTHS = (2000, 300_000)
_NEARLY_ALL = 0.995
_DIGITS = 4


def measure_fit(predictor: NeuralPredictor, splits: DataSplits) -> Fit | None:
    """Return the losses and the lengths, or None if no example of a sample can be read."""
    losses = []
    for examples in (splits.sample, splits.valid):
        found = perplexity(predictor, _sample(examples, *_FOR_LOSS))
        if found is None or not math.isfinite(found):
            return None
        losses.append(round(math.log(found), _DIGITS))
    lengths = [predictor.lengths(example) for example in _sample(splits.sample, *_FOR_LENGTHS)]
    longest_source, longest_target = np.quantile(lengths, _NEARLY_ALL, axis=0, method="higher").tolist()
    return Fit(losses[0], losses[1], longest_source, longest_target)


def _sample(examples: Sequence[Example], most: int, characters: int) -> list[Example]:
    sample = []
    for example in random.Random(0).sample(examples, min(most, len(examples))):
        sample.append(example)
        characters -= len(example.source) + len(example.target or "")
        if characters < 0:
            break
    return sample
