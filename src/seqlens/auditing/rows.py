"""Turning examples into the pairs that are judged, by what they share with one another."""

import math
import random
from collections import Counter
from collections.abc import Sequence

from seqlens.auditing.features import Pair
from seqlens.core.examples import Example

_BLOCKS = 32
_MIN_INPUTS_IN_BLOCK = 3


def as_pairs(examples: Sequence[Example], folds: int) -> list[Pair]:
    """Return a pair for each example. Its block's number, modulo `folds`, is its fold.

    Rows with one input share a block. The inputs are dealt out at random, since a file's order may have a period.
    """
    inputs = list(dict.fromkeys(example.input for example in examples))
    random.Random(0).shuffle(inputs)
    blocks = folds * math.ceil(min(_BLOCKS, len(inputs) / _MIN_INPUTS_IN_BLOCK) / folds)
    block_of = {key: index % blocks for index, key in enumerate(inputs)}
    inputs_with = Counter(target for _, target in {(example.input, example.target) for example in examples})
    pairs = []
    for row, example in enumerate(examples):
        nearby = examples[max(row - 1, 0) : row + 2]
        with_neighbour = any(other.target == example.target and other.input != example.input for other in nearby)
        pairs.append(Pair(example, block_of[example.input], inputs_with[example.target] > 1, with_neighbour))
    return pairs
