"""Telling the user, before a network trains, when another method is likely to do better on this data."""

from collections.abc import Sequence
from statistics import StatisticsError, correlation

from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.data.splits import DataStatistics, TextStatistics

# On Multi30k a phrase-based model is 8 BLEU ahead at 1,000 pairs and 1.5 at 5,000, and is behind at 29,000.
_MAX_PAIRS = 5000
_SENTENCE_WORDS = 4
_OPEN_NOVELTY = 0.01  # with fewer new words than this, the language is an artificial one, which a network learns well
_TRANSLATION_CORRELATION = 0.6  # of the lengths. Answers and summaries have far less, and no words to align.


def suggest_phrases(profile: DataStatistics, sample: Sequence[Example]) -> None:
    """Point to the phrase-based preset if the data is a few thousand sentences with their translations."""
    is_prose = _is_prose(profile.source) and _is_prose(profile.target)
    if profile.examples > _MAX_PAIRS or not is_prose or any(example.features for example in sample):
        return
    if _length_correlation(sample) >= _TRANSLATION_CORRELATION:
        log.info(
            f"Tip: on only {profile.examples:,} pairs of sentences, {option('preset', 'phrase-based')} is likely to "
            f"do better than a network, and so is a pretrained model that knows both languages, with "
            f"{option('init')}."
        )


def _is_prose(side: TextStatistics) -> bool:
    return side.words >= _SENTENCE_WORDS and side.novelty >= _OPEN_NOVELTY


def _length_correlation(sample: Sequence[Example]) -> float:
    sources = [len(example.source) for example in sample]
    targets = [len(example.target or "") for example in sample]
    try:
        return correlation(sources, targets)
    except StatisticsError:  # all of one length
        return 0
