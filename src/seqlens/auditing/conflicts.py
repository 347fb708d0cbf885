"""Rows that give one input different targets. That is a fault where it is rare, and variation where it is common."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64

from seqlens.auditing.features import Pair
from seqlens.core.examples import InputKey, group_rows

_USUAL_SHARE = 0.04  # of the inputs; if this many have a conflict, one is as likely meant as not
_MAX_CHANCE = 0.95
_SOUND = -2.0  # log-odds


class Conflict(NamedTuple):
    """What the other rows with the same input say of a row.

    Attributes:
        chance: That this row is wrong.
        rival: The index of the row with the likeliest other target.
        is_likeliest: Whether this row's target is likelier still.
    """

    chance: float
    rival: int
    is_likeliest: bool


def find_conflicts(rows: Sequence[Pair], suspicion: Float64[np.ndarray, " row"]) -> dict[int, Conflict]:
    """Return the conflict of each row that has one. A target gains from being common, and from raising no suspicion."""
    rows_with: dict[InputKey, dict[str | None, list[int]]] = defaultdict(dict)
    for row, pair in enumerate(rows):
        rows_with[pair.example.input].setdefault(pair.example.target, []).append(row)
    rows_of_inputs = group_rows([pair.example for pair in rows])
    disputed = [
        list(by_target.values())
        for by_target, references in zip(rows_with.values(), rows_of_inputs, strict=True)
        if len(set(map(frozenset, references))) > 1  # the several references of one row are meant to differ
    ]
    # In a small file, a single conflict is no habit.
    share = max(len(disputed) - 1, 0) / len(rows_with)
    is_fault = _MAX_CHANCE / (1 + (share / _USUAL_SHARE) ** 4)

    conflicts = {}
    for camps in disputed:
        # Of two targets that both raise no suspicion, neither is the likelier.
        support = np.array([2 * np.log(len(camp)) - max(suspicion[camp].mean(), _SOUND) for camp in camps])
        chances = np.exp(support - np.logaddexp.reduce(support))
        first, second = np.lexsort(([suspicion[camp].mean() for camp in camps], -support))[:2]
        for index, camp in enumerate(camps):
            rival = camps[second if index == first else first][0]
            conflicts.update(dict.fromkeys(camp, Conflict(is_fault * (1 - chances[index]), rival, index == first)))
    return conflicts
