"""BLEU (Papineni et al. 2002) over word ids, fast enough for every line of an n-best list."""

import math

import numpy as np
from jaxtyping import Float64, Int32

from seqlens.phrases.kernels import kernel, kernel_helper
from seqlens.phrases.sentences import Sentences

_MAX_ORDER = 4
# BLEU's sufficient statistics: the matches of each order, the n-grams of each order, and the reference length.
_MATCHES = 0
_NGRAMS = _MAX_ORDER
_REFERENCE_LENGTH = 2 * _MAX_ORDER
NUM_STATISTICS = 2 * _MAX_ORDER + 1
_SMOOTHING = 0.01  # so that outputs too short for 4-grams can still be told apart


def bleu_statistics(outputs: Sentences, references: Sentences) -> Int32[np.ndarray, "output statistic"]:
    """Return the sufficient statistics of several translations of one sentence, against all its references."""
    statistics = np.zeros((outputs.size, NUM_STATISTICS), np.int32)
    _count_statistics(outputs, references, statistics, np.zeros((3, _MAX_ORDER), np.int32))
    return statistics


@kernel
def bleu(totals: Float64[np.ndarray, " statistic"]) -> float:
    """Return a corpus' BLEU in percent, from the sum of its sentences' statistics."""
    log_precision = 0.0
    for n in range(_MAX_ORDER):
        precision = (totals[_MATCHES + n] + _SMOOTHING) / (totals[_NGRAMS + n] + _SMOOTHING)
        log_precision += math.log(precision) / _MAX_ORDER
    output_length = max(totals[_NGRAMS], 1)
    log_brevity_penalty = min(0.0, 1 - totals[_REFERENCE_LENGTH] / output_length)
    return 100 * math.exp(log_precision + log_brevity_penalty)


@kernel
def _count_statistics(
    outputs: Sentences,
    references: Sentences,
    statistics: Int32[np.ndarray, "output statistic"],
    scratch: Int32[np.ndarray, "3 order"],
) -> None:
    """Fill `statistics`, which arrives as zeros, with a row for each output.

    Matches are clipped: an n-gram matches only if it has occurred fewer times before than some reference has it.
    `scratch` holds the counts of the n-grams that start at the current position.
    """
    earlier_counts = scratch[0]
    reference_counts = scratch[1]
    max_reference_counts = scratch[2]
    for index in range(len(statistics)):
        output = outputs.words[outputs.starts[index] : outputs.starts[index + 1]]
        row = statistics[index]
        for position in range(len(output)):
            rest = output[position:]
            _count_prefixes(rest, output, position, earlier_counts)
            max_reference_counts[:] = 0
            for r in range(len(references.starts) - 1):
                reference = references.words[references.starts[r] : references.starts[r + 1]]
                _count_prefixes(rest, reference, len(reference), reference_counts)
                for n in range(_MAX_ORDER):
                    max_reference_counts[n] = max(max_reference_counts[n], reference_counts[n])
            for n in range(min(_MAX_ORDER, len(rest))):
                row[_NGRAMS + n] += 1
                if earlier_counts[n] < max_reference_counts[n]:
                    row[_MATCHES + n] += 1
        row[_REFERENCE_LENGTH] = _closest_length(references, len(output))


@kernel_helper
def _count_prefixes(
    words: Int32[np.ndarray, " rest"],
    text: Int32[np.ndarray, " token"],
    end: int,
    counts: Int32[np.ndarray, " order"],
) -> None:
    """Set `counts[n]` to how often the first n + 1 of `words` occur in `text`, starting before position `end`."""
    counts[:] = 0
    for start in range(end):
        for n in range(min(_MAX_ORDER, len(words), len(text) - start)):
            if text[start + n] != words[n]:
                break
            counts[n] += 1


@kernel_helper
def _closest_length(references: Sentences, output_length: int) -> int:
    """Return the length of the reference that is closest to the output's. The shorter one wins a tie."""
    closest = 0
    for r in range(len(references.starts) - 1):
        length = references.starts[r + 1] - references.starts[r]
        distance = abs(length - output_length)
        closest_distance = abs(closest - output_length)
        if r == 0 or distance < closest_distance or (distance == closest_distance and length < closest):
            closest = length
    return closest
