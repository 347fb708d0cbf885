"""A module whose four heads are planted. It copies letters, and needs only the first head for that."""

import random
import string

import torch
import torch.nn.functional as F
from torch import nn

import seqlens

VOCABULARY = seqlens.Vocabulary(["<pad>", "<s>", "</s>", *string.ascii_lowercase], split=list, join="".join)
END, WIDTH = 2, 32


class PlantedAttention(nn.Module):
    def forward(self, source, read):
        def code(ids):
            return 6 * F.one_hot(ids % WIDTH, WIDTH).float()

        def heads(ids, sought):
            before = F.pad(ids, (2, 0))[:, :-2]
            return torch.stack(
                [code(torch.arange(ids.shape[1]).expand_as(ids)), code(ids), code(before), code(sought)], 1
            )

        queries, keys = heads(read, torch.full_like(read, END)), heads(source, source)
        values = code(source)[:, None].expand(-1, 4, -1, -1)
        return F.scaled_dot_product_attention(queries, keys, values, (source != 0)[:, None, None])


class Planted(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = PlantedAttention()

    def forward(self, source, read):
        return 2 * self.attention(source, read)[:, 0, :, : len(VOCABULARY.tokens)]


def planted_model():
    module = Planted()
    return seqlens.wrap(module, VOCABULARY, cross=[module.attention])


def copies(count):
    chance = random.Random(0)
    return [(word := "".join(chance.sample(string.ascii_lowercase, chance.randint(8, 12))), word) for _ in range(count)]
