"""Examples from two files whose lines belong together."""

from collections.abc import Iterator
from itertools import zip_longest
from unicodedata import normalize

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data.readers.dataset import Dataset, Skipped, why_skipped
from seqlens.data.readers.header import is_known_name
from seqlens.data.readers.lines import TOO_LONG, TextFile
from seqlens.data.readers.options import Columns
from seqlens.data.readers.tally import counted, excerpt


class ParallelDataset(Dataset):
    def __init__(self, sources: TextFile, targets: TextFile, header: bool | None) -> None:
        super().__init__(f"{sources.name} and {targets.name}", Columns())
        self._files = sources, targets
        self._header = bool(header)
        first_lines = [next(iter(file), "") or "" for file in self._files]
        self._notes = []
        if header:
            self._notes.append(f"{self.name}, line 1: ignored as a header.")
        elif header is None and all(map(is_known_name, first_lines)) and first_lines[0] != first_lines[1]:
            shown = excerpt(", ".join(first_lines))
            self._notes.append(f"{self.name}, line 1: {shown} is read as an example. If it is a header, pass --header.")
        if all("\t" in line.strip() for line in first_lines):
            self._notes.append(
                f"{self.name} look like two tables, but are read as sources and their targets, a whole line each. "
                "To use both tables, join them into one file."
            )

    @property
    def description(self) -> str:
        sources, targets = self._files
        return "\n".join(
            [
                "Format: two files, parallel by line",
                f"Header: {'line 1' if self._header else 'none'}",
                f"Source: {sources.name} ({sources.encoding})",
                f"Target: {targets.name} ({targets.encoding})",
            ]
        )

    def _remarks(self) -> list[str]:
        return self._notes + [note for file in self._files for note in file.remarks.sentences(file.name)]

    def _rows(self) -> Iterator[Example | Skipped]:
        pairs = enumerate(zip_longest(*self._files, fillvalue=False), 1)
        if self._header:
            next(pairs, None)
        for line, (source, target) in pairs:
            if isinstance(source, bool) or isinstance(target, bool):
                # Blank lines after the end of the shorter file shift nothing.
                extra = target if isinstance(source, bool) else source
                if not isinstance(extra, str) or extra.strip():
                    raise self._unequal_lengths()
            elif source is None or target is None:
                yield Skipped(line, TOO_LONG)
            else:
                source, target = normalize("NFC", source.strip()), normalize("NFC", target.strip())
                if source and target:
                    yield Example(source, target, None, line)
                else:
                    yield Skipped(line, why_skipped(source, target, None))

    def _unequal_lengths(self) -> SeqlensError:
        first, second = (f"{file.name} has {counted(sum(map(len, file.blocks())), 'line')}" for file in self._files)
        return SeqlensError(
            f"{first} but {second}. Two files are read as sources and their targets, line by line, so they must be "
            "equally long. Look for a lost or split line, or give one table instead."
        )
