"""The reader of the notes that Anki exports as text, under lines such as "#separator:tab" and "#deck column:3"."""

import re
from collections.abc import Collection, Iterator
from itertools import takewhile

from seqlens.data.readers.tables.csv_table import CsvTable
from seqlens.data.readers.tables.preview import Preview
from seqlens.data.readers.tables.table import Row

_SETTING = re.compile(r"#(separator|html|columns|tags|notetype|deck|(?:tags|notetype|deck|guid) column):(.*)")
_SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "colon": ":"}


def anki_settings(preview: Preview) -> dict[str, str]:
    """Return the settings at the top of a file. There are none unless they name its separator."""
    matches = takewhile(bool, map(_SETTING.fullmatch, preview.lines))
    settings = {match[1]: match[2] for match in matches if match}
    return settings if "separator" in settings else {}


class AnkiTable(CsvTable):
    """A table of the fields of notes. The columns keep their numbers, but those that Anki adds are read as empty."""

    def __init__(self, preview: Preview) -> None:
        settings = anki_settings(preview)
        named = settings["separator"].strip().lower()
        separator = _SEPARATORS.get(named, named[:1] or "\t")
        super().__init__(preview.file, separator, quoting=preview.options.quoting is not False)
        self.format_name = "Anki notes, without their ids, types, decks and tags"
        self._setting_count = len(settings)
        numbers = [value.strip() for key, value in settings.items() if key.endswith(" column")]
        self._added = {int(number) - 1 for number in numbers if number.isdecimal()}
        # A column that is chosen is read, whatever it holds.
        self._added -= {int(choice) - 1 for choice in preview.options.columns.values() if str(choice).isdecimal()}

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        for number, cells in super().rows():
            if number <= self._setting_count:
                continue
            if isinstance(cells, list):
                cells = [cell if index in used or index not in self._added else "" for index, cell in enumerate(cells)]
            yield number, cells
