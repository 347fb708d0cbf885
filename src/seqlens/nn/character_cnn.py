"""A token's vector from its spelling (Kim et al. 2016, sections 3.1 and 3.2)."""

from collections.abc import Sequence
from typing import final

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.nn.linear import Linear

LONGEST_SPELLING = 20  # with the marks of its start and its end
_ALPHABET = 500
_CHARACTER_WIDTH = 16
_NO_CHARACTER = 1 << 30


def spell(tokens: Sequence[str]) -> Int[Tensor, "tokens length"]:
    """Code points, padded with zeros. A long token loses its middle, since both of its ends may be affixes."""
    half, marked = LONGEST_SPELLING // 2, (f"\x02{token}\x03" for token in tokens)
    cut = [token[:half] + token[half:][-half:] for token in marked]
    return torch.from_numpy(np.array(cut, dtype=f"U{LONGEST_SPELLING}").view(np.int32).reshape(-1, LONGEST_SPELLING))


@final
class CharacterCNN(nn.Module):
    """yₖ = maxᵢ tanh(Hₖ · characters[i : i + w] + b), then the highway layer t ReLU(W y) + (1 − t) y."""

    alphabet: Tensor

    def __init__(self, width: int, windows: Sequence[int]) -> None:
        super().__init__()
        self.windows = windows
        self.characters = nn.Embedding(_ALPHABET + 1, _CHARACTER_WIDTH)  # the last row is for all others
        counts = [len(share) for share in torch.arange(width).tensor_split(len(windows))]
        self.filters = nn.ModuleList(
            Linear(window * _CHARACTER_WIDTH, count) for window, count in zip(windows, counts, strict=True)
        )
        self.transform, self.gate = Linear(width, width), Linear(width, width)
        nn.init.constant_(self.gate.bias, -2)
        # What all tokens share would drown their differences, since a maximum is seldom near zero.
        self.norm = nn.LayerNorm(width)
        self.register_buffer("alphabet", torch.arange(_ALPHABET, dtype=torch.int32))

    def learn_alphabet(self, spellings: Int[Tensor, "tokens length"]) -> None:
        characters, counts = spellings.unique(return_counts=True)
        commonest = characters[counts.argsort(descending=True, stable=True)[:_ALPHABET]].sort().values
        self.alphabet.copy_(F.pad(commonest, (0, _ALPHABET - len(commonest)), value=_NO_CHARACTER))

    def forward(self, spellings: Int[Tensor, "tokens length"]) -> Float[Tensor, "tokens width"]:
        places = torch.searchsorted(self.alphabet, spellings).clamp(max=_ALPHABET - 1)
        characters = self.characters(places.where(self.alphabet[places] == spellings, _ALPHABET))
        found = []
        for window, filters in zip(self.windows, self.filters, strict=True):
            responses = filters(characters.unfold(1, window, 1).flatten(2))
            is_padding = spellings[:, : responses.shape[1], None] == 0
            found.append(responses.masked_fill(is_padding, -torch.inf).amax(dim=1))
        features = torch.cat(found, dim=1).tanh()
        gate = self.gate(features).sigmoid()
        return self.norm(gate * self.transform(features).relu() + (1 - gate) * features)
