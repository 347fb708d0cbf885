"""The reader of bAbI (Weston et al. 2016): numbered statements, and questions about those that went before.

1 Mary moved to the bathroom.
2 John went to the hallway.
3 Where is Mary?<TAB>bathroom<TAB>1
"""

import re
from collections.abc import Collection, Iterator, Sequence

from seqlens.data.readers.tables.table import Row, TextTable
from seqlens.data.readers.text.lines import TOO_LONG, TextFile

_NUMBERED_LINE = re.compile(r"\s*(\d{1,9}) +(\S.*)", re.DOTALL)
_ONE_SENTENCE = re.compile(r"[^.!?]*[.!?]")


def are_stories(lines: Sequence[str]) -> bool:
    """Return whether lines are bAbI stories: each number is 1 or follows the last, and only questions have a tab."""
    previous = 0
    for line in lines:
        match = _NUMBERED_LINE.fullmatch(line)
        if match is None or int(match[1]) not in (1, previous + 1):
            return False
        previous = int(match[1])
    return any("\t" in line for line in lines) and "\t" not in lines[0]


class BabiTable(TextTable):
    """A table with a row for each question: the story so far, the question, its answer and the supporting facts."""

    format_name = "bAbI stories, with the statements so far as the source and the question as the second"

    def __init__(self, file: TextFile) -> None:
        super().__init__(file)
        self.names = ["source", "second_source", "target", "supports"]

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        statements: dict[int, str] = {}  # of the current story, by their numbers
        for line, text in enumerate(self.file, 1):
            if text is None:
                yield line, TOO_LONG
                continue
            match = _NUMBERED_LINE.fullmatch(text)
            if match is None:
                if text.strip():
                    yield line, "no number at the start of the line"
                continue
            number = int(match[1])
            content = match[2].strip()
            if number == 1:
                statements = {}
            if "\t" in content or content.endswith("?"):
                yield line, _question_cells(statements, *match[2].split("\t", 2))
            else:
                statements[number] = content


def _question_cells(statements: dict[int, str], question: str, answer: str = "", supports: str = "") -> list[str] | str:
    """Return the cells of a question, or the reason why it has none."""
    # The file's numbers count the questions too. The supports of an example count only the statements.
    positions = {str(number): str(position) for position, number in enumerate(statements, 1)}
    facts = supports.split()
    if any(fact not in positions for fact in facts):
        return "a supporting fact that is no statement of its story"
    # Where punctuation would not find the statements again, line breaks do.
    are_single_sentences = all(map(_ONE_SENTENCE.fullmatch, statements.values()))
    separator = " " if are_single_sentences else "\n"
    story = separator.join(statements.values())
    return [story, question, answer, " ".join(positions[fact] for fact in facts)]
