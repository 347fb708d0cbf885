"""The pairs of words that each head joins most typically."""

from dataclasses import dataclass
from typing import Literal

import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.analysis.layers import Layer, Stream
from seqlens.analysis.stats import grown
from seqlens.analysis.subwords import merged
from seqlens.core.trace import Tokens, Trace

SHOWN = 8
_LEAST_WEIGHT = 0.15
_LEAST_COUNT = 2
_WORD_BITS = 16  # so that the first 65,535 distinct words are counted; word 0 stands for none
_MAX_PAIRS = 100_000  # in a layer; beyond that the rarer half is forgotten

Step = Literal["writing", "reading"]


@dataclass(frozen=True)
class WordPair:
    query: str
    key: str
    count: int
    weight: float  # on average


@dataclass(frozen=True)
class WordPairs:
    step: Step  # whether the query's word is the one that the decoder is about to write, or the one that it has read
    pairs: list[WordPair]


@dataclass(frozen=True)
class BatchWords:
    """For each token, its word's number in the lexicon. In `writing` and `reading`, a word stands at one step only."""

    keys: dict[Stream, Int[Tensor, "batch _time"]]
    reading: dict[Stream, Int[Tensor, "batch _time"]]
    writing: Int[Tensor, "batch step"]


class Lexicon:
    def __init__(self, merge: bool) -> None:
        """Without `merge`, every token is a word."""
        self._merge = merge
        self.numbers = {"": 0}

    def read(self, trace: Trace) -> BatchWords:
        source, inputs, outputs = map(self._words, (trace.source, trace.decoder_inputs, trace.outputs))
        return BatchWords(
            keys={"source": source[0], "decoder": inputs[0]},
            reading={"source": source[2], "decoder": inputs[2]},
            writing=outputs[1],
        )

    def _words(self, tokens: Tokens) -> Int[Tensor, "3 batch time"]:
        """At every token of a word, at its first token alone, and at its last."""
        numbers, groups = torch.zeros(2, *tokens.ids.shape, dtype=torch.long)
        for row, labels in enumerate(tokens.labels if tokens.seconds is None else []):
            of_token, texts = merged(tokens, row) if self._merge else (list(range(len(labels))), labels)
            groups[row, : len(labels)] = torch.tensor(of_token) + 1
            numbers[row, : len(labels)] = torch.tensor([self._number(texts[group]) for group in of_token])
        numbers *= tokens.ordinary
        edges = torch.nn.functional.pad(groups, (1, 1)).diff() != 0
        return torch.stack([numbers, numbers * edges[:, :-1], numbers * edges[:, 1:]])

    def _number(self, word: str) -> int:
        if len(self.numbers) < 1 << _WORD_BITS:
            return self.numbers.setdefault(word, len(self.numbers))
        return self.numbers.get(word, 0)


class PairCounts:
    """How often each query word's most attended ordinary key lay in each word, for one layer and one kind of step."""

    def __init__(self) -> None:
        self._pairs = [torch.zeros(0, dtype=torch.long)]  # head, query word and key word in one integer
        self._sums = [torch.zeros(0, 2)]  # the count and the weight
        self._query_counts = torch.zeros(1)

    def add(self, layer: Layer, queries: Int[Tensor, "batch query"], keys: Int[Tensor, "batch key"]) -> None:
        weights, attended = (layer.weights * (keys > 0)[:, None, None]).max(-1)
        words = keys[:, None].expand(-1, layer.heads, -1).gather(2, attended)
        pairs = (torch.arange(layer.heads)[:, None] << _WORD_BITS | queries[:, None]) << _WORD_BITS | words
        counted = (weights >= _LEAST_WEIGHT) & (queries > 0)[:, None]
        weights = weights[counted]
        self._pairs.append(pairs[counted])
        self._sums.append(torch.stack([torch.ones_like(weights), weights], dim=1))
        counts = queries.flatten().bincount()
        self._query_counts = grown(self._query_counts, len(counts))
        self._query_counts[: len(counts)] += counts
        if sum(map(len, self._pairs)) > 2 * _MAX_PAIRS:
            self._gather()

    def _gather(self) -> None:
        pairs, places = torch.cat(self._pairs).unique(return_inverse=True)
        sums = torch.zeros(len(pairs), 2).index_add_(0, places, torch.cat(self._sums))
        kept = sums[:, 1].topk(_MAX_PAIRS).indices if len(pairs) > _MAX_PAIRS else slice(None)
        self._pairs, self._sums = [pairs[kept]], [sums[kept]]

    def best(self, heads: int, words: list[str]) -> list[tuple[float, list[WordPair]]]:
        """For each head, how closely its pairs go together, and the closest: by Dice's coefficient × log(count)."""
        self._gather()
        found = []
        for head in range(heads):
            own = self._pairs[0] >> 2 * _WORD_BITS == head
            queries, keys = (self._pairs[0][own] >> shift & (1 << _WORD_BITS) - 1 for shift in (_WORD_BITS, 0))
            counts, weights = self._sums[0][own].T
            dice = 2 * counts / (self._query_counts[queries] + keys.bincount(counts)[keys])
            scores: Float[Tensor, " pair"] = dice * counts.log()
            chosen = [row for row in scores.topk(min(SHOWN, len(scores))).indices if counts[row] >= _LEAST_COUNT]
            pairs = [
                WordPair(words[queries[row]], words[keys[row]], int(counts[row]), float(weights[row] / counts[row]))
                for row in chosen
            ]
            found.append((float(scores.sum()), pairs))
        return found
