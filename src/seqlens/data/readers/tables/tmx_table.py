"""The reader of TMX, in which translation memories are exchanged. Each unit is a row, and each language a column."""

from collections import Counter
from collections.abc import Collection, Iterator
from xml.etree.ElementTree import Element

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import reading_option
from seqlens.data.readers.tables.table import SAMPLE_ROWS, Row, TextTable, Unusable, usable_cells
from seqlens.data.readers.tables.xml_stream import find_elements, inline_text, unwrapped
from seqlens.data.readers.text.cleaning import clean_text
from seqlens.data.readers.text.lines import TOO_LONG, TextFile

_CODES = ("bpt", "ept", "it", "ph", "ut")


class TmxTable(TextTable):
    """A translation memory. The header's source language is the first column, and the others follow by frequency.

    Variants of a language, such as en, en-US and en-GB, share the column "en" unless one unit has two of them.

    Args:
        file: The XML.
        wanted: The names of the columns that will be looked for. A variant among them gets a column of its own.
        need_target: Whether the file must have two languages.
    """

    format_name = "TMX, without its inline tags"
    may_lack_translations = True
    names_are_languages = True
    names: list[str]

    def __init__(self, file: TextFile, wanted: Collection[str], need_target: bool) -> None:
        super().__init__(file)
        survey = _Survey(file, {_fold(name) for name in wanted})
        if not survey.counts:
            raise SeqlensError(f"{self.name} holds no translation units. Check that it is TMX, and export it again.")
        if len(survey.counts) == 1 and need_target:
            (language,) = survey.spellings.values()
            raise SeqlensError(f"{self.name} has text in {language} only. Export it again with the translations.")
        self._kept_apart = survey.kept_apart
        variants: dict[str, list[str]] = {}  # of each column, the commonest column first
        for tag, _ in survey.counts.most_common():
            variants.setdefault(self._column_key(tag), []).append(tag)

        source = min(variants, key=lambda key: (key != survey.source, _language(key) != _language(survey.source)))
        keys = sorted(variants, key=lambda key: key != source)
        self._indices = {key: index for index, key in enumerate(keys)}
        self.names = [survey.spellings[key] if "-" in key else key for key in keys]
        for name in wanted:
            # A file that names no region serves a model that was trained on one.
            language = _language(_fold(name))
            if variants.get(language) == [language] and language not in self._kept_apart:
                self.names[self._indices[language]] = name
        for tags in variants.values():
            if sum("-" in tag for tag in tags) > 1:
                spellings = " and ".join(survey.spellings[tag] for tag in tags)
                self.guesses.append(
                    f"{spellings} are read as one language. For one of them alone, name it with "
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
                    cells[index] = _text(segment)
                elif index in used:
                    remark = f"the unit has several texts in {self.names[index]}, and only the first was read."
                    self.file.remarks.add(remark, found.line)
            yield found.line, usable_cells(cells, used)

    def _column_key(self, tag: str) -> str:
        language = _language(tag)
        return tag if language in self._kept_apart else language


class _Survey:
    """The languages in the first units. It reads on until it has met two, and each that is wanted.

    Attributes:
        source: The header's source language, or else the first that a unit has.
        counts: The number of units with each language tag. Tags are in lower case.
        spellings: How the file first spells each tag.
        kept_apart: The languages whose variants get a column each.
    """

    def __init__(self, file: TextFile, wanted: set[str]) -> None:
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
            if number >= SAMPLE_ROWS and len(self.counts) > 1 and all(map(self._has_met, wanted)):
                break
        self.kept_apart.update(_language(tag) for tag in wanted if "-" in tag and tag in self.counts)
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
        return name in self.counts or name in map(_language, self.counts)


def _segments(unit: Element) -> Iterator[tuple[str, Element]]:
    """Yield the language tag and the segment of each variant in a unit. Before version 1.3 the tag was `lang`."""
    for variant in unit.iterfind("tuv"):
        tag = variant.get("xml:lang") or variant.get("lang")
        segment = variant.find("seg")
        if tag and segment is not None:
            yield tag, segment


def _text(segment: Element) -> str:
    text = inline_text(segment, _CODES)
    if text.startswith(("\n ", "\n\t")):  # White space counts in TMX, but a pretty printer has been at work.
        text = unwrapped(text)
    return clean_text(text)


def _fold(tag: str) -> str:
    return tag.strip().lower().replace("_", "-")


def _language(tag: str) -> str:
    return tag.partition("-")[0]
