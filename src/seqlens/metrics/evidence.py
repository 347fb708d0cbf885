"""The numbers that an output's confidence is computed from. They need nothing but its `Prediction`."""

import math
from itertools import pairwise
from statistics import fmean

from seqlens.core.examples import Candidate, Prediction
from seqlens.core.lengths import ExpectedLengths

RIVALS = 5  # the candidates that are weighed against one another, the best included

_MAX_LOG_ODDS = 7.0
_MIN_LOG_PROB = -5.0  # of a token; any less is just as hopeless
_MAX_UNKNOWN = 3
_TINY = 1e-30

# Each kind of evidence, with how far its weight is expected to differ from one model to another.
SPREADS = {
    "bias": 1.5,
    "share": 0.3,  # the log-odds of the best candidate among its rivals
    "margin": 0.2,  # its lead over the second, in nats
    "agreement": 2.0,  # how unlike it the rivals are, weighted by their shares
    "probability": 0.25,  # the log-odds of the whole output
    "mean_log_prob": 1.5,
    "mean_probability": 2.0,
    "familiar": 0.3,  # the mean log-probability of a token by the n-grams of the training targets
    "least_familiar": 0.1,
    "weakest": 0.4,  # the lowest log-probability of a token
    "length": 0.5,
    "ratio": 0.7,  # of the output's length to the input's, as a logarithm
    "ratio_squared": 0.5,
    "unattended": 0.7,  # the share of the source that no token attended to most
    "repeats": 1.0,  # the share of the output's pairs of tokens that it has had before
    "unknown": 0.5,
    "twins": 0.4,
    "long_input": 1.5,  # the logarithm of how many times longer the input is than those in training
    "short_output": 0.7,
    "truncated": 1.0,
    "remembered": 1.0,
    "disagreement": 0.7,  # among the networks of an ensemble
}


def gather_evidence(prediction: Prediction, lengths: ExpectedLengths, smoothing: float) -> dict[str, float]:
    """Return the evidence for the best candidate, together with any that the model has added itself.

    Args:
        prediction: A prediction with at least one candidate.
        lengths: What training showed.
        smoothing: The label smoothing of training, which keeps the model from ever being sure of a token.
    """
    best = prediction.candidates[0]
    evidence = {"bias": 1.0, **prediction.evidence}
    evidence |= _from_probabilities(best, smoothing)
    evidence |= _from_lengths(prediction, lengths)
    evidence |= _from_rivals(prediction.candidates[:RIVALS])
    evidence["unknown"] = min(len(prediction.unknown), _MAX_UNKNOWN)
    evidence["twins"] = min(len(prediction.twins), _MAX_UNKNOWN)
    return evidence


def _from_probabilities(best: Candidate, smoothing: float) -> dict[str, float]:
    log_probs = [math.log(max(probability, _TINY)) for probability in best.confidences]
    log_probs.append(min(0, best.log_prob - sum(log_probs)))  # the end token's
    unsmoothed = [min(0, log_prob - math.log1p(-smoothing)) for log_prob in log_probs]
    return {
        "probability": _log_odds(math.exp(sum(unsmoothed))),
        "mean_log_prob": max(sum(unsmoothed) / len(unsmoothed), _MIN_LOG_PROB),
        "mean_probability": fmean(map(math.exp, unsmoothed)) - 1,
        "weakest": max(min(unsmoothed), _MIN_LOG_PROB),
    }


def _from_lengths(prediction: Prediction, lengths: ExpectedLengths) -> dict[str, float]:
    best = prediction.candidates[0]
    length = len(best.tokens) + 1
    pairs = list(pairwise(best.tokens))
    evidence = {
        "length": math.log(length),
        "repeats": (len(pairs) - len(set(pairs))) / length,
        "long_input": math.log(max(1, lengths.times_longer(prediction))),
        "short_output": float(lengths.output_is_too_short(prediction)),
        "truncated": float(best.truncated),
    }
    source_length = len(prediction.source_tokens)
    if source_length:  # a sound has no tokens
        evidence["ratio"] = math.log(length / source_length)
        evidence["ratio_squared"] = evidence["ratio"] ** 2
    if source_length and best.source_positions is not None:
        evidence["unattended"] = 1 - len(set(best.source_positions)) / source_length
    return evidence


def _from_rivals(candidates: list[Candidate]) -> dict[str, float]:
    best, *others = candidates
    if not others:
        return {}
    # Scores decide the order, but a length penalty has shrunk them. This gives them the scale of nats again.
    scale = 1.0
    if best.score < 0:
        scale = min(max(best.log_prob / best.score, 1), len(best.tokens) + 1)
    odds = [math.exp(min(scale * (other.score - best.score), _MAX_LOG_ODDS)) for other in others]
    total = 1 + sum(odds)

    # Other subwords may spell the same text, and are then no rivals.
    rivals = [(other.text, its_odds) for other, its_odds in zip(others, odds, strict=True) if other.text != best.text]
    strongest = max((its_odds for _, its_odds in rivals), default=0)
    return {
        "share": _log_odds(1 - sum(its_odds for _, its_odds in rivals) / total),
        "margin": _log_odds(1 / (1 + strongest)),
        "agreement": -sum(its_odds * _unlikeness(best.text, text) for text, its_odds in rivals) / total,
    }


def _unlikeness(first: str, second: str) -> float:
    """Return the share of the characters of two different texts that their longest common subsequence leaves out.

    The runtime has no RapidFuzz. Bit i of `row` is clear where the subsequence grows at position i (Hyyrö 2004).
    """
    places: dict[str, int] = {}
    for position, character in enumerate(first):
        places[character] = places.get(character, 0) | 1 << position
    all_places = (1 << len(first)) - 1
    row = all_places
    for character in second:
        matches = row & places.get(character, 0)
        row = ((row + matches) | (row - matches)) & all_places
    common = len(first) - row.bit_count()
    return 1 - 2 * common / (len(first) + len(second))


def _log_odds(probability: float) -> float:
    log_odds = math.log(max(probability, _TINY) / max(1 - probability, _TINY))
    return min(max(log_odds, -_MAX_LOG_ODDS), _MAX_LOG_ODDS)
