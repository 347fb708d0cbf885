"""The reader of TMX, in which translation memories are exchanged. Each unit is a row, and each language a column."""

from collections import Counter
from collections.abc import Collection, Iterator
from xml.etree.ElementTree import Element

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import reading_option
from seqlens.data.readers.cleaning import clean_text
from seqlens.data.readers.lines import TOO_LONG, TextFile
from seqlens.data.readers.table import SAMPLE_ROWS, Row, TextTable, Unusable, usable_cells
from seqlens.data.readers.xml_stream import find_elements, inline_text

_CODES = ("bpt", "ept", "it", "ph", "ut")


class TmxTable(TextTable):
    """A translation memory. The header's source language is the first column, and the others follow by frequency.

    Variants of a language, such as en, en-US and en-GB, share a column unless one unit has two of them.

    Args:
        file: The XML.
        requested: The names of the columns that the user chose. A variant among them gets a column of its own.
    """

    format_name = "TMX"
    names_are_languages = True
    names: list[str]

    def __init__(self, file: TextFile, requested: Collection[str]) -> None:
        super().__init__(file)
        survey = _Survey(file, {_fold(name) for name in requested})
        if not survey.counts:
            raise SeqlensError(f"{self.name} holds no translation units. Check that it is TMX, and export it again.")
        self._kept_apart = survey.kept_apart
        variants: dict[str, list[str]] = {}  # of each column
        for tag in survey.counts:
            variants.setdefault(self._column_key(tag), []).append(tag)

        def rank(key: str) -> tuple[bool, bool, int]:
            count = sum(survey.counts[tag] for tag in variants[key])
            return key != survey.source, _language(key) != _language(survey.source), -count

        source = min(variants, key=rank)
        keys = sorted(variants, key=lambda key: (key != source, rank(key)[2]))
        self._indices = {key: index for index, key in enumerate(keys)}
        self.names = []
        for key in keys:
            spellings = [survey.spellings[tag] for tag in variants[key]]
            self.names.append(spellings[0] if len(spellings) == 1 else key)
            if sum("-" in tag for tag in variants[key]) > 1:
                self.guesses.append(
                    f"{' and '.join(spellings)} are read as one language. For one of them alone, name it with "
                    f"{reading_option('source')} or {reading_option('target')}."
                )

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        missing = [Unusable(f"no text in {name}", shown="") for name in self.names]
        for found in find_elements(self.file, ["tu"]):
            if found.element is None:
                yield found.line, TOO_LONG
                continue
            cells: list[str | Unusable] = list(missing)
            for tag, segment in _segments(found.element):
                index = self._indices.get(self._column_key(_fold(tag)))
                if index is None:
                    continue
                if isinstance(cells[index], Unusable):
                    cells[index] = clean_text(inline_text(segment, _CODES))
                elif index in used:
                    remark = f"the unit has several texts in {self.names[index]}, and only the first was read."
                    self.file.remarks.add(remark, found.line)
            yield found.line, usable_cells(cells, used)

    def _column_key(self, tag: str) -> str:
        language = _language(tag)
        return tag if language in self._kept_apart else language


class _Survey:
    """The languages in the first units. It reads on until it has met two, and each that the user asked for.

    Attributes:
        source: The header's source language, or else the first that a unit has.
        counts: The number of units with each language tag. Tags are in lower case.
        spellings: How the file first spells each tag.
        kept_apart: The languages whose variants get a column each.
    """

    def __init__(self, file: TextFile, requested: set[str]) -> None:
        self.source = ""
        self.counts: Counter[str] = Counter()
        self.spellings: dict[str, str] = {}
        self.kept_apart: set[str] = set()
        for number, found in enumerate(find_elements(file, ["header", "tu"])):
            if found.element is None:
                continue
            if found.element.tag == "header":
                self.source = _fold(found.element.get("srclang", ""))
            else:
                self._add([tag for tag, _ in _segments(found.element)])
            if number >= SAMPLE_ROWS and len(self.counts) > 1 and all(map(self._has_met, requested)):
                break
        self.kept_apart.update(_language(tag) for tag in requested if "-" in tag and tag in self.counts)
        if _language(self.source) not in map(_language, self.counts):  # as with "*all*"
            self.source = next(iter(self.counts), "")

    def _add(self, tags: list[str]) -> None:
        folded = {_fold(tag): tag for tag in tags}
        for key, tag in folded.items():
            self.counts[key] += 1
            self.spellings.setdefault(key, tag)
        languages = Counter(map(_language, folded))
        self.kept_apart.update(language for language, count in languages.items() if count > 1)

    def _has_met(self, name: str) -> bool:
        return name.isdecimal() or name in self.counts or name in map(_language, self.counts)


def _segments(unit: Element) -> Iterator[tuple[str, Element]]:
    """Yield the language tag and the segment of each variant in a unit. Before version 1.3 the tag was `lang`."""
    for variant in unit.iterfind("tuv"):
        tag = variant.get("xml:lang") or variant.get("lang")
        segment = variant.find("seg")
        if tag and segment is not None:
            yield tag, segment


def _fold(tag: str) -> str:
    return tag.strip().lower().replace("_", "-")


def _language(tag: str) -> str:
    return tag.partition("-")[0]
