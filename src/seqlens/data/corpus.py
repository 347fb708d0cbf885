"""A tokenised corpus in files that are mapped into memory, so that it may be larger than the memory."""

import math
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from seqlens.core.batch import Batch
from seqlens.core.constants import PAD, UNKNOWN
from seqlens.core.examples import Example
from seqlens.core.files import replacing
from seqlens.data.attachments import Attachments, AttachmentWriter
from seqlens.data.batching import cut_batches
from seqlens.data.tokens import Tokenizers

FILE_NAMES = ("corpus.tokens", "corpus.lengths")
_BUFFERED_TOKENS = 1 << 20
_LINES_LISTED = 5
_SAMPLED_PAIRS, _SAMPLED_BATCH_TOKENS = 1_000_000, 20_000


@dataclass
class Omissions:
    """What tokenising could not keep."""

    too_long: int = 0
    first_lines: list[int] = field(default_factory=list)
    unknown_tokens: int = 0


def write_corpus(folder: Path, examples: Iterable[Example], tokenizers: Tokenizers, max_tokens: int) -> Omissions:
    """Each example's source ids and then its target ids as int32, and the two lengths in a file of their own."""
    omitted, ids, lengths = Omissions(), array("i"), array("i")
    attached = tokenizers.attachment and AttachmentWriter(tokenizers.attachment)
    # The lengths are renamed last, so their presence shows that both files are whole.
    with replacing(folder / FILE_NAMES[1]) as length_file, replacing(folder / FILE_NAMES[0]) as token_file:

        def flush() -> None:
            omitted.unknown_tokens += int(np.count_nonzero(np.array(ids) == UNKNOWN))
            token_file.write(ids)
            length_file.write(lengths)
            del ids[:], lengths[:]

        for example in examples:
            source, target = tokenizers.encode_source(example), tokenizers.encode_target(example)
            if max(len(source), len(target)) - 1 > max_tokens:
                omitted.too_long += 1
                omitted.first_lines = [*omitted.first_lines, example.line][:_LINES_LISTED]
                continue
            if attached:
                attached.note(example)
            ids.fromlist(source + target)
            lengths.extend((len(source), len(target)))
            if len(ids) > _BUFFERED_TOKENS:
                flush()
        flush()
        if attached:
            attached.write(folder)
    return omitted


def has_corpus(folder: Path) -> bool:
    return all((folder / name).is_file() for name in FILE_NAMES)


class Corpus:
    _attached: Attachments | None = None

    def __init__(self, folder: Path) -> None:
        self._attached = Attachments.within(folder)
        ids = np.memmap(folder / FILE_NAMES[0], dtype=np.int32, mode="r").view(np.ndarray)
        self._hold(ids, np.fromfile(folder / FILE_NAMES[1], dtype=np.int32))

    def begin_epoch(self, epoch: int) -> None:
        """A stored corpus is the same in every epoch."""

    def _hold(self, ids: np.ndarray, lengths: np.ndarray) -> None:
        self._ids = ids
        self.source_lengths, self.target_lengths = lengths.reshape(-1, 2).T
        sizes = self.source_lengths + self.target_lengths
        self._starts = np.cumsum(sizes, dtype=np.int64) - sizes

    def __len__(self) -> int:
        return len(self._starts)

    def batch(self, rows: np.ndarray) -> Batch:
        starts, source_lengths = self._starts[rows], self.source_lengths[rows]
        batch = Batch.of(
            self._padded(starts, source_lengths), self._padded(starts + source_lengths, self.target_lengths[rows])
        )
        batch.sources.update(self._attached.of(rows) if self._attached else {})
        return batch

    def sample(self) -> Iterator[Batch]:
        """All of a corpus, or evenly spaced pairs of a large one."""
        rows = np.arange(0, len(self), math.ceil(len(self) / _SAMPLED_PAIRS))
        widths = np.maximum(self.source_lengths[rows], self.target_lengths[rows])
        yield from (self.batch(rows[run]) for run in cut_batches(widths, _SAMPLED_BATCH_TOKENS, None))

    def distinct_targets(self, rows: np.ndarray) -> np.ndarray:
        """In rising order."""
        targets = self._padded(self._starts[rows] + self.source_lengths[rows], self.target_lengths[rows]).numpy()
        return np.unique(targets[targets != PAD])

    def _padded(self, starts: np.ndarray, lengths: np.ndarray) -> torch.Tensor:
        steps = np.arange(lengths.max())
        ids = self._ids.take(starts[:, None] + steps, mode="clip")
        return torch.from_numpy(np.where(steps < lengths[:, None], ids, PAD)).long()
