"""The reader of pronouncing dictionaries, as CMU, Kaldi and the Montreal Forced Aligner (MFA) write them.

READ  R EH1 D
READ(2)  R IY1 D # a comment
read<TAB>0.99<TAB>0.1<TAB>1.0<TAB>1.0<TAB>ɹ iː d
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from seqlens.data.readers.tables.known_names import is_known_name
from seqlens.data.readers.tables.preview import Preview, mostly, share
from seqlens.data.readers.tables.table import Row, TextTable
from seqlens.data.readers.text.lines import TOO_LONG

COLUMN_NAMES = ("word", "phones")
COMMENT = ";;;"
VARIANT = re.compile(r"(?<=\S)\(\d+\)$")  # as in READ(2)
_NUMBER = re.compile(r"-?\d+([.,]\d*)?([eE][-+]?\d+)?|\.\d+")
_FRACTION = re.compile(r"-?\d*[.,]\d+([eE][-+]?\d+)?|\de-\d+")
_NUMBERS_AFTER_WORD = 4  # the probability of the pronunciation, and three numbers about silence


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of a dictionary.

    Attributes:
        word: The word as it is written, with any number of its variant.
        phones: Its phones.
        cells: The tab-separated cells that have text, up to any comment.
        numbers: How many probabilities stand between the word and its phones.
        has_comment: Whether the line ends in a comment.
        is_one_pronunciation: Whether the phones fill one cell, or a cell each. If not, the line has other columns.
    """

    word: str
    phones: list[str]
    cells: list[str]
    numbers: int
    has_comment: bool
    is_one_pronunciation: bool


class EntryParser:
    """Splits the lines of one dictionary. Its first lines show whether a digit or a # can be a phone.

    Attributes:
        has_phone_a_cell: Whether tabs stand between the phones, where most dictionaries have spaces.
    """

    def __init__(self, first_lines: Sequence[str]) -> None:
        rows = [line.partition(" #")[0].split()[1:] for line in first_lines if not line.startswith((COMMENT, "#"))]
        rows = [row for row in rows if row]
        self._symbols = {symbol for row in rows for symbol in row}
        has_fractions = any(_FRACTION.fullmatch(row[0]) for row in rows)
        self._has_numbers = has_fractions or share(_NUMBER.fullmatch(row[0]) for row in rows) >= 0.9
        after_tab = [line.strip().partition("\t")[2] for line in first_lines]
        self.has_phone_a_cell = mostly("\t" in rest and " " not in rest for rest in after_tab)
        self._symbols_after_tabs: set[str] = set()
        if mostly(after_tab):
            self._symbols_after_tabs.update(symbol for rest in after_tab for symbol in rest.split())

    def parse(self, line: str) -> Entry | None:
        """Return the entry on a line that is not blank, or None for a comment."""
        line = line.strip()
        if line.startswith(COMMENT):
            return None
        # CMU has words such as #HASH-MARK.
        if line.startswith("#") and not mostly(symbol in self._symbols for symbol in line.split()[1:]):
            return None
        text = self._without_comment(line)
        cells = [cell.strip() for cell in text.split("\t") if cell.strip()]
        word, *rest = cells
        if not rest and self._lacks_phones(word):
            return Entry(word, [], cells, numbers=0, has_comment=False, is_one_pronunciation=True)
        if not rest or _FRACTION.fullmatch(word.split()[-1]):  # Before a tab, a word may have spaces.
            word, *symbols = word.split()
            rest = [" ".join(symbols), *rest]

        symbols = " ".join(rest).split()
        numbers = self._count_numbers(symbols)
        phones = symbols[numbers:]
        fills_one_cell = len(rest[-1].split()) >= len(phones)
        fills_cell_each = self.has_phone_a_cell and len(rest) == len(symbols)
        has_comment = any(map(str.isalpha, line[len(text) :]))
        return Entry(word, phones, cells, numbers, has_comment, fills_one_cell or fills_cell_each)

    def _lacks_phones(self, line: str) -> bool:
        """Return whether a line without a tab, among lines with one, is a title or a phrase and not an entry."""
        known = self._symbols_after_tabs
        return bool(known) and not mostly(symbol in known for symbol in line.split()[1:])

    def _without_comment(self, line: str) -> str:
        """Cut a line at a #, unless that stands between phones, as it does where it marks the end of a word."""
        comment = re.search(r"\s#", line)
        if comment is None:
            return line
        mark, *after = line[comment.start() :].split()
        if mark == "#" and after and self._symbols.issuperset(set(after) - {"#"}):
            return line
        return line[: comment.start()]

    def _count_numbers(self, symbols: list[str]) -> int:
        """Return how many of the symbols after a word are probabilities. In SAMPA, a digit may be a phone."""
        count = 0
        for symbol in symbols[:_NUMBERS_AFTER_WORD]:
            if not _FRACTION.fullmatch(symbol) and not (self._has_numbers and _NUMBER.fullmatch(symbol)):
                break
            count += 1
        while 1 < count < _NUMBERS_AFTER_WORD and symbols[count - 1].isdecimal():
            count -= 1
        return count


class LexiconTable(TextTable):
    """A table with a row for each pronunciation: the word, and its phones with a space between them.

    The columns have names, so that a model does not take column 2 of a wider table for its phones. If the user chose
    by number, they have none, so that the model finds the same direction in a dictionary that is plain TSV.
    """

    format_name = "a pronouncing dictionary, without its comments, probabilities and numbers of variants"
    joins_cells = True

    def __init__(self, preview: Preview) -> None:
        super().__init__(preview.file)
        self._parser = EntryParser(preview.lines)
        if not any(str(choice).isdecimal() for choice in preview.options.columns.values()):
            self.names = list(COLUMN_NAMES)
        header = preview.options.header
        if header is None:
            header = any(all(map(is_known_name, line.split())) for line in preview.lines[:1])
        self.may_have_header = header

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        for number, line in enumerate(self.file, 1):
            if line is None:
                yield number, TOO_LONG
            elif not line.strip():
                yield number, []
            elif entry := self._parser.parse(line):
                yield number, _cells(entry)


def _cells(entry: Entry) -> list[str] | str:
    if not entry.is_one_pronunciation:
        return "more columns than a word and its phones (give each pronunciation a line of its own)"
    return [VARIANT.sub("", entry.word), " ".join(entry.phones)]
