"""Measure how much the targets copy their sources, as they do in inflection, and make up more such pairs."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import regex
from rapidfuzz.distance import Indel

from seqlens.core.examples import Example

_MIN_COPY_LENGTH = 3
# In Chinese and Japanese, where no space ends a word, two characters stand for one.
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]{2}|[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]+", regex.V1)
_CONTEXT = 3  # characters beside a change, which may decide it and so are left alone
_SWAP_PROBABILITY = 0.5
_EXAMPLES_FOR_LETTERS = 5000


def copied_share(examples: Sequence[Example]) -> float:
    """Return the share of the sources' characters that their targets repeat."""
    copied = 0
    for example in examples:
        copied += sum(length for _, _, length in _copied_spans(example))
    return copied / sum(len(example.source) for example in examples)


def quoted_share(examples: Sequence[Example]) -> float:
    """Return the share of the targets' words that stand in their sources, in any order.

    A word of one or two Latin letters may do so by chance, as a phone does, so it does not count as quoted.
    """
    words = 0
    quoted = 0
    for example in examples:
        for word in _WORD.findall(example.target or ""):
            words += 1
            is_telling = len(word) >= _MIN_COPY_LENGTH or word.isdecimal() or (len(word) > 1 and not word.isascii())
            quoted += is_telling and word in example.source
    return quoted / max(words, 1)


def with_variants(examples: Iterable[Example], sample: Sequence[Example], count: int, seed: int) -> Iterator[Example]:
    """Yield each example, and then variants of it in which copied letters are swapped for others on both sides alike.

    A model that sees few stems learns them by heart. Made-up ones teach it to copy (Anastasopoulos and Neubig 2019).

    Args:
        examples: The training examples.
        sample: The examples whose sources supply the new letters, each as often as it occurs there.
        count: The number of variants of each example.
        seed: The seed of the swaps.
    """
    rng = random.Random(seed)
    text = "".join(example.source for example in sample[:_EXAMPLES_FOR_LETTERS])
    letters = [character for character in text if character.isalpha()]
    for example in examples:
        yield example
        positions = []
        if count and letters:
            positions = _swappable_positions(example)
        for _ in range(count):
            source = list(example.source)
            target = list(example.target or "")
            for source_index, target_index in positions:
                if rng.random() < _SWAP_PROBABILITY:
                    letter = rng.choice(letters)
                    source[source_index] = letter
                    target[target_index] = letter
            yield replace(example, source="".join(source), target="".join(target))


def _copied_spans(example: Example) -> list[tuple[int, int, int]]:
    """Return the start in the source, the start in the target and the length of each stretch that both have."""
    blocks = Indel.editops(example.source, example.target or "").as_matching_blocks()
    return [(block.a, block.b, block.size) for block in blocks if block.size >= _MIN_COPY_LENGTH]


def _swappable_positions(example: Example) -> list[tuple[int, int]]:
    """Return the index in the source and in the target of each copied letter that is far from any change."""
    source = example.source
    target = example.target or ""
    positions = []
    for source_start, target_start, length in _copied_spans(example):
        first = 0
        if source_start > 0 or target_start > 0:
            first += _CONTEXT
        stop = length
        if source_start + length < len(source) or target_start + length < len(target):
            stop -= _CONTEXT
        for offset in range(first, stop):
            if source[source_start + offset].isalpha():
                positions.append((source_start + offset, target_start + offset))
    return positions
