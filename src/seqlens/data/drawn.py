"""A corpus that a task generates as training goes on."""

from itertools import chain
from typing import final

import numpy as np

from seqlens.core.examples import Example
from seqlens.data.corpus import Corpus
from seqlens.data.tasks import Task
from seqlens.data.tokens import Tokenizers

EPOCH_PAIRS = 6400
_EPOCHS_A_DRAW = 2  # as in Aitken et al. 2021


@final
class DrawnCorpus(Corpus):
    """The pairs depend on the seed and the epoch alone, so resuming changes nothing."""

    def __init__(self, task: Task, tokenizers: Tokenizers, seed: int, prefix: str = "") -> None:
        self._task, self._tokenizers, self._seed, self._prefix = task, tokenizers, seed, prefix
        self._draw: int | None = None

    def begin_epoch(self, epoch: int) -> None:
        if self._draw == epoch // _EPOCHS_A_DRAW:
            return
        self._draw, sides = epoch // _EPOCHS_A_DRAW, list[list[int]]()
        for source, target in self._task.pairs(EPOCH_PAIRS, f"{self._seed} training {self._draw}"):
            example = Example(self._prefix + source, target)
            sides += self._tokenizers.encode_source(example), self._tokenizers.encode_target(example)
        self._hold(np.fromiter(chain.from_iterable(sides), np.int32), np.fromiter(map(len, sides), np.int32))
