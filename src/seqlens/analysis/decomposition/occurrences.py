"""Counts of how often each token stood at each position, which the fitting of components needs.

All layers that read the same stream of tokens share one `Occurrences`.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.analysis.decomposition.joint import JointDesign
from seqlens.analysis.layers import FROM_START, TokenPositions
from seqlens.analysis.stats import zero_pad_to

_LOW_BITS = 32  # of an integer that packs two
_MIN_RECURRING = 10  # a rarer token may keep to one position by chance


class TokenGroups(NamedTuple):
    """The real tokens of a batch, grouped by the running sum that their vectors are added to.

    Each token is in one group for its id, and in one for its position in each scheme. `members` and `offsets` are the
    arguments that `embedding_bag` takes.
    """

    members: Int[Tensor, " member"]  # indices into the flattened batch, group after group
    offsets: Int[Tensor, " group"]  # where each group starts in `members`
    folds: Int[Tensor, " group"]
    tables: Int[Tensor, " group"]  # 0 for the sums by token, and 1 + scheme for the sums by position; ascending
    entries: Int[Tensor, " group"]  # the token's row, or the position


class PairCounts(NamedTuple):
    """A sparse table of how often each token row stood at each position, sorted by row."""

    rows: Int[Tensor, " pair"]
    positions: Int[Tensor, " pair"]
    counts: Float[Tensor, " pair"]


class UnseenCounts(NamedTuple):
    """How many occurrences cannot be matched in the other fold, whose components they are measured with."""

    total: int  # all occurrences
    tokens: int  # those whose token the other fold lacks, or which have no row of their own
    positions: list[int]  # for each scheme, those whose position the other fold lacks


class Occurrences:
    """Running counts of (token, position) pairs, in each position scheme and each fold.

    A token gets a row when it first occurs, so that memory does not grow with the vocabulary. Row 0 stands for all
    tokens that have none.

    Args:
        num_schemes: The number of position schemes.
        num_folds: The number of folds.
        max_tokens: How many distinct tokens get a row. None sets no limit.
    """

    def __init__(self, num_schemes: int = 1, num_folds: int = 1, max_tokens: int | None = None) -> None:
        self.num_schemes = num_schemes
        self.num_folds = num_folds
        self.max_tokens = max_tokens
        self.num_rows = 1
        self.num_positions = 1
        self.row_of_token = torch.zeros(1, dtype=torch.long)
        # For each scheme, the distinct (row, position) pairs packed into integers, and their counts in each fold.
        self._pairs = [torch.zeros(0, dtype=torch.long)] * num_schemes
        self._counts = [torch.zeros(0, num_folds, dtype=torch.float64)] * num_schemes
        self._designs: dict[tuple[int, ...], JointDesign] = {}
        self._designs_lock = threading.Lock()  # layers are fitted in parallel

    def add(
        self, tokens: TokenPositions, mask: Bool[Tensor, "batch time"], fold_of_example: Int[Tensor, " batch"]
    ) -> TokenGroups:
        """Count the tokens of a batch that are under `mask`, and return their groups for `ComponentSums.add`."""
        folds = fold_of_example[:, None].expand_as(mask)[mask]
        positions = tokens.positions[:, mask]
        rows = self._assign_rows(tokens.ids[mask])
        if len(rows):
            self.num_positions = max(self.num_positions, int(positions.max()) + 1)
        self._count_pairs(rows, positions, folds)
        self._designs.clear()
        return self._group(rows, positions, folds, flat_indices=mask.flatten().nonzero()[:, 0])

    def pair_counts(self, scheme: int, folds: Sequence[int]) -> PairCounts:
        rows, positions = _unpack(self._pairs[scheme])
        return PairCounts(rows, positions, self._counts[scheme][:, list(folds)].sum(1))

    def position_counts(self, folds: Sequence[int]) -> Float[Tensor, "scheme position"]:
        counts = []
        for scheme in range(self.num_schemes):
            pairs = self.pair_counts(scheme, folds)
            counts.append(pairs.positions.bincount(pairs.counts, self.num_positions).double())
        return torch.stack(counts)

    def token_counts(self, folds: Sequence[int]) -> Float[Tensor, " row"]:
        pairs = self.pair_counts(0, folds)
        return pairs.rows.bincount(pairs.counts, self.num_rows).double()

    def design(self, scheme: int, folds: Sequence[int]) -> JointDesign:
        """Return the design of a joint fit on these folds. It is computed once for all layers."""
        key = (scheme, *folds)
        with self._designs_lock:
            if key not in self._designs:
                pairs = self.pair_counts(scheme, folds)
                counts = pairs.counts.new_zeros(self.num_rows, self.num_positions)
                counts[pairs.rows, pairs.positions] = pairs.counts
                self._designs[key] = JointDesign.of(counts)
            return self._designs[key]

    def unseen_in_other_fold(self) -> UnseenCounts:
        """Count the occurrences whose token or position the other of two folds lacks."""
        token_counts = torch.stack([self.token_counts([fold]) for fold in range(self.num_folds)])
        has_no_row = torch.arange(self.num_rows) == 0
        is_token_unseen = (token_counts.flip(0) == 0) | has_no_row
        position_counts = torch.stack([self.position_counts([fold]) for fold in range(self.num_folds)])
        is_position_unseen = position_counts.flip(0) == 0
        return UnseenCounts(
            total=int(token_counts.sum()),
            tokens=int(token_counts[is_token_unseen].sum()),
            positions=(position_counts * is_position_unseen).sum((0, 2)).long().tolist(),
        )

    def tied_to_position(self) -> float:
        """Return the fraction of occurrences whose token recurs, and stands at one position at least half the time."""
        pairs = self.pair_counts(FROM_START, range(self.num_folds))
        totals = self.token_counts(range(self.num_folds))
        at_usual_position = torch.zeros_like(totals).scatter_reduce(0, pairs.rows, pairs.counts, "amax")
        is_tied = (totals >= _MIN_RECURRING) & (2 * at_usual_position >= totals)
        return float(totals[is_tied].sum() / totals.sum().clamp(min=1))

    def _assign_rows(self, ids: Int[Tensor, " token"]) -> Int[Tensor, " token"]:
        """Give rows to new tokens while there is room, and return the row of each token."""
        if len(ids):
            self.row_of_token = zero_pad_to(self.row_of_token, int(ids.max()) + 1)
        new_ids = ids[self.row_of_token[ids] == 0].unique()
        if self.max_tokens is not None:
            free_rows = self.max_tokens + 1 - self.num_rows
            new_ids = new_ids[:free_rows]
        self.row_of_token[new_ids] = torch.arange(self.num_rows, self.num_rows + len(new_ids))
        self.num_rows += len(new_ids)
        return self.row_of_token[ids]

    def _count_pairs(
        self, rows: Int[Tensor, " token"], positions: Int[Tensor, "scheme token"], folds: Int[Tensor, " token"]
    ) -> None:
        one_hot_folds = torch.eye(self.num_folds, dtype=torch.float64)[folds]
        for scheme in range(self.num_schemes):
            pairs = torch.cat([self._pairs[scheme], _pack(rows, positions[scheme])])
            counts = torch.cat([self._counts[scheme], one_hot_folds])
            distinct_pairs, inverse = pairs.unique(return_inverse=True)
            self._pairs[scheme] = distinct_pairs
            self._counts[scheme] = counts.new_zeros(len(distinct_pairs), self.num_folds).index_add_(0, inverse, counts)

    def _group(
        self,
        rows: Int[Tensor, " token"],
        positions: Int[Tensor, "scheme token"],
        folds: Int[Tensor, " token"],
        flat_indices: Int[Tensor, " token"],
    ) -> TokenGroups:
        # A group is one (table, fold, entry). Sorting these as integers brings the members of each group together.
        entries = torch.cat([rows[None], positions])
        tables = torch.arange(len(entries))[:, None]
        group_keys = _pack(tables * self.num_folds + folds, entries)
        sorted_keys, order = group_keys.flatten().sort(stable=True)
        distinct_keys, sizes = sorted_keys.unique_consecutive(return_counts=True)
        table_and_fold, group_entries = _unpack(distinct_keys)
        return TokenGroups(
            members=flat_indices.repeat(len(tables))[order],
            offsets=sizes.cumsum(0) - sizes,
            folds=table_and_fold % self.num_folds,
            tables=table_and_fold // self.num_folds,
            entries=group_entries,
        )


def _pack(high: Tensor, low: Tensor) -> Tensor:
    """Pack pairs of integers into single ones, which sort by `high` first."""
    return (high << _LOW_BITS) | low


def _unpack(packed: Tensor) -> tuple[Tensor, Tensor]:
    low_mask = (1 << _LOW_BITS) - 1
    return packed >> _LOW_BITS, packed & low_mask
