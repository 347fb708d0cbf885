"""The reader of gettext's PO files, in which the messages of a program are translated."""

import gettext
import re
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from seqlens.core.errors import SeqlensError, missing_extra
from seqlens.data.readers.tables.preview import Preview
from seqlens.data.readers.tables.table import UNTRANSLATED, Row, TextTable, Unusable, usable_cells
from seqlens.data.readers.text.cleaning import clean_text
from seqlens.data.readers.text.lines import TOO_LONG, TextFile

if TYPE_CHECKING:
    from polib import POEntry, POFile

DECLARED_CHARSET = re.compile(rb'"Content-Type:[^"]*charset=([\w.-]+)', re.IGNORECASE)

_FIRST_KEYWORD = re.compile(r'\s*(msgid|msgctxt)\s+"')
_WHOLE_STRING = re.compile(r'(msg\S+\s+)?"(?>(\\.|[^"\\])*)"')
_PLURAL_RULE = re.compile(r"\bplural\s*=([^;]+)")
_A_FEW = 3  # The form for 2 is a dual in some languages.
_FUZZY = Unusable("a fuzzy translation, which no translator has confirmed", shown="")


def is_catalogue(preview: Preview) -> bool:
    """Return whether the first line below the comments starts an entry, and a translation follows."""
    lines = [line.strip() for line in preview.lines if not line.startswith("#")]
    return any(line.startswith("msgstr") for line in lines) and bool(_FIRST_KEYWORD.match(lines[0]))


class PoTable(TextTable):
    """A table with a row for each message, and a second for its plural. polib reads the file whole."""

    format_name = "PO"
    may_lack_translations = True

    def __init__(self, file: TextFile) -> None:
        super().__init__(file)
        catalogue = _parse(file)
        self._entries = [entry for entry in catalogue if not entry.obsolete]
        self._singular, self._plural = _plural_forms(catalogue.metadata.get("Plural-Forms", ""))
        self.names = ["source", "target"]
        if any(entry.msgctxt for entry in self._entries):
            self.names.append("msgctxt")
        self._width = len(self.names)

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        for entry in self._entries:
            line = entry.linenum or 1  # polib gives the first entry no line.
            for source, translation in self._pairs(entry):
                target: str | Unusable = clean_text(translation)
                if not target:
                    target = UNTRANSLATED
                elif entry.fuzzy:
                    target = _FUZZY
                cells = [clean_text(source), target, clean_text(entry.msgctxt or "")]
                yield line, usable_cells(cells[: self._width], used)

    def _pairs(self, entry: "POEntry") -> list[tuple[str, str]]:
        if not entry.msgid_plural:
            return [(entry.msgid, entry.msgstr)]
        forms = entry.msgstr_plural
        return [(entry.msgid, forms.get(self._singular, "")), (entry.msgid_plural, forms.get(self._plural, ""))]


def _parse(file: TextFile) -> "POFile":
    try:
        import polib
    except ImportError:
        raise missing_extra(f"Reading {file.name}", "po") from None
    # Given a string, polib would end lines at U+2028 and form feeds too.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "messages.po")
        with path.open("w", encoding="utf-8") as copy:
            copy.writelines(f"{line}\n" for line in _checked_lines(file))
        try:
            return polib.pofile(str(path), encoding="utf-8")
        except OSError as error:
            raise _syntax_error(file, "".join(re.findall(r"\(line (\d+)\)", str(error)))) from error


def _checked_lines(file: TextFile) -> Iterator[str]:
    """Yield the lines, with blanks for the comments that say nothing of an entry's state. polib refuses some."""
    for number, line in enumerate(file, 1):
        if line is None:
            raise SeqlensError(f"{file.name}, line {number}: {TOO_LONG}. Check that it is a PO file.")
        line = line.strip()
        if line.startswith("#,") and "fuzzy" in line:
            yield "#, fuzzy"
        elif line.startswith("#"):
            yield line if line.startswith(("#~ msg", '#~ "')) else ""
        elif line and not _WHOLE_STRING.fullmatch(line):  # polib would take a string that is cut short for whole.
            raise _syntax_error(file, number)
        else:
            yield line


def _syntax_error(file: TextFile, line: object) -> SeqlensError:
    return SeqlensError(f"{file.name}, line {line}: not valid in a PO file. Mend it; `msgfmt` names the fault.")


def _plural_forms(header: str) -> tuple[int, int]:
    """Return the numbers of the forms for one thing and for a few, by the rule in the header Plural-Forms."""
    rule = _PLURAL_RULE.search(header)
    try:
        form_for = gettext.c2py(rule[1] if rule else "n != 1")
        return form_for(1), form_for(_A_FEW)
    except (ValueError, ArithmeticError):  # A template has "plural=EXPRESSION".
        return 0, 1
