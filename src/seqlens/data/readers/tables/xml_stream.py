"""Stream the elements of an XML file in bounded memory, with their lines. Nothing is expanded or fetched."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.core.errors import SeqlensError
from seqlens.data.readers.tables.preview import Preview
from seqlens.data.readers.text.lines import TextFile

DECLARED_ENCODING = re.compile(rb"""\A\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)""")

_PROLOGUE = r"(?>(?>\s+|<\?.*?\?>|<!--.*?-->)*)"
_ROOT = re.compile(_PROLOGUE + r"<(?:!DOCTYPE\s+)?(?:[\w.-]+:)?([\w.-]+)", re.DOTALL | re.IGNORECASE)
_DOCUMENT_START = re.compile(r"\s*<(\?xml|!doctype|html|srcset|refset|tstset)[\s>]", re.IGNORECASE)
_MARKUP_SUFFIXES = (".xml", ".html", ".htm", ".xhtml", ".sgm", ".sgml")
_ONE_ELEMENT = re.compile(r"\s*<([\w:.-]+)[\s>].*</\1>\s*")
_MAX_DEPTH = 100

_INHERITED = ("xml:space", "translate", "source-language", "target-language")
_LINE_BREAK_CODE = re.compile(r"<br\b", re.IGNORECASE)
_WRAPPED_LINE = re.compile(r" *\n[ \t]+")
_CODE = "\0"  # marks where a code stood; XML cannot hold this character
_CODES_BETWEEN_SPACES = re.compile(" \0[ \0]* ")


def root_name(preview: Preview) -> str | None:
    """Return the name of the outermost element, in lower case, if the file starts as XML does."""
    match = _ROOT.match(preview.text)
    return match[1].lower() if match else None


def is_markup_document(preview: Preview) -> bool:
    """Return whether a file is one XML, SGML or HTML document, and not lines or cells that each hold some markup."""
    first, *rest = preview.lines
    if re.search(r">\s*\t\s*[^\s<]", first):
        return False
    if _DOCUMENT_START.match(first):
        return not (rest and rest[0].startswith(first[:5]))
    return preview.suffix in _MARKUP_SUFFIXES and root_name(preview) is not None and not _ONE_ELEMENT.match(first)


@dataclass(frozen=True, slots=True)
class Found:
    """An element with its first line. The element is None if it is too large."""

    line: int
    element: Element | None


def find_elements(file: TextFile, names: Collection[str]) -> Iterator[Found]:
    """Yield each outermost element that has one of these names, whatever its namespace prefix.

    Raises:
        SeqlensError: If the XML is not well formed, or if it declares or uses entities of its own.
    """
    collector = _Collector(file.name, names)
    for piece in file.pieces():
        yield from collector.feed(piece)
    yield from collector.feed("", is_last=True)


def inline_text(element: Element, codes: Collection[str]) -> str:
    """Return the text of a segment without its inline tags. Those named in `codes` hold markup, which is left out."""
    return _CODES_BETWEEN_SPACES.sub(" ", "".join(_inline_parts(element, codes))).replace(_CODE, "")


def unwrapped(text: str) -> str:
    """Return a text without the line breaks and the indentation that only lay out the XML."""
    return _WRAPPED_LINE.sub(" ", text).strip()


def _inline_parts(element: Element, codes: Collection[str]) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if child.tag == "cp":  # XLIFF's spelling of a control character
            yield _control_character(child.get("hex", ""))
        elif child.tag not in codes:
            yield from _inline_parts(child, codes)
        elif _is_line_break(child):
            yield f" {_CODE} "  # The words on either side must not run together.
        else:
            yield _CODE
        yield child.tail or ""


def _control_character(digits: str) -> str:
    if re.fullmatch("[0-9A-Fa-f]{1,4}", digits):
        return chr(int(digits, 16))
    return ""


def _is_line_break(code: Element) -> bool:
    kinds = (code.get("ctype"), code.get("type"), code.get("subType"))
    return "lb" in kinds or "xlf:lb" in kinds or bool(_LINE_BREAK_CODE.match(code.text or ""))


class _Collector:
    """Receives the events of the parser, and builds a tree only for the elements that are wanted."""

    def __init__(self, file_name: str, names: Collection[str]) -> None:
        self._file_name = file_name
        self._names = names
        self._found: list[Found] = []
        self._open: list[dict[str, str]] = [{}]  # the attributes of each open element
        self._builder: TreeBuilder | None = None  # of the wanted element that is open
        self._depth = 0  # of that element
        self._line = 0
        self._size = 0
        self._blank_lines: int | None = None  # before the first tag

        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._text
        self._parser.EntityDeclHandler = self._refuse_entity
        self._parser.SkippedEntityHandler = self._refuse_entity

    def feed(self, text: str, is_last: bool = False) -> list[Found]:
        """Parse the next piece of the file, and return the elements that it completes."""
        if self._blank_lines is None:  # XML forbids space before the declaration, but pasted files have it.
            stripped = text.lstrip()
            self._blank_lines = text[: len(text) - len(stripped)].count("\n")
            text = stripped
        try:
            self._parser.Parse(text, is_last)
        except expat.ExpatError as error:
            reason = expat.ErrorString(error.code)
            if reason == expat.errors.XML_ERROR_INVALID_TOKEN:
                reason = "a character that is not allowed there, such as a bare & or a control character"
            fault = "cut short" if is_last else f"not well formed ({reason})"
            raise self._error(f"the XML is {fault}. Mend it, or export the file again") from error
        found = self._found
        self._found = []
        return found

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open) > _MAX_DEPTH:
            raise self._error("the XML is nested too deeply. Export the file again")
        for name in _INHERITED:
            if name in self._open[-1]:
                attributes.setdefault(name, self._open[-1][name])
        self._open.append(attributes)

        tag = tag.rpartition(":")[2]
        if self._builder is None and tag in self._names:
            self._builder = TreeBuilder()
            self._depth = len(self._open)
            self._line = self._current_line()
            self._size = 0
        if self._builder is not None and self._has_room(len(tag)):
            self._builder.start(tag, attributes)

    def _text(self, text: str) -> None:
        if self._builder is not None and self._has_room(len(text)):
            self._builder.data(text)

    def _end(self, tag: str) -> None:
        if self._builder is not None:
            element = None
            if self._has_room(0):
                element = self._builder.end(tag.rpartition(":")[2])
            if len(self._open) == self._depth:
                self._found.append(Found(self._line, element))
                self._builder = None
        self._open.pop()

    def _has_room(self, size: int) -> bool:
        self._size += size
        return self._size <= MAX_LINE_CHARACTERS

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise self._error(
            f'the XML has an entity of its own, "{name}", and entities are not expanded, since they can fill the '
            "memory or read other files. Write the text in its place, or export the file again without entities"
        )

    def _current_line(self) -> int:
        return self._parser.CurrentLineNumber + (self._blank_lines or 0)

    def _error(self, fault: str) -> SeqlensError:
        return SeqlensError(f"{self._file_name}, line {self._current_line()}: {fault}.")
