"""The tokens that the preset `auto` chooses for the source and the target."""

import math
from typing import Any

from seqlens.data.splits import DataStatistics, TextStatistics
from seqlens.data.task_spec import TaskSpec

Table = dict[str, Any]

MOSTLY_COPIED = 0.5  # of the sources' characters
_SENTENCE_WORDS = 3  # texts with this many words on average are sentences
_CLOSED_NOVELTY = 0.005  # with fewer new words than this, someone has replaced the rare ones
_WORDS_FOR_SUBWORDS = 10_000
_WORDS_FOR_MORE_SUBWORDS = 100_000
_MOSTLY_DIGITS = 1 / 3  # of the characters

# Each of these is a share of the texts.
_VARIED_NUMBERS = 0.02  # at which the numbers in a text are worth spelling out
_ABOUT_NUMBERS = 0.5  # at which a task is about the numbers in its sources
_MEANT_SPACES = 0.05  # at which the extra spaces of the sources are more than slips


def choose_tokens(profile: DataStatistics, task: TaskSpec) -> dict[str, Table]:
    """Return the table `tokens` of the configuration. The target's tokens give every training target back."""
    source = _choose_kind(profile.source, profile.examples, is_target=False)
    target = _choose_kind(profile.target, profile.examples, is_target=True)
    if _are_labels(profile) or (task.is_text_only and _is_prepared(profile.target)):
        # The perplexity of a prepared text is meant to be by the word, so its numbers stay whole too.
        target = {"kind": "symbols", "split_digits": False}
    elif profile.source.lacks_spaces and profile.copied > MOSTLY_COPIED and not task.is_text_only:
        # Segmenting or respelling such a text goes character by character, which subwords would only hide.
        source = _characters(profile.source)
        target = _characters(profile.target)

    if source["kind"] != "characters":
        source["keep_spaces"] = profile.source.extra_spaces >= _MEANT_SPACES
    if target["kind"] != "characters":
        target["keep_spaces"] = profile.target.extra_spaces > 0
    if task.is_text_only:
        source = target
    return {"source": source, "target": target}


def are_unspaced_sentences(side: TextStatistics) -> bool:
    """Return whether the texts are sentences in a script without spaces, and not single words."""
    return side.lacks_spaces and side.words >= _SENTENCE_WORDS


def is_calculation(profile: DataStatistics) -> bool:
    """Return whether the targets are numbers that follow from the numbers in their sources, as sums and dates do."""
    return _are_numbers(profile.target) and profile.source.varied_numbers >= _ABOUT_NUMBERS


def mean_length(side: TextStatistics, tokens: Table) -> float:
    """Estimate the number of tokens in a text."""
    if tokens["kind"] == "characters":
        return side.characters
    length = side.words
    if tokens["kind"] == "bpe":
        length *= 1.3
    if tokens["split_digits"]:
        length += side.digits
    return length


def _choose_kind(side: TextStatistics, examples: int, is_target: bool) -> Table:
    """Choose symbols for a small closed vocabulary, subwords for enough running text, and otherwise characters."""
    if _are_numbers(side):
        return _characters(side)

    split_digits = _numbers_vary(side)
    is_closed = side.words >= 1.5 and side.distinct_words <= 1000 and side.novelty < 0.05
    if is_closed and not side.lacks_spaces:
        return {"kind": "symbols", "split_digits": split_digits}

    total_words = side.words * examples
    if side.words >= _SENTENCE_WORDS and total_words >= _WORDS_FOR_SUBWORDS:
        size = int(round(min(max(6.5 * math.sqrt(total_words), 500), 16_000), -2))
        if not is_target and total_words >= _WORDS_FOR_MORE_SUBWORDS:
            size *= 2  # source subwords cost no output layer, so more pay once there is text enough to learn them
        if side.lacks_spaces:
            size += len(side.alphabet)  # Chinese has thousands of characters, which would leave no room for merges
        return {"kind": "bpe", "size": size, "split_digits": split_digits}
    return _characters(side)


def _characters(side: TextStatistics) -> Table:
    # Hangul's thousands of syllables decompose into a few dozen letters.
    return {"kind": "characters", "decompose": side.decomposed_alphabet < 0.6 * len(side.alphabet)}


def _numbers_vary(side: TextStatistics) -> bool:
    return side.varied_numbers >= _VARIED_NUMBERS


def _are_numbers(side: TextStatistics) -> bool:
    return _numbers_vary(side) and side.digits >= _MOSTLY_DIGITS * side.characters


def _is_prepared(text: TextStatistics) -> bool:
    """Return whether a text has been prepared for language modelling by the word."""
    return text.words >= _SENTENCE_WORDS and text.novelty < _CLOSED_NOVELTY and not text.lacks_spaces


def _are_labels(profile: DataStatistics) -> bool:
    """Return whether the targets are made of a few labels. Numbers that vary are so only if they name classes."""
    source = profile.source
    target = profile.target
    if target.distinct_words > 200 or target.novelty >= 0.01:
        return False
    if are_unspaced_sentences(target):
        return False
    if not _numbers_vary(target):
        return True
    are_whole_numbers = target.digits == target.characters
    reads_prose = source.words >= _SENTENCE_WORDS and source.distinct_words > 1000
    return are_whole_numbers and reads_prose and source.varied_numbers < _ABOUT_NUMBERS
