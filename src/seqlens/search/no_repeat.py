"""The rule that no run of n tokens occurs twice in an output (Paulus et al. 2018)."""

from typing import final

import numpy as np

from seqlens.search.decoding import NextTokens


@final
class NoRepeat:
    """Keeps the tokens of each hypothesis, and bans those that would complete an n-gram which it has already."""

    def __init__(self, size: int, examples: int) -> None:
        self._size = size
        self._written = np.zeros((examples, 0), dtype=np.int64)

    def ban(self, next_tokens: NextTokens) -> None:
        written = self._written
        ngrams = written.shape[1] - self._size + 1
        if ngrams < 1:
            return
        # An earlier n-gram is repeated if all its tokens but the last are the ones just written.
        matches = np.ones((len(written), ngrams), dtype=bool)
        for offset in range(self._size - 1):
            matches &= written[:, offset : offset + ngrams] == written[:, ngrams + offset, None]
        rows, starts = np.nonzero(matches)
        next_tokens.ban(rows, written[rows, starts + self._size - 1])

    def advance(self, parents: np.ndarray, tokens: np.ndarray) -> None:
        self._written = np.concatenate([self._written[parents], tokens[:, None]], axis=1)
