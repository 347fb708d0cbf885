"""The arrays that go with a corpus's examples, such as their pictures. Each distinct one is stored once."""

from array import array
from collections.abc import Hashable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from seqlens.core.errors import SeqlensError, Unreadable
from seqlens.core.examples import Example
from seqlens.core.files import replacing
from seqlens.core.log import Ticker
from seqlens.data.tokens.splitters import Attachment

FILE_NAMES = ("corpus.arrays", "corpus.owners")


class AttachmentWriter:
    def __init__(self, attachment: Attachment) -> None:
        self._attachment = attachment
        self._firsts: dict[Hashable, tuple[int, Example]] = {}
        self._numbers = array("i")

    def note(self, example: Example) -> None:
        self._numbers.append(self._firsts.setdefault(self._attachment.key(example), (len(self._firsts), example))[0])

    def write(self, folder: Path) -> None:
        """A .npy file of records, whose one field has the name that a batch gives the arrays."""
        ticker = Ticker("Preparing sources", len(self._firsts))
        with replacing(folder / FILE_NAMES[0]) as file:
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
        with replacing(folder / FILE_NAMES[1]) as file:
            file.write(self._numbers)


class Attachments:
    def __init__(self, folder: Path) -> None:
        self._records = np.load(folder / FILE_NAMES[0], mmap_mode="r")
        self._numbers = np.fromfile(folder / FILE_NAMES[1], dtype=np.int32)

    @staticmethod
    def within(folder: Path) -> "Attachments | None":
        return Attachments(folder) if (folder / FILE_NAMES[1]).exists() else None

    def of(self, rows: np.ndarray) -> dict[str, Tensor]:
        (name,) = self._records.dtype.names
        return {name: torch.from_numpy(np.asarray(self._records[name][self._numbers[rows]]))}
