"""An epoch cut into partitions, each with the vocabulary of its own targets (Jean et al. 2015, section 3.1)."""

from collections.abc import Sequence

import numpy as np
import torch

from seqlens.core.batch import LocalVocabulary
from seqlens.data.corpus import Corpus


class Partitions:
    """Consecutive batches share a partition until their targets would hold more than `limit` distinct tokens."""

    def __init__(self, corpus: Corpus, batches: Sequence[np.ndarray], limit: int, vocabulary_size: int) -> None:
        self._corpus, self._batches = corpus, batches
        self._holding = np.zeros(vocabulary_size, dtype=np.int32)  # how many partitions hold each token
        last_seen_in = np.full(vocabulary_size, -1, dtype=np.int32)
        numbers, number, size = [], 0, 0
        for rows in batches:
            tokens = corpus.distinct_targets(rows)
            new = tokens[last_seen_in[tokens] != number]
            if size and size + len(new) > max(limit, size):
                number, size, new = number + 1, 0, tokens
            last_seen_in[new] = number
            self._holding[new] += 1
            size += len(new)
            numbers.append(number)
        self._numbers, self.count = np.array(numbers), number + 1
        self._latest: tuple[int, LocalVocabulary] | None = None

    def vocabulary_of(self, batch: int) -> LocalVocabulary:
        number = int(self._numbers[batch])
        if self._latest is None or self._latest[0] != number:
            start, stop = np.searchsorted(self._numbers, [number, number + 1])
            tokens = self._corpus.distinct_targets(np.concatenate(self._batches[start:stop]))
            log_probs = torch.from_numpy(self._holding[tokens] / self.count).log().float()
            self._latest = number, LocalVocabulary(torch.from_numpy(tokens).long(), log_probs)
        return self._latest[1]
