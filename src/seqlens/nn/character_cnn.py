"""A CNN that computes a token's vector from its spelling (Kim et al. 2016, sections 3.1 and 3.2)."""

from collections.abc import Sequence
from typing import final

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.nn.linear import Linear

LONGEST_SPELLING = 20  # characters, with the marks of the start and the end
_START_MARK = "\x02"
_END_MARK = "\x03"
_ALPHABET_SIZE = 500
_CHARACTER_WIDTH = 16
_NO_CHARACTER = 1 << 30  # above every code point, so padding the alphabet with it keeps that sorted
_GATE_BIAS = -2  # at first, the highway layer mostly passes its input on


def spell(tokens: Sequence[str]) -> Int[Tensor, "tokens length"]:
    """Return the code points of each token, padded with zeros.

    A long token loses its middle, since both of its ends may be affixes.
    """
    half = LONGEST_SPELLING // 2
    spellings = []
    for token in tokens:
        marked = _START_MARK + token + _END_MARK
        spellings.append(marked[:half] + marked[half:][-half:])
    # NumPy stores such strings as zero-padded 32-bit code points.
    code_points = np.array(spellings, dtype=f"U{LONGEST_SPELLING}").view(np.int32)
    return torch.from_numpy(code_points.reshape(-1, LONGEST_SPELLING))


@final
class CharacterCNN(nn.Module):
    """Turns spellings into vectors with max-pooled convolutions and a highway layer.

    Filter k gives yₖ = maxᵢ tanh(Hₖ · characters[i : i + w] + b). The highway layer is t ReLU(W y) + (1 − t) y.

    Args:
        width: The width of a token's vector, which is the number of filters.
        windows: The numbers of characters w that the filters span.
    """

    alphabet: Tensor  # sorted code points

    def __init__(self, width: int, windows: Sequence[int]) -> None:
        super().__init__()
        self.windows = windows
        self.characters = nn.Embedding(_ALPHABET_SIZE + 1, _CHARACTER_WIDTH)  # the last row is for all others
        filter_counts = [len(group) for group in torch.arange(width).tensor_split(len(windows))]
        self.filters = nn.ModuleList(
            Linear(window * _CHARACTER_WIDTH, count) for window, count in zip(windows, filter_counts, strict=True)
        )
        self.transform = Linear(width, width)
        self.gate = Linear(width, width)
        nn.init.constant_(self.gate.bias, _GATE_BIAS)
        # What all tokens share would drown their differences, since a maximum is seldom near zero.
        self.norm = nn.LayerNorm(width)
        self.register_buffer("alphabet", torch.arange(_ALPHABET_SIZE, dtype=torch.int32))

    def learn_alphabet(self, spellings: Int[Tensor, "tokens length"]) -> None:
        """Give the commonest characters of these spellings embeddings of their own."""
        characters, counts = spellings.unique(return_counts=True)
        commonest = counts.argsort(descending=True, stable=True)[:_ALPHABET_SIZE]
        alphabet = characters[commonest].sort().values
        self.alphabet.copy_(F.pad(alphabet, (0, _ALPHABET_SIZE - len(alphabet)), value=_NO_CHARACTER))

    def inherit(self, base: "CharacterCNN") -> None:
        """Take over the weights of a CNN with another alphabet. A character that it lacked starts as its unknown."""
        embeddings = base.characters.weight[base._rows_of(self.alphabet)]
        embeddings = torch.cat([embeddings, base.characters.weight[_ALPHABET_SIZE:]])
        self.load_state_dict(base.state_dict() | {"alphabet": self.alphabet, "characters.weight": embeddings})

    def _rows_of(self, code_points: Int[Tensor, "*shape"]) -> Int[Tensor, "*shape"]:
        indices = torch.searchsorted(self.alphabet, code_points).clamp(max=_ALPHABET_SIZE - 1)
        return indices.where(self.alphabet[indices] == code_points, _ALPHABET_SIZE)

    def forward(self, spellings: Int[Tensor, "tokens length"]) -> Float[Tensor, "tokens width"]:
        characters = self.characters(self._rows_of(spellings))

        maxima = []
        for window, filters in zip(self.windows, self.filters, strict=True):
            responses = filters(characters.unfold(1, window, 1).flatten(2))
            is_padding = spellings[:, : responses.shape[1], None] == 0
            maxima.append(responses.masked_fill(is_padding, -torch.inf).amax(dim=1))
        features = torch.cat(maxima, dim=1).tanh()

        gate = self.gate(features).sigmoid()
        return self.norm(gate * self.transform(features).relu() + (1 - gate) * features)
