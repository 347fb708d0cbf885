"""A tokenised corpus in files that are mapped into memory, so that it may be larger than the memory."""

import math
from array import array
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import final

import numpy as np
import torch
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.constants import PAD, UNKNOWN
from seqlens.core.errors import SeqlensError, Unreadable
from seqlens.core.examples import Example
from seqlens.core.files import replacing
from seqlens.core.log import ProgressLog
from seqlens.data.batching import cut_batches
from seqlens.data.tasks import Task
from seqlens.data.tokens import Tokenizers
from seqlens.data.tokens.segmenters import Attachment

ATTACHMENT_FILE_NAMES = ("corpus.arrays", "corpus.owners")
FILE_NAMES = ("corpus.tokens", "corpus.lengths")
_BUFFERED_TOKENS = 1 << 20
_LINES_LISTED = 5
_SAMPLED_PAIRS, _SAMPLED_BATCH_TOKENS = 1_000_000, 20_000
EPOCH_PAIRS = 6400
_EPOCHS_A_DRAW = 2  # as in Aitken et al. 2021


class AttachmentWriter:
    def __init__(self, attachment: Attachment) -> None:
        self._attachment = attachment
        self._firsts: dict[Hashable, tuple[int, Example]] = {}
        self._numbers = array("i")

    def note(self, example: Example) -> None:
        self._numbers.append(self._firsts.setdefault(self._attachment.key(example), (len(self._firsts), example))[0])

    def write(self, folder: Path) -> None:
        """A .npy file of records, whose one field has the name that a batch gives the arrays."""
        ticker = ProgressLog("Preparing sources", len(self._firsts))
        with replacing(folder / ATTACHMENT_FILE_NAMES[0]) as file:
            for number, example in self._firsts.values():
                try:
                    loaded = self._attachment.load(example)
                except Unreadable as reason:
                    raise SeqlensError(f"Line {example.line}: {reason}. Mend or remove the row.") from None
                if not number:
                    record = np.dtype([(self._attachment.field, loaded.dtype, loaded.shape)])
                    header = {"descr": record.descr, "fortran_order": False, "shape": (len(self._firsts),)}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(loaded.tobytes())
                ticker.advance(1)
        with replacing(folder / ATTACHMENT_FILE_NAMES[1]) as file:
            file.write(self._numbers)


class Attachments:
    def __init__(self, folder: Path) -> None:
        self._records = np.load(folder / ATTACHMENT_FILE_NAMES[0], mmap_mode="r")
        self._numbers = np.fromfile(folder / ATTACHMENT_FILE_NAMES[1], dtype=np.int32)

    @staticmethod
    def within(folder: Path) -> "Attachments | None":
        return Attachments(folder) if (folder / ATTACHMENT_FILE_NAMES[1]).exists() else None

    def of(self, rows: np.ndarray) -> dict[str, Tensor]:
        (name,) = self._records.dtype.names
        return {name: torch.from_numpy(np.asarray(self._records[name][self._numbers[rows]]))}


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
