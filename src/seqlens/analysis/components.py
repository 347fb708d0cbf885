"""Temporal and input components, fitted in one pass over a stream of batches.

Aitken, Ramasesh, Cao and Maheswaranathan 2021, "Understanding How Encoder-Decoder Architectures Attend", equations 7
to 10. The input component is the mean of h − μ, and μ is known only at the end. So the sums of h are kept, with how
often each token stood at each position, and the sums of μ are subtracted afterwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.analysis.growing import grown

COMPONENTS = ("temporal", "input", "delta")
_POSITION_BITS = 32


@dataclass(frozen=True)
class Fit:
    """Tokens have rows only if they occurred, so the size of the vocabulary costs one integer a token."""

    temporal: Float[Tensor, "position width"]
    position_counts: Float[Tensor, " position"]
    input: Float[Tensor, "row width"]
    token_counts: Float[Tensor, " row"]
    row_of_token: Int[Tensor, " vocabulary"]  # row 0, which is zero, for a token that never occurred

    def split(
        self, states: Float[Tensor, "batch time width"], tokens: Int[Tensor, "batch time"]
    ) -> Float[Tensor, "3 batch time width"]:
        """The temporal, input and delta components. A position that was not fitted takes the last one that was."""
        temporal = self.temporal[self._fitted_positions(states.shape[1])].expand_as(states)
        of_input = self.input[self._rows(tokens)]
        return torch.stack([temporal, of_input, states - temporal - of_input])

    def lacks_token(self, tokens: Int[Tensor, "batch time"]) -> Bool[Tensor, "batch time"]:
        return self.token_counts[self._rows(tokens)] == 0

    def lacks_position(self, length: int) -> Bool[Tensor, " time"]:
        return grown(self.position_counts, length)[:length] == 0

    def _rows(self, tokens: Int[Tensor, "batch time"]) -> Int[Tensor, "batch time"]:
        listed = (tokens >= 0) & (tokens < len(self.row_of_token))
        return self.row_of_token[tokens * listed] * listed

    def _fitted_positions(self, length: int) -> Int[Tensor, " time"]:
        return (torch.arange(length) * ~self.lacks_position(length)).cummax(0).values


class ComponentSums:
    """Each example joins one fold, and components can be fitted on any choice of folds."""

    def __init__(self, width: int, folds: int = 1, dtype: torch.dtype = torch.float32) -> None:
        self._position_sums = torch.zeros(folds, 1, width, dtype=dtype)
        self._token_sums = torch.zeros(folds, 1, width, dtype=dtype)
        self._row_of_token = torch.zeros(1, dtype=torch.long)
        self._rows = 1
        # The distinct (row, position) pairs, each packed into one integer, and their counts in each fold.
        self._pairs = torch.zeros(0, dtype=torch.long)
        self._pair_counts = torch.zeros(0, folds, dtype=dtype)

    def add(
        self,
        states: Float[Tensor, "batch time width"],
        tokens: Int[Tensor, "batch time"],
        mask: Bool[Tensor, "batch time"],
        fold_of_example: Int[Tensor, " batch"],
    ) -> None:
        examples, positions = mask.nonzero(as_tuple=True)
        if not len(examples):
            return
        real, folds = states[examples, positions].to(self._token_sums.dtype), fold_of_example[examples]
        rows = self._assign_rows(tokens[examples, positions])
        self._position_sums = grown(self._position_sums, 0, mask.shape[1])
        for sums, index in ((self._position_sums, positions), (self._token_sums, rows)):
            sums.flatten(0, 1).index_add_(0, folds * sums.shape[1] + index, real)

        self._pairs, places = torch.cat([self._pairs, rows << _POSITION_BITS | positions]).unique(return_inverse=True)
        counts = torch.cat([self._pair_counts, torch.eye(len(self._token_sums), dtype=real.dtype)[folds]])
        self._pair_counts = counts.new_zeros(len(self._pairs), counts.shape[1]).index_add_(0, places, counts)

    def fit(self, folds: Sequence[int] = (0,)) -> Fit:
        chosen = list(folds)
        counts = self._pair_counts[:, chosen].sum(1)
        rows, positions = self._pairs >> _POSITION_BITS, self._pairs & (1 << _POSITION_BITS) - 1
        position_counts = counts.new_zeros(self._position_sums.shape[1]).index_add_(0, positions, counts)
        token_counts = counts.new_zeros(self._rows).index_add_(0, rows, counts)

        temporal = self._position_sums[chosen].sum(0) / position_counts.clamp(min=1)[:, None]
        # The pairs are sorted by row, so this is the sparse product of the counts and the temporal components.
        temporal_sums = torch.nn.functional.embedding_bag(
            positions,
            temporal,
            torch.searchsorted(rows, torch.arange(self._rows)),
            mode="sum",
            per_sample_weights=counts,
        )
        of_input = (self._token_sums[chosen, : self._rows].sum(0) - temporal_sums) / token_counts.clamp(min=1)[:, None]
        return Fit(temporal, position_counts, of_input, token_counts, self._row_of_token.clone())

    def _assign_rows(self, tokens: Int[Tensor, " tokens"]) -> Int[Tensor, " tokens"]:
        self._row_of_token = grown(self._row_of_token, int(tokens.max()) + 1)
        new = tokens[self._row_of_token[tokens] == 0].unique()
        self._row_of_token[new] = torch.arange(self._rows, self._rows + len(new))
        self._rows += len(new)
        if self._rows > self._token_sums.shape[1]:
            # Room to spare, so that the table is not copied for every batch.
            self._token_sums = grown(self._token_sums, 0, self._rows * 3 // 2)
        return self._row_of_token[tokens]
