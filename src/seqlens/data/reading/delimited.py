"""TSV and CSV."""

import re
from collections.abc import Collection, Iterator

from seqlens.data.reading.lines import TOO_LONG, TextFile
from seqlens.data.reading.quoting import Quoting, follows_spreadsheet_quoting
from seqlens.data.reading.table import Row, sample_rows
from seqlens.data.reading.text_table import TextTable

SEPARATOR_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # a first line that Excel obeys
SEPARATOR_NAMES = {"\t": "tabs", ",": "commas", ";": "semicolons"}


class DelimitedTable(TextTable):
    may_have_header = True
    separator: str

    def __init__(self, file: TextFile, separator: str, quoting: bool | None) -> None:
        super().__init__(file)
        self.separator = separator
        self.format_name = "TSV" if separator == "\t" else "CSV"
        if separator != "\t":
            self.format_name += f" with {SEPARATOR_NAMES.get(separator, repr(separator))}"
        if quoting is None and separator == "\t":
            quoting = self._decide_quoting()
        self._quoting = None if quoting is False else Quoting(separator)

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        rows = self._literal_rows() if self._quoting is None else self._quoted_rows(self._quoting)
        for number, cells in rows:
            if isinstance(cells, str) or not SEPARATOR_HINT.fullmatch(self.separator.join(cells)):
                yield number, cells
            break
        yield from rows

    def _decide_quoting(self) -> bool:
        if not any(b'"' in block for block in self.file.source.blocks()):
            return False
        if follows_spreadsheet_quoting(self.file):
            self.guesses.append(
                "the quotes around cells are taken for a spreadsheet's, and removed. "
                "If they are part of the text, pass --no-quoting."
            )
            return True
        for line, cells in sample_rows(self._literal_rows()):
            if any(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in cells):
                self.guesses.append(
                    f"quotes around cells, as on line {line}, are kept as text, since the file as a whole is "
                    "not quoted as a spreadsheet would. To remove them, pass --quoting."
                )
                break
        return False

    def _literal_rows(self) -> Iterator[Row]:
        separator = self.separator
        for number, line in enumerate(self.file, 1):
            yield number, TOO_LONG if line is None else line.split(separator)

    def _quoted_rows(self, quoting: Quoting) -> Iterator[Row]:
        for number, record, in_order in quoting.records(self.file):
            if record is None:
                yield number, TOO_LONG
                continue
            if not in_order:
                self.file.remarks.add("a quote that does not enclose a whole cell was kept as text.", number)
            elif "\n" in record:
                self.file.remarks.add("a quoted cell goes on over a line break. If not, pass --no-quoting.", number)
            yield number, quoting.cells(record)
