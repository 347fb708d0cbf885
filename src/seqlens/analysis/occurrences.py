"""Which token stood at which position, and how often. All layers that read the same tokens share one count."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.analysis.growing import grown
from seqlens.analysis.sites import Placed

_POSITION_BITS = 32


class Slots(NamedTuple):
    """The real tokens of a batch, grouped by the sums that they join: a token's own, and one for each counting."""

    members: Int[Tensor, " members"]  # indices into the flattened batch, group after group
    starts: Int[Tensor, " groups"]
    folds: Int[Tensor, " groups"]
    tables: Int[Tensor, " groups"]  # 0 for tokens, then the countings
    entries: Int[Tensor, " groups"]  # the token's row, or the position


class Counts(NamedTuple):
    """A sparse table of rows by positions, sorted by row."""

    rows: Int[Tensor, " pairs"]
    positions: Int[Tensor, " pairs"]
    counts: Float[Tensor, " pairs"]


class Occurrences:
    """Tokens get rows as they occur, up to `max_tokens`. Row 0 stands for all the others."""

    def __init__(self, countings: int = 1, folds: int = 1, max_tokens: int | None = None) -> None:
        self.countings, self.folds, self.max_tokens = countings, folds, max_tokens
        self.row_of_token = torch.zeros(1, dtype=torch.long)
        self.rows, self.positions = 1, 1
        # For each counting, the distinct (row, position) pairs packed into integers, and their counts in each fold.
        self._pairs = [torch.zeros(0, dtype=torch.long)] * countings
        self._counts = [torch.zeros(0, folds, dtype=torch.float64)] * countings

    def add(self, places: Placed, mask: Bool[Tensor, "batch time"], fold_of_example: Int[Tensor, " batch"]) -> Slots:
        folds, positions = fold_of_example[:, None].expand_as(mask)[mask], places.positions[:, mask]
        rows = self._assign_rows(places.ids[mask])
        self.positions = max(self.positions, int(positions.max()) + 1 if len(rows) else 0)
        ones = torch.eye(self.folds, dtype=torch.float64)[folds]
        for counting, where in enumerate(positions):
            pairs, found = torch.cat([self._pairs[counting], rows << _POSITION_BITS | where]).unique(
                return_inverse=True
            )
            counts = ones.new_zeros(len(pairs), self.folds).index_add_(
                0, found, torch.cat([self._counts[counting], ones])
            )
            self._pairs[counting], self._counts[counting] = pairs, counts

        tables = torch.arange(1 + self.countings)[:, None]
        groups = (tables * self.folds + folds) << _POSITION_BITS | torch.cat([rows[None], positions])
        groups, order = groups.flatten().sort(stable=True)
        groups, sizes = groups.unique_consecutive(return_counts=True)
        members = mask.flatten().nonzero()[:, 0].repeat(len(tables))[order]
        table_and_fold, entries = _unpacked(groups)
        return Slots(
            members, sizes.cumsum(0) - sizes, table_and_fold % self.folds, table_and_fold // self.folds, entries
        )

    def counts(self, counting: int, folds: Sequence[int]) -> Counts:
        return Counts(*_unpacked(self._pairs[counting]), self._counts[counting][:, list(folds)].sum(1))

    def position_counts(self, folds: Sequence[int]) -> Float[Tensor, "counting position"]:
        tables = (self.counts(counting, folds) for counting in range(self.countings))
        return torch.stack([table.positions.bincount(table.counts, self.positions).double() for table in tables])

    def token_counts(self, folds: Sequence[int]) -> Float[Tensor, " row"]:
        table = self.counts(0, folds)
        return table.rows.bincount(table.counts, self.rows).double()

    def missing(self) -> tuple[int, int, list[int]]:
        """All tokens, those that the other fold lacks and, by counting, those whose position it lacks."""
        tokens = torch.stack([self.token_counts([fold]) for fold in range(self.folds)])
        positions = torch.stack([self.position_counts([fold]) for fold in range(self.folds)])
        lacks_token = (tokens.flip(0) == 0) | (torch.arange(self.rows) == 0)
        by_counting = (positions * (positions.flip(0) == 0)).sum((0, 2)).long().tolist()
        return int(tokens.sum()), int(tokens[lacks_token].sum()), by_counting

    def _assign_rows(self, tokens: Int[Tensor, " tokens"]) -> Int[Tensor, " tokens"]:
        self.row_of_token = grown(self.row_of_token, int(tokens.max()) + 1 if len(tokens) else 0)
        new = tokens[self.row_of_token[tokens] == 0].unique()
        new = new if self.max_tokens is None else new[: self.max_tokens + 1 - self.rows]
        self.row_of_token[new] = torch.arange(self.rows, self.rows + len(new))
        self.rows += len(new)
        return self.row_of_token[tokens]


def _unpacked(packed: Tensor) -> tuple[Tensor, Tensor]:
    return packed >> _POSITION_BITS, packed & (1 << _POSITION_BITS) - 1
