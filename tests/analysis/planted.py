"""Traces whose heads are built by hand, so that what they do is known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad
from torch.nn.utils.rnn import pad_sequence

from seqlens.core.constants import END, START
from seqlens.core.trace import AttentionTrace, Tokens, Trace
from seqlens.core.words import Token

WIDTH = 32


@dataclass(frozen=True)
class Sample:
    """One example without padding. Queries and keys are [head, time, width]."""

    query_tokens: Tensor
    key_tokens: Tensor
    queries: Tensor
    keys: Tensor


Planted = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def _code(ids: Tensor) -> Tensor:
    return 2.5 * one_hot(ids % WIDTH, WIDTH).float()


def positional(query_tokens: Tensor, key_tokens: Tensor) -> tuple[Tensor, Tensor]:
    return _code(torch.arange(len(query_tokens))), _code(torch.arange(len(key_tokens)))


def from_the_end(query_tokens: Tensor, key_tokens: Tensor) -> tuple[Tensor, Tensor]:
    return _code(torch.arange(len(query_tokens))), _code(torch.arange(len(key_tokens)).flip(0))


def proportional(query_tokens: Tensor, key_tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Looks at the place that is as far through the source as the step is, in a wave of three periods."""
    angles = [
        torch.arange(len(side))[:, None] * 6 * torch.pi / (len(key_tokens) - 1) for side in (query_tokens, key_tokens)
    ]
    return tuple(pad(2 * torch.cat([angle.cos(), angle.sin()], dim=1), (0, WIDTH - 2)) for angle in angles)


def lexical(query_tokens: Tensor, key_tokens: Tensor) -> tuple[Tensor, Tensor]:
    return _code(query_tokens), _code(key_tokens)


def contextual(query_tokens: Tensor, key_tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Matches the neighbours of the two tokens."""
    return _code(query_tokens.roll(1)), _code(key_tokens.roll(1))


def sink(query_tokens: Tensor, key_tokens: Tensor) -> tuple[Tensor, Tensor]:
    return _code(torch.full_like(query_tokens, END)), _code(key_tokens)


def noise(query_tokens: Tensor, key_tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Has some of every term."""
    return tuple(
        0.3 * (torch.randn(len(tokens), WIDTH) + by_position + by_token)
        for tokens, by_position, by_token in zip(
            (query_tokens, key_tokens),
            positional(query_tokens, key_tokens),
            lexical(query_tokens, key_tokens),
            strict=True,
        )
    )


def plant(heads: Sequence[Planted], query_tokens: Tensor, key_tokens: Tensor) -> Sample:
    queries, keys = zip(*(head(query_tokens, key_tokens) for head in heads), strict=True)
    return Sample(query_tokens, key_tokens, torch.stack(queries), torch.stack(keys))


def random_samples(heads: Sequence[Planted], count: int, shortest: int = 1, longest: int = 9, words: int = 20):
    """The decoder reads the source's tokens in another order."""
    torch.manual_seed(0)
    samples = []
    for length in torch.randint(shortest, longest + 1, (count,)).tolist():
        source = 4 + torch.randperm(max(words, length))[:length]
        read = torch.cat([torch.tensor([START]), source[torch.randperm(length)]])
        samples.append(plant(heads, read, torch.cat([source, torch.tensor([END])])))
    return samples


def padded_tokens(rows: Sequence[Tensor]) -> Tokens:
    return Tokens.of([[Token(id, str(id), word, id <= END) for word, id in enumerate(row.tolist())] for row in rows])


def distance_bias(heads: int, steps: int, positions: int) -> Tensor:
    distance = (torch.arange(steps)[:, None] - torch.arange(positions)).abs()
    return -0.4 * (1 + torch.arange(heads))[None, :, None, None] * distance


def make_traces(samples, batch_size=7, *, site="cross", biased=False, bilinear=True, softmax=True) -> list[Trace]:
    """Batches by length, as a model's are. The padding holds NaN, which no result may depend on."""

    def padded(states):
        rows = [state.transpose(0, 1) for state in states]
        return pad_sequence(rows, batch_first=True, padding_value=torch.nan).transpose(1, 2)

    traces = []
    by_length = sorted(range(len(samples)), key=lambda index: len(samples[index].key_tokens))
    for start in range(0, len(samples), batch_size):
        indices = by_length[start : start + batch_size]
        batch = [samples[index] for index in indices]
        read = padded_tokens([sample.query_tokens for sample in batch])
        source = padded_tokens([sample.key_tokens for sample in batch])
        queries, keys = padded([sample.queries for sample in batch]), padded([sample.keys for sample in batch])
        scores = queries @ keys.mT
        bias = distance_bias(*scores.shape[1:]) if biased else None
        scores = scores if bias is None else scores + bias
        rescore = None if bilinear else lambda queries, keys: 3 * (queries @ keys.mT).tanh()
        scores = scores if bilinear else rescore(queries, keys)
        mask = source.mask[:, None, None, :]
        if site == "decoder":
            mask = mask & torch.ones(scores.shape[2:], dtype=torch.bool).tril()
        masked = scores.masked_fill(~mask, -torch.inf)
        weights = masked.softmax(-1) if softmax else masked.sigmoid()
        attention = AttentionTrace(
            site, 0, queries, keys, keys, bias, mask, scores, weights, bilinear, softmax, rescore=rescore
        )
        traces.append(Trace(indices, source, read, read, [attention]))
    return traces
