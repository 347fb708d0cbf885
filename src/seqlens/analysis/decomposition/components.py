"""Temporal and input components, fitted in one pass over a stream of batches.

Aitken, Ramasesh, Cao and Maheswaranathan 2021, "Understanding How Encoder-Decoder Architectures Attend", equations 7
to 10, split a vector h at position t, where token x was read, as h = μ(t) + χ(x) + Δ:

    temporal  μ(t) = the mean of h over the examples that reach position t
    input     χ(x) = the mean of h − μ(t) over all places where x was read
    delta     Δ    = h − μ(t) − χ(x)

χ needs μ, which is known only at the end of the pass. So the sums of h are kept, with the count n(x, t) of how often
each token stood at each position, and μ is subtracted afterwards: χ(x) = (Σ h − Σ_t n(x, t) μ(t)) / Σ_t n(x, t).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

from seqlens.analysis.decomposition.occurrences import Occurrences, TokenGroups
from seqlens.analysis.layers import TokenPositions
from seqlens.analysis.stats import zero_pad_to

COMPONENTS = ("temporal", "input", "delta")
TEMPORAL, INPUT, DELTA = range(len(COMPONENTS))


@dataclass(frozen=True)
class ComponentFit:
    """The fitted μ(t) and χ(x) of some vectors, such as the queries of one layer, for each head."""

    table: Float[Tensor, "entry head width"]  # μ of each position, followed by χ of each token row
    num_positions: int
    scheme_of_head: Int[Tensor, " head"]  # how each head counts position, as an index into POSITION_SCHEMES
    row_of_token: Int[Tensor, " vocabulary"]  # a token that was not fitted has row 0, where χ is zero

    def split(
        self, vectors: Float[Tensor, "batch head time width"], tokens: TokenPositions
    ) -> Float[Tensor, "batch head 3 time width"]:
        """Split vectors into their temporal, input and delta components.

        The vectors need not be those of the fit. A position beyond the fitted ones takes the last μ, and a token that
        was not fitted has χ = 0.
        """
        _, num_heads, width = self.table.shape
        positions = tokens.positions[self.scheme_of_head].transpose(0, 1)
        temporal_entries = positions.clamp(max=self.num_positions - 1)
        in_range = (tokens.ids >= 0) & (tokens.ids < len(self.row_of_token))
        token_rows = self.row_of_token[tokens.ids * in_range] * in_range
        input_entries = (self.num_positions + token_rows)[:, None].expand_as(temporal_entries)

        # One look-up fills all three components, in the layout that the products need. The third starts as a copy of χ.
        entries = torch.stack([temporal_entries, input_entries, input_entries], dim=2)
        flat_indices = entries * num_heads + torch.arange(num_heads)[:, None, None]
        components = self.table.view(-1, width).index_select(0, flat_indices.flatten()).view(*entries.shape, width)
        temporal, _, delta = components.unbind(2)
        delta.add_(temporal)
        torch.sub(vectors, delta, out=delta)  # Δ = h − (χ + μ)
        delta.nan_to_num_()  # padding may hold anything
        return components


class ComponentSums:
    """Running sums of vectors by token and by position, from which μ and χ are fitted.

    The sums are kept apart for each fold, so components can be fitted on any choice of folds.
    """

    def __init__(
        self, occurrences: Occurrences, num_heads: int, width: int, dtype: torch.dtype = torch.float32
    ) -> None:
        self.occurrences = occurrences
        # [row, fold, head, width] and [position, scheme, fold, head, width]. Both grow along the first axis.
        self._token_sums = torch.zeros(1, occurrences.num_folds, num_heads, width, dtype=dtype)
        self._position_sums = torch.zeros(
            1, occurrences.num_schemes, occurrences.num_folds, num_heads, width, dtype=dtype
        )

    def add(self, vectors: Float[Tensor, "batch head time width"], groups: TokenGroups) -> None:
        """Add the vectors of a batch. `groups` is what `Occurrences.add` returned for the same batch."""
        self._make_room()
        # One row for each token of the batch, with its heads side by side.
        flat_vectors = vectors.transpose(1, 2).flatten(2).flatten(0, 1).to(self._token_sums.dtype)
        group_sums = embedding_bag(groups.members, flat_vectors, groups.offsets, mode="sum")
        flat_width = group_sums.shape[1]

        num_token_groups = int((groups.tables == 0).sum())
        by_token = slice(None, num_token_groups)
        by_position = slice(num_token_groups, None)
        num_folds = self.occurrences.num_folds
        schemes = groups.tables - 1
        token_indices = groups.entries * num_folds + groups.folds
        position_indices = (groups.entries * self.occurrences.num_schemes + schemes) * num_folds + groups.folds
        self._token_sums.view(-1, flat_width).index_add_(0, token_indices[by_token], group_sums[by_token])
        self._position_sums.view(-1, flat_width).index_add_(0, position_indices[by_position], group_sums[by_position])

    def temporal(self, folds: Sequence[int]) -> Float[Tensor, "scheme position head width"]:
        """Return μ(t) in every position scheme, fitted on `folds` (equation 7).

        A position that these folds lack takes the μ of the last position before it that they have.
        """
        counts = self.occurrences.position_counts(folds)
        num_schemes, num_positions = counts.shape
        sums = self._position_sums[:, :, list(folds)].sum(2).transpose(0, 1)
        means = sums / counts.clamp(min=1).to(sums.dtype)[:, :, None, None]
        last_seen_position = (torch.arange(num_positions) * (counts > 0)).cummax(1).values
        return means[torch.arange(num_schemes)[:, None], last_seen_position]

    def fit(self, folds: Sequence[int] = (0,), scheme_of_head: Int[Tensor, " head"] | None = None) -> ComponentFit:
        """Fit μ and χ (equations 7 and 8).

        Args:
            folds: The folds whose examples are used.
            scheme_of_head: How each head counts position. By default all count from the start, as in the paper.
        """
        occurrences = self.occurrences
        num_heads, width = self._token_sums.shape[2:]
        if scheme_of_head is None:
            scheme_of_head = torch.zeros(num_heads, dtype=torch.long)
        table = self._token_sums.new_zeros(occurrences.num_positions + occurrences.num_rows, num_heads, width)
        temporal = table[: occurrences.num_positions]
        input_components = table[occurrences.num_positions :]

        temporal.copy_(self.temporal(folds)[scheme_of_head, :, torch.arange(num_heads)].transpose(0, 1))
        for fold in folds:
            input_components += self._token_sums[: occurrences.num_rows, fold]
        for scheme in scheme_of_head.unique().tolist():
            uses_scheme = scheme_of_head == scheme
            input_components -= self._temporal_sums_by_token(temporal * uses_scheme[:, None], scheme, folds)
        input_components /= occurrences.token_counts(folds).clamp(min=1).to(table.dtype)[:, None, None]
        input_components[0] = 0
        return ComponentFit(table, occurrences.num_positions, scheme_of_head, occurrences.row_of_token)

    def _temporal_sums_by_token(
        self, temporal: Float[Tensor, "position head width"], scheme: int, folds: Sequence[int]
    ) -> Float[Tensor, "row head width"]:
        """Return Σ_t n(x, t) μ(t) for each token x."""
        pairs = self.occurrences.pair_counts(scheme, folds)
        # The pairs are sorted by row, so an embedding bag for each row gives this sparse product.
        offsets = torch.searchsorted(pairs.rows, torch.arange(self.occurrences.num_rows))
        counts = pairs.counts.to(temporal.dtype)
        sums = embedding_bag(pairs.positions, temporal.flatten(1), offsets, mode="sum", per_sample_weights=counts)
        return sums.unflatten(1, temporal.shape[1:])

    def _make_room(self) -> None:
        """Extend the sums to the tokens and positions that have occurred so far."""
        occurrences = self.occurrences
        if occurrences.num_rows > len(self._token_sums):
            # Leave rows to spare, so that the table is not copied for every batch.
            capacity = 2 * occurrences.num_rows
            if occurrences.max_tokens:
                capacity = min(capacity, occurrences.max_tokens + 1)
            self._token_sums = zero_pad_to(self._token_sums, capacity)
        self._position_sums = zero_pad_to(self._position_sums, occurrences.num_positions)
