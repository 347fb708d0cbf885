"""Spoiling copies of rows in known ways, from which the detector learns what each fault looks like in this data."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

from seqlens.auditing.features import Pair
from seqlens.auditing.units import TextUnits
from seqlens.core.examples import Example


class Fault(IntEnum):
    """The ways in which a pair can be wrong."""

    ODD_TOKEN = 0
    MISPLACED = 1  # its target belongs to another source
    SWAPPED = 2
    COPY = 3


_SHARES = {Fault.ODD_TOKEN: 0.66, Fault.MISPLACED: 0.24, Fault.SWAPPED: 0.05, Fault.COPY: 0.05}
# The units that an odd token removes and adds, with the share of each kind.
_EDITS = {(1, 1): 0.9, (1, 0): 0.05, (0, 1): 0.05}
_STILL_THERE = 0.5  # the chance that a misplaced target also stands in its own row


class Planted(NamedTuple):
    """A pair that was made from the row with the index `origin`. `unit` is the index of an odd token."""

    pair: Pair
    fault: Fault
    unit: int = 0
    origin: int = 0


class Planter:
    """Spoils copies of rows, which must be in the order of their file."""

    def __init__(self, rows: Sequence[Pair], units: TextUnits) -> None:
        self._rows = rows
        self._units = units
        self._rng = random.Random(0)
        counts = Counter(unit for row in rows for unit in units.split(row.example.target or ""))
        self._vocabulary = list(counts)
        # A wrong token may be one that is often typed, or any at all.
        weights = [count / counts.total() + 1 / len(counts) for count in counts.values()]
        self._cumulative_weights = list(accumulate(weights))
        self._blocks: dict[int, list[int]] = {}
        for row, pair in enumerate(rows):
            self._blocks.setdefault(pair.block, []).append(row)
        self._examples = {(row.example.input, row.example.target) for row in rows}

    def plant(self, count: int, origins: Sequence[int]) -> list[Planted]:
        """Return up to so many spoiled copies of these rows. Any that happens to equal a row is left out."""
        spoilers = {
            Fault.ODD_TOKEN: self._with_odd_token,
            Fault.MISPLACED: self._misplaced,
            Fault.SWAPPED: self._swapped,
            Fault.COPY: self._copied,
        }
        planted = []
        for fault in self._rng.choices(list(_SHARES), list(_SHARES.values()), k=count):
            row = self._rng.choice(origins)
            spoiled = spoilers[fault](row)._replace(origin=row)
            example = spoiled.pair.example
            if example.source and (example.input, example.target) not in self._examples:
                planted.append(spoiled)
        return planted

    def _with_odd_token(self, row: int) -> Planted:
        target = self._rows[row].example.target or ""
        length = len(self._units.split(target))
        ((removed, added),) = self._rng.choices(list(_EDITS), list(_EDITS.values()))
        removed = min(removed, length)
        place = self._rng.randint(0, length - removed)
        new = self._rng.choices(self._vocabulary, cum_weights=self._cumulative_weights, k=added)
        edited = self._units.edited(target, place, place + removed, new)
        place = min(place, len(self._units.split(edited)))  # tokens may merge
        return Planted(self._with_target(row, edited), Fault.ODD_TOKEN, place)

    def _misplaced(self, row: int) -> Planted:
        rng = self._rng
        if rng.random() < _STILL_THERE:
            is_neighbour = rng.random() < 0.5
            other = (row + rng.choice([-1, 1])) % len(self._rows) if is_neighbour else rng.randrange(len(self._rows))
            pair = self._with_target(row, self._rows[other].example.target)
            return Planted(pair._replace(shares_target=True, shares_with_neighbour=is_neighbour), Fault.MISPLACED)
        # The judges must then have seen neither side, so the target comes from the same block.
        owner = self._rows[rng.choice(self._blocks[self._rows[row].block])]
        pair = self._with_target(row, owner.example.target)._replace(shares_target=owner.shares_target)
        return Planted(pair, Fault.MISPLACED)

    def _swapped(self, row: int) -> Planted:
        example, block, *_ = self._rows[row]
        return Planted(Pair(swapped(example), block), Fault.SWAPPED)

    def _copied(self, row: int) -> Planted:
        return Planted(self._with_target(row, self._rows[row].example.source), Fault.COPY)

    def _with_target(self, row: int, target: str | None) -> Pair:
        example, block, *_ = self._rows[row]
        return Pair(replace(example, target=target), block)


def swapped(example: Example) -> Example:
    return replace(example, source=example.target or "", target=example.source)


def is_copy(example: Example) -> bool:
    return example.source.casefold().split() == (example.target or "").casefold().split()
