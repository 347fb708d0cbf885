"""Cut an epoch into partitions, each with the vocabulary of its own targets (Jean et al. 2015, section 3.1)."""

from collections.abc import Sequence

import numpy as np
import torch

from seqlens.core.batch import LocalVocabulary
from seqlens.data.corpus import Corpus


class Partitions:
    """Consecutive batches share a partition until their targets would hold more than `limit` distinct tokens.

    Args:
        corpus: The tokenised examples.
        batches: The rows of each batch of the epoch, in order.
        limit: The most tokens in a partition's vocabulary, unless a single batch has more.
        vocabulary_size: The size of the whole target vocabulary.

    Attributes:
        count: The number of partitions.
    """

    def __init__(self, corpus: Corpus, batches: Sequence[np.ndarray], limit: int, vocabulary_size: int) -> None:
        self._corpus = corpus
        self._batches = batches
        self._partitions_with_token = np.zeros(vocabulary_size, dtype=np.int32)
        self._cached: tuple[int, LocalVocabulary] | None = None  # the latest partition and its vocabulary

        last_seen_in = np.full(vocabulary_size, -1, dtype=np.int32)
        partition_of_batch = []
        partition = 0
        size = 0
        for rows in batches:
            tokens = corpus.distinct_targets(rows)
            new_tokens = tokens[last_seen_in[tokens] != partition]
            if size and size + len(new_tokens) > max(limit, size):
                partition += 1
                size = 0
                new_tokens = tokens
            last_seen_in[new_tokens] = partition
            self._partitions_with_token[new_tokens] += 1
            size += len(new_tokens)
            partition_of_batch.append(partition)
        self._partition_of_batch = np.array(partition_of_batch)
        self.count = partition + 1

    def vocabulary_of(self, batch: int) -> LocalVocabulary:
        """Return the tokens of a batch's partition, and for each the log of the share of partitions that hold it."""
        partition = int(self._partition_of_batch[batch])
        if self._cached is None or self._cached[0] != partition:
            start, stop = np.searchsorted(self._partition_of_batch, [partition, partition + 1])
            tokens = self._corpus.distinct_targets(np.concatenate(self._batches[start:stop]))
            log_probs = torch.from_numpy(self._partitions_with_token[tokens] / self.count).log().float()
            self._cached = partition, LocalVocabulary(torch.from_numpy(tokens).long(), log_probs)
        return self._cached[1]
