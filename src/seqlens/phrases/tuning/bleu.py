"""BLEU (Papineni et al. 2002) over token numbers, fast enough for every line of an n-best list."""

import math

import numpy as np
from jaxtyping import Float64, Int32

from seqlens.phrases.kernels import inner, kernel
from seqlens.phrases.sentences import Sentences

_ORDER = 4
STATISTICS = 2 * _ORDER + 1  # matches of each order, n-grams of each order, and the nearest reference's length
_SMOOTHING = 0.01  # so that outputs too short for 4-grams can still be told apart


def bleu_statistics(outputs: Sentences, references: Sentences) -> Int32[np.ndarray, "output statistic"]:
    statistics = np.zeros((outputs.size, STATISTICS), np.int32)
    _count(outputs, references, statistics, np.zeros((3, _ORDER), np.int32))
    return statistics


@kernel
def bleu(totals: Float64[np.ndarray, " statistic"]) -> float:
    log_precision = 0.0
    for n in range(_ORDER):
        log_precision += math.log((totals[n] + _SMOOTHING) / (totals[_ORDER + n] + _SMOOTHING)) / _ORDER
    return 100 * math.exp(log_precision + min(0.0, 1 - totals[-1] / max(totals[_ORDER], 1)))


@kernel
def _count(
    outputs: Sentences,
    references: Sentences,
    statistics: Int32[np.ndarray, "output statistic"],
    room: Int32[np.ndarray, "3 order"],
) -> None:
    """An n-gram matches if it has come fewer times before than some reference has it."""
    earlier, most, within = room[0], room[1], room[2]
    for index in range(len(statistics)):
        output, row = outputs.words[outputs.starts[index] : outputs.starts[index + 1]], statistics[index]
        for position in range(len(output)):
            _occurrences(output[position:], output, position, earlier)
            most[:] = 0
            for other in range(len(references.starts) - 1):
                reference = references.words[references.starts[other] : references.starts[other + 1]]
                _occurrences(output[position:], reference, len(reference), within)
                for n in range(_ORDER):
                    most[n] = max(most[n], within[n])
            for n in range(min(_ORDER, len(output) - position)):
                row[n] += earlier[n] < most[n]
                row[_ORDER + n] += 1
        for other in range(len(references.starts) - 1):
            length = references.starts[other + 1] - references.starts[other]
            nearer = abs(length - len(output)) - abs(row[-1] - len(output))
            if other == 0 or nearer < 0 or (nearer == 0 and length < row[-1]):
                row[-1] = length


@inner
def _occurrences(
    words: Int32[np.ndarray, " rest"],
    text: Int32[np.ndarray, " token"],
    before: int,
    counts: Int32[np.ndarray, " order"],
) -> None:
    """How often the first 1 to 4 `words` start in the text before a position."""
    counts[:] = 0
    for start in range(before):
        for n in range(min(_ORDER, len(words), len(text) - start)):
            if text[start + n] != words[n]:
                break
            counts[n] += 1
