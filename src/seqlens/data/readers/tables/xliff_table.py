"""The reader of XLIFF 1.2 and 2, in which texts go to translators and come back."""

from collections.abc import Collection, Iterator
from xml.etree.ElementTree import Element

from seqlens.data.readers.tables.table import UNTRANSLATED, Row, TextTable, Unusable, usable_cells
from seqlens.data.readers.tables.xml_stream import find_elements, inline_text, unwrapped
from seqlens.data.readers.text.cleaning import clean_text
from seqlens.data.readers.text.lines import TOO_LONG, TextFile

_CODES = ("bpt", "ept", "it", "ph", "x", "bx", "ex", "sc", "ec", "sm", "em")
_STATES_BEFORE_TRANSLATION = ("new", "needs-translation", "initial")


class XliffTable(TextTable):
    """A table with a row for each `trans-unit` of version 1.2, and for each `segment` of version 2.

    Only their own `source` and `target` are read, so notes, suggested matches and `seg-source` play no part.
    """

    format_name = "XLIFF, without its inline tags"
    may_lack_translations = True

    def __init__(self, file: TextFile) -> None:
        super().__init__(file)
        self.names = ["source", "target"]

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        first_languages = None
        for found in find_elements(self.file, ["trans-unit", "segment"]):
            unit = found.element
            if unit is None:
                yield found.line, TOO_LONG
            elif unit.get("translate") == "no":
                yield found.line, "marked as not to be translated"
            elif unit.get("restype") != "x-gettext-domain-header":
                languages = _languages(unit)
                first_languages = first_languages or languages
                if languages and languages != first_languages:
                    remark = f"the unit is {languages}, and the first is {first_languages}. All are read together."
                    self.file.remarks.add(remark, found.line)
                source = _text(unit.find("source"))
                yield found.line, usable_cells([source, _translation(unit, source)], used)


def _languages(unit: Element) -> str | None:
    """Return the direction of a unit, such as "en to fr". In version 1.2, each `file` element has its own."""
    source = unit.get("source-language")
    target = unit.get("target-language")
    if source and target:
        return f"{source} to {target}".lower()
    return None


def _translation(unit: Element, source: str) -> str | Unusable:
    target = unit.find("target")
    text = _text(target)
    if target is None or not text:
        return UNTRANSLATED
    # Tools fill a new target with a copy of its source.
    if text == source and target.get("state", unit.get("state")) in _STATES_BEFORE_TRANSLATION:
        return UNTRANSLATED
    if any(mark.get("mtype") == "seg" and not len(mark) and not mark.text for mark in target.iter("mrk")):
        return Unusable("only partly translated", shown="")
    return text


def _text(element: Element | None) -> str:
    if element is None:
        return ""
    text = inline_text(element, _CODES)
    if element.get("xml:space") != "preserve":
        text = unwrapped(text)
    return clean_text(text)
