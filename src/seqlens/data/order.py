"""Measuring whether targets follow the order of their sources, as a pronunciation follows its spelling."""

import math
import unicodedata
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Indel

from seqlens.core.examples import Example

_MAX_CELLS = 2000  # a pair whose lengths have a greater product is no pair of words, and is not measured
_ROUNDS = 5
_STRETCH = 3  # characters


def order_kept(examples: Sequence[Example]) -> float:
    """Return the correlation between the places of the targets' characters and of those that they come from.

    It is near 1 for a pronunciation, near −1 for a reversal, and near 0 where the sides have no order in common. The
    links are those of IBM Model 1 (Brown et al. 1993), which knows nothing of places.
    """
    pairs = [(_characters(example.source), _characters(example.target or "")) for example in examples]
    pairs = [pair for pair in pairs if min(map(len, pair)) > 1 and math.prod(map(len, pair)) <= _MAX_CELLS]
    if not pairs:
        return 0
    columns = []  # with a row for each possible link
    first_written = 0
    for source, target in pairs:
        i, j = np.indices((len(source), len(target))).reshape(2, -1)
        columns.append((source[i], target[j], first_written + j, i / (len(source) - 1), j / (len(target) - 1)))
        first_written += len(target)
    sources, targets, written, source_places, target_places = map(np.concatenate, zip(*columns, strict=True))

    kinds = np.unique(sources << 32 | targets, return_inverse=True)[1]
    sources = np.unique(sources, return_inverse=True)[1]
    probs = np.ones(len(kinds))
    for _ in range(_ROUNDS):
        links = probs / np.bincount(written, probs)[written]
        probs = np.bincount(kinds, links)[kinds] / np.bincount(sources, links)[sources]

    # A character that comes from nowhere, or from one of several, has weak links. Those count for little.
    (source_variance, covariance), (_, target_variance) = np.cov(source_places, target_places, aweights=links**3)
    return float(covariance / np.sqrt(source_variance * target_variance))


def _characters(text: str) -> np.ndarray:
    letters = unicodedata.normalize("NFD", text).replace(" ", "")
    return np.fromiter(map(ord, letters), dtype=np.int64)


def moved_share(examples: Sequence[Example]) -> float:
    """Return the share of the targets that have a stretch of their source out of its order, or for a second time."""
    moved = 0
    for example in examples:
        target = example.target or ""
        opcodes = Indel.opcodes(example.source, target)
        added = [target[opcode.dest_start : opcode.dest_end] for opcode in opcodes if opcode.tag == "insert"]
        stretches = [text[start : start + _STRETCH] for text in added for start in range(len(text) - _STRETCH + 1)]
        moved += any(stretch in example.source for stretch in stretches)
    return moved / len(examples)
