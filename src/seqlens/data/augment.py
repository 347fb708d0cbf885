"""Targets that mostly copy their sources, as in inflection: how to tell, and how to make more such pairs."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from rapidfuzz.distance import Indel

from seqlens.core.examples import Example

_SHORTEST_COPY = 3
_CONTEXT = 3  # characters beside a change, which may decide it and so are left alone
_SWAP_CHANCE = 0.5


def _copies(example: Example) -> list[tuple[int, int, int]]:
    """The start in the source, the start in the target and the length of each stretch that both have."""
    blocks = Indel.editops(example.source, example.target or "").as_matching_blocks()
    return [(block.a, block.b, block.size) for block in blocks if block.size >= _SHORTEST_COPY]


def copied_share(examples: Sequence[Example]) -> float:
    """The share of the sources' characters that their targets repeat."""
    copied = sum(size for example in examples for _, _, size in _copies(example))
    return copied / sum(len(example.source) for example in examples)


def with_variants(examples: Iterable[Example], sample: Sequence[Example], count: int, seed: int) -> Iterator[Example]:
    """Each example, then `count` variants in which copied letters are swapped for others on both sides alike.

    A model that sees few stems learns them by heart. Made-up ones teach it to copy (Anastasopoulos and Neubig 2019).
    """
    chance = random.Random(seed)
    letters = [letter for example in sample[:5000] for letter in example.source if letter.isalpha()]
    for example in examples:
        yield example
        places = _free_places(example) if count and letters else []
        for _ in range(count):
            source, target = list(example.source), list(example.target or "")
            for in_source, in_target in places:
                if chance.random() < _SWAP_CHANCE:
                    source[in_source] = target[in_target] = chance.choice(letters)
            yield replace(example, source="".join(source), target="".join(target))


def _free_places(example: Example) -> list[tuple[int, int]]:
    places = []
    for in_source, in_target, size in _copies(example):
        opens_both = in_source == in_target == 0
        closes_both = (in_source + size, in_target + size) == (len(example.source), len(example.target or ""))
        offsets = range(0 if opens_both else _CONTEXT, size if closes_both else size - _CONTEXT)
        places += [(in_source + n, in_target + n) for n in offsets if example.source[in_source + n].isalpha()]
    return places
