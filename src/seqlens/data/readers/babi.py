"""The format of bAbI (Weston et al. 2016): numbered statements, and questions on those that went before."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from seqlens.data.readers.lines import TOO_LONG, TextFile
from seqlens.data.readers.table import Row, TextTable

_NUMBERED = re.compile(r"\s*(\d{1,9}) +(\S.*)", re.DOTALL)
_ONE_SENTENCE = re.compile(r"[^.!?]*[.!?]")


def are_stories(lines: Sequence[str]) -> bool:
    """Each number is 1 or follows the last, and only some lines, the questions, have a tab."""
    numbers = [int(match[1]) if (match := _NUMBERED.fullmatch(line)) else 0 for line in lines]
    counted_up = all(number in (1, last + 1) for last, number in pairwise([0, *numbers]))
    return counted_up and any("\t" in line for line in lines) and "\t" not in lines[0]


class StoryTable(TextTable):
    """A row for each question."""

    format_name = "bAbI stories, with the statements so far as the source and the question as the second"

    def __init__(self, file: TextFile) -> None:
        super().__init__(file)
        self.names = ["source", "second_source", "target", "supports"]

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        statements: dict[int, str] = {}
        for line, text in enumerate(self.file, 1):
            if text is None:
                yield line, TOO_LONG
            elif match := _NUMBERED.fullmatch(text):
                if int(match[1]) == 1:
                    statements = {}
                if "\t" in match[2].strip() or match[2].strip().endswith("?"):
                    yield line, _question(statements, *match[2].split("\t", 2))
                else:
                    statements[int(match[1])] = match[2].strip()
            elif text.strip():
                yield line, "no number at the start of the line"


def _question(statements: dict[int, str], question: str, answer: str = "", supports: str = "") -> list[str] | str:
    places = {str(number): str(place) for place, number in enumerate(statements, 1)}
    if not places.keys() >= set(supports.split()):
        return "a supporting fact that is no statement of its story"
    # Where punctuation would not find the statements again, line breaks do.
    separator = " " if all(map(_ONE_SENTENCE.fullmatch, statements.values())) else "\n"
    return [separator.join(statements.values()), question, answer, " ".join(map(places.__getitem__, supports.split()))]
