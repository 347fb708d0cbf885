"""The start of a text file, from which its format is recognised."""

from collections.abc import Iterable
from functools import cached_property

from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.tables.table import SAMPLE_CHARACTERS, SAMPLE_ROWS
from seqlens.data.readers.text.lines import TextFile


class Preview:
    """A text file with what the user has said about it. Its start is read when a recogniser first asks for it.

    Args:
        file: The text.
        options: The user's options.
        need_target: Whether the command needs targets. If not, the file may be running text.
        remembered: The columns of the model's training data, if the file is read for a model.
    """

    def __init__(
        self, file: TextFile, options: ReadOptions, need_target: bool, remembered: Columns | None = None
    ) -> None:
        self.file = file
        self.options = options
        self.need_target = need_target
        self.suffix = file.source.suffix
        self._remembered = remembered or Columns()

    @property
    def wanted_names(self) -> list[str]:
        """The names of the columns that will be looked for: those in the options, and else those of the model."""
        choices = self._remembered.names | self.options.columns
        return [choice for choice in choices.values() if isinstance(choice, str) and not choice.isdecimal()]

    @cached_property
    def text(self) -> str:
        """The first block of text, which may end inside a line."""
        return next(self.file.pieces())

    @cached_property
    def paragraphs(self) -> list[list[str]]:
        """The first lines, in the groups that blank lines set apart."""
        paragraphs: list[list[str]] = [[]]
        count = 0
        size = 0
        for line in self.file:
            if line is not None and line.strip():
                paragraphs[-1].append(line)
                count += 1
                size += len(line)
                if count == SAMPLE_ROWS or size > SAMPLE_CHARACTERS:
                    break
            elif paragraphs[-1]:
                paragraphs.append([])
        return [paragraph for paragraph in paragraphs if paragraph]

    @cached_property
    def lines(self) -> list[str]:
        """The first lines that are not blank."""
        return [line for paragraph in self.paragraphs for line in paragraph]


def share(findings: Iterable[object]) -> float:
    """Return the share of the findings that are true, or 0 if there are none."""
    truths = [bool(finding) for finding in findings]
    return sum(truths) / max(1, len(truths))


def mostly(findings: Iterable[object]) -> bool:
    """Return whether more than half of the findings are true."""
    return share(findings) > 0.5
