"""Make examples from two files that are parallel by line: one of sources, and one of their targets."""

from collections.abc import Iterator
from itertools import islice, zip_longest
from unicodedata import normalize

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.option_names import reading_option
from seqlens.core.wording import counted
from seqlens.data.readers.dataset import Dataset, Skipped, why_skipped
from seqlens.data.readers.options import Columns
from seqlens.data.readers.tables.known_names import is_known_name
from seqlens.data.readers.text.lines import TOO_LONG, TextFile
from seqlens.data.readers.text.tally import excerpt


class _EndOfFile:
    """Stands for the lines that the shorter file lacks. None already stands for a line that is too long."""


class ParallelDataset(Dataset):
    """The examples in two files, in which line n of the second is the target of line n of the first.

    Args:
        sources: The first file.
        targets: The second file.
        header: Whether the first line of each is a name, if the user has said.
        keep_empty: Whether an empty target is an answer.
        need_target: Whether a source with an empty target that is no answer is skipped. If not, it has no target.
    """

    def __init__(
        self, sources: TextFile, targets: TextFile, header: bool | None, keep_empty: bool, need_target: bool
    ) -> None:
        super().__init__(f"{sources.name} and {targets.name}", Columns(keep_empty=keep_empty))
        self._need_target = need_target
        self._sources = sources
        self._targets = targets
        self._has_header = bool(header)

        first_source = _first_line(sources)
        first_target = _first_line(targets)
        look_like_names = first_source != first_target and is_known_name(first_source) and is_known_name(first_target)
        self._notes = []
        if header:
            self._notes.append(f"{self.name}, line 1: ignored as a header.")
        elif header is None and look_like_names:
            self._notes.append(
                f"{self.name}, line 1: {excerpt(f'{first_source}, {first_target}')} is read as an example. "
                f"If it is a header, pass {reading_option('header', True)}."
            )
        if "\t" in first_source.strip() and "\t" in first_target.strip():
            self._notes.append(
                f"{self.name} look like two tables, but are read as sources and their targets, a whole line each. "
                "To use both tables, join them into one file."
            )

    @property
    def description(self) -> str:
        header = "line 1" if self._has_header else "none"
        return "\n".join(
            [
                "Format: two files, parallel by line",
                f"Header: {header}",
                f"Source: {self._sources.name} ({self._sources.encoding})",
                f"Target: {self._targets.name} ({self._targets.encoding})",
            ]
        )

    def _remarks(self) -> list[str]:
        notes = list(self._notes)
        for file in (self._sources, self._targets):
            notes += file.remarks.sentences(file.name)
        return notes

    def _rows(self) -> Iterator[Example | Skipped]:
        pairs = enumerate(zip_longest(self._sources, self._targets, fillvalue=_EndOfFile()), 1)
        header_lines = int(self._has_header)
        for line, (source, target) in islice(pairs, header_lines, None):
            if isinstance(source, str) and isinstance(target, str):
                source = normalize("NFC", source.strip())
                target = normalize("NFC", target.strip())
                if source and (target or self.columns.keep_empty):
                    yield Example(source, target, None, line)
                elif source and not self._need_target:
                    yield Example(source, None, None, line)
                else:
                    yield Skipped(line, why_skipped(source, target, None))
            elif isinstance(source, _EndOfFile) or isinstance(target, _EndOfFile):
                # Blank lines after the end of the shorter file shift nothing.
                if not _is_blank(source) and not _is_blank(target):
                    raise self._unequal_lengths_error()
            else:
                yield Skipped(line, TOO_LONG)

    def _unequal_lengths_error(self) -> SeqlensError:
        return SeqlensError(
            f"{_describe_length(self._sources)} but {_describe_length(self._targets)}. Two files are read as sources "
            "and their targets, line by line, so they must be equally long. Look for a lost or split line, or give one "
            "table instead."
        )


def _first_line(file: TextFile) -> str:
    for line in file:
        return line or ""
    return ""


def _is_blank(line: object) -> bool:
    return isinstance(line, str) and not line.strip()


def _describe_length(file: TextFile) -> str:
    line_count = sum(map(len, file.blocks()))
    return f"{file.name} has {counted(line_count, 'line')}"
