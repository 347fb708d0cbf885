"""Spoiling copies of rows in known ways, from which the detector learns what each fault looks like in this data."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from seqlens.auditing.features import Pair
from seqlens.auditing.units import TextUnits


class Fault(IntEnum):
    """The ways in which a pair can be wrong. Those of a misplaced target are apart, since a file seldom has all."""

    ODD_TOKEN = 0
    MOVED = 1  # its target belongs to another source, and no other row has it
    REPEATED = 2  # that other row has it too
    REPEATED_NEARBY = 3  # that row is the one before or after it
    SWAPPED = 4
    COPY = 5


_SHARES = (0.63, 0.12, 0.08, 0.08, 0.05, 0.04)  # of the planted pairs
_MOVED_FROM_NEARBY = 0.5
# The units that an odd token removes and adds, with the share of each kind.
_EDITS = {(1, 1): 0.9, (1, 0): 0.05, (0, 1): 0.05}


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
        spoilers = (
            self._with_odd_token,
            self._moved,
            self._repeated,
            self._repeated_nearby,
            self._swapped,
            self._copied,
        )
        planted = []
        for spoil in self._rng.choices(spoilers, _SHARES, k=count):
            row = self._rng.choice(origins)
            spoiled = spoil(row)._replace(origin=row)
            example = spoiled.pair.example
            is_new = (example.input, example.target) not in self._examples
            if example.source and is_new and possible_faults([spoiled.pair])[0, spoiled.fault]:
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

    def _moved(self, row: int) -> Planted:
        # From the same block, the judges have seen neither side. A neighbour's target is what shifted rows have, and
        # in a sorted list it is much like the right one.
        owner = self._rows[self._rng.choice(self._blocks[self._rows[row].block])]
        if self._rng.random() < _MOVED_FROM_NEARBY:
            owner = self._neighbour(row)
        pair = self._with_target(row, owner.example.target)._replace(shares_target=owner.shares_target)
        return Planted(pair, _misplacement(pair))

    def _repeated(self, row: int) -> Planted:
        pair = self._with_target(row, self._rng.choice(self._rows).example.target)
        return Planted(pair._replace(shares_target=True), Fault.REPEATED)

    def _repeated_nearby(self, row: int) -> Planted:
        pair = self._with_target(row, self._neighbour(row).example.target)
        return Planted(pair._replace(shares_target=True, shares_with_neighbour=True), Fault.REPEATED_NEARBY)

    def _swapped(self, row: int) -> Planted:
        example, block, *_ = self._rows[row]
        swapped = replace(example, source=example.target or "", target=example.source)
        return Planted(Pair(swapped, block), Fault.SWAPPED)

    def _copied(self, row: int) -> Planted:
        return Planted(self._with_target(row, self._rows[row].example.source), Fault.COPY)

    def _neighbour(self, row: int) -> Pair:
        return self._rows[(row + self._rng.choice([-1, 1])) % len(self._rows)]

    def _with_target(self, row: int, target: str | None) -> Pair:
        example, block, *_ = self._rows[row]
        return Pair(replace(example, target=target), block)


def possible_faults(pairs: Sequence[Pair]) -> Bool[np.ndarray, "pair fault"]:
    """Say which faults each pair could have, going by its texts and by those of the other rows."""
    possible = np.zeros((len(pairs), len(Fault)), bool)
    for index, pair in enumerate(pairs):
        source, target = pair.example.source, pair.example.target or ""
        is_copy = source.casefold().split() == target.casefold().split()
        possible[index, [Fault.ODD_TOKEN, _misplacement(pair), Fault.COPY if is_copy else Fault.SWAPPED]] = True
    return possible


def _misplacement(pair: Pair) -> Fault:
    if pair.shares_with_neighbour:
        return Fault.REPEATED_NEARBY
    if pair.shares_target:
        return Fault.REPEATED
    return Fault.MOVED
