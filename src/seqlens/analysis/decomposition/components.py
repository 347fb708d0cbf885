"""Temporal and input components, fitted in one pass over a stream of batches.

Aitken, Ramasesh, Cao and Maheswaranathan 2021, "Understanding How Encoder-Decoder Architectures Attend", equations 7
to 10. The input component is the mean of h − μ, and μ is known only at the end. So the sums of h are kept, with how
often each token stood at each position, and the sums of μ are subtracted afterwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

from seqlens.analysis.layers import Placed
from seqlens.analysis.stats import grown

_POSITION_BITS = 32
COMPONENTS = ("temporal", "input", "delta")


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


@dataclass(frozen=True)
class Fit:
    """The components of one layer's queries or keys. Each head counts position in its own way."""

    table: Float[Tensor, "entry head width"]  # the temporal component of each position, then the input of each row
    positions: int
    counting: Int[Tensor, " head"]
    row_of_token: Int[Tensor, " vocabulary"]  # row 0, which is zero, for a token that has none

    def split(
        self, states: Float[Tensor, "batch head time width"], places: Placed
    ) -> Float[Tensor, "batch head 3 time width"]:
        """The temporal, input and delta components."""
        heads, width = self.table.shape[1:]
        positions = places.positions[self.counting].transpose(0, 1).clamp(max=self.positions - 1)
        listed = (places.ids >= 0) & (places.ids < len(self.row_of_token))
        rows = (self.positions + self.row_of_token[places.ids * listed] * listed)[:, None].expand_as(positions)
        # One look-up fills all three parts, in the layout that the products need. The third is then made the rest.
        entries = torch.stack([positions, rows, rows], dim=2) * heads + torch.arange(heads)[:, None, None]
        parts = self.table.view(-1, width).index_select(0, entries.flatten()).view(*entries.shape, width)
        temporal, _, delta = parts.unbind(2)
        torch.sub(states, delta.add_(temporal), out=delta).nan_to_num_()  # padding may hold anything
        return parts


class ComponentSums:
    """Each example joins one fold, and components can be fitted on any choice of folds."""

    def __init__(self, occurrences: Occurrences, heads: int, width: int, dtype: torch.dtype = torch.float32) -> None:
        self.occurrences = occurrences
        self._token_sums = torch.zeros(1, occurrences.folds, heads, width, dtype=dtype)
        self._position_sums = torch.zeros(1, occurrences.countings, occurrences.folds, heads, width, dtype=dtype)

    def add(self, states: Float[Tensor, "batch head time width"], slots: Slots) -> None:
        """`slots` is what the occurrences gave for this batch."""
        seen = self.occurrences
        if seen.rows > len(self._token_sums):
            # Room to spare, so that the table is not copied for every batch.
            self._token_sums = grown(self._token_sums, min(2 * seen.rows, (seen.max_tokens or 2 * seen.rows) + 1))
        self._position_sums = grown(self._position_sums, seen.positions)
        joined = states.transpose(1, 2).flatten(2).flatten(0, 1).to(self._token_sums.dtype)
        sums = embedding_bag(slots.members, joined, slots.starts, mode="sum")
        tokens = int((slots.tables == 0).sum())  # their groups come first
        by_token = slots.entries * seen.folds + slots.folds
        by_position = (slots.entries * seen.countings + slots.tables - 1) * seen.folds + slots.folds
        self._token_sums.view(-1, sums.shape[1]).index_add_(0, by_token[:tokens], sums[:tokens])
        self._position_sums.view(-1, sums.shape[1]).index_add_(0, by_position[tokens:], sums[tokens:])

    def temporal(self, folds: Sequence[int]) -> Float[Tensor, "counting position head width"]:
        """A position that these folds lack takes the last one before it that they have."""
        counts = self.occurrences.position_counts(folds)
        sums = self._position_sums[:, :, list(folds)].sum(2).transpose(0, 1)
        means = sums / counts.clamp(min=1).to(sums.dtype)[:, :, None, None]
        fitted = (torch.arange(counts.shape[1]) * (counts > 0)).cummax(1).values
        return means[torch.arange(len(means))[:, None], fitted]

    def fit(self, folds: Sequence[int] = (0,), counting: Int[Tensor, " head"] | None = None) -> Fit:
        seen, (heads, width) = self.occurrences, self._token_sums.shape[2:]
        counting = torch.zeros(heads, dtype=torch.long) if counting is None else counting
        table = self._token_sums.new_zeros(seen.positions + seen.rows, heads, width)
        temporal, of_input = table[: seen.positions], table[seen.positions :]
        temporal.copy_(self.temporal(folds)[counting, :, torch.arange(heads)].transpose(0, 1))
        for fold in folds:
            of_input += self._token_sums[: seen.rows, fold]
        for way in counting.unique().tolist():
            rows, positions, counts = seen.counts(way, folds)
            # The pairs are sorted by row, so this is the sparse product of the counts and the temporal components.
            of_input -= embedding_bag(
                positions,
                (temporal * (counting == way)[:, None]).flatten(1),
                torch.searchsorted(rows, torch.arange(seen.rows)),
                mode="sum",
                per_sample_weights=counts.to(table.dtype),
            ).view_as(of_input)
        of_input /= seen.token_counts(folds).clamp(min=1).to(table.dtype)[:, None, None]
        of_input[0] = 0
        return Fit(table, seen.positions, counting, seen.row_of_token)
