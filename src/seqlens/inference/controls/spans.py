"""The parts of a source that a translation should have as they were typed, and finding them in an output."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seqlens.core.copied_kinds import Kind
from seqlens.core.unicode import unicode_pattern
from seqlens.inference.controls.known_words import KnownWords
from seqlens.inference.controls.words import Place, is_inside_word, occurrences, starts_sentence
from seqlens.inference.terms import LETTER

_TAG = r"</?[A-Za-z][\w:.-]*(?:\s+[\w:.-]+\s*=\s*(?:\"[^\"<>]*\"|'[^'<>]*'|[^\s<>\"']+)(?:\s+[\w-]+(?![\w=]))*)*\s*/?>"
_PATH = r"(?:[!#-&*-;=?-Z^-z~]|\([!#-&*-;=?-Z^-z~]*\))*(?:[A-Za-z0-9/=#_~-]|\([\w-]*\))"
_DOMAINS = "com|org|net|edu|gov|info|io|dev|eu|uk|de|fr|ca|cn|jp|ru"
_ADDRESS = (
    rf"(?<![A-Za-z0-9.+@-])(?:(?:[a-z]{{3,8}}://|www\.){_PATH}"
    r"|[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"
    rf"|(?:[a-z0-9-]{{2,63}}\.){{1,4}}(?:{_DOMAINS})(?![A-Za-z0-9])(?:/(?:{_PATH})?)?"
    r"|@[A-Za-z_][A-Za-z0-9_]+|#[A-Za-z][A-Za-z0-9_]+)"
)
_PLACEHOLDER = (
    r"\{\{[^{}\n]{1,60}\}\}|[$%#]?\{[^{}\s]{0,60}\}|\$[A-Z_][A-Z0-9_]+\b|(?<![\w$])\$[a-z_]\w+|%[A-Z_]{2,}%"
    r"|(?<!\d)%(?:\(\w+\)|\d+\$)?[-+0]?\d*(?:\.\d+)?l{0,2}[sdifux@](?![A-Za-z])|(?<![\d%])%\d(?!\d)|&#?\w{2,8};"
)
_CODE = r"(?<![A-Za-z0-9])[A-Z]+-?\d[A-Z0-9]*(?:-[A-Z0-9]+)*(?![A-Za-z0-9])"  # as A380 or C-36
_NUMBER = r"\d+(?:[.,:/-]\d+)*"
VERBATIM = re.compile(f"(?P<tag>{_TAG})|(?P<address>{_ADDRESS})|(?P<placeholder>{_PLACEHOLDER})")
_SPAN = re.compile(f"{VERBATIM.pattern}|(?P<code>{_CODE})|(?P<number>{_NUMBER})")
_KINDS: tuple[Kind, ...] = ("tag", "address", "placeholder", "code", "number")

_COUNTING = re.compile(r"%\S*[difu]$|\W*(?:n|.*(?:count|num|total|amount).*)\W*$", re.IGNORECASE)
_GROUPED = re.compile(r"\d{1,3}(?:[ ,.'\u00a0\u202f]\d{3})+(?!\d)")
_RECORD = re.compile(r"\w\[|\w=\S|\s\|\s")  # of fields, as in `name[Aromi]`, which need not all be told
_MIN_FIELDS = 2
_UNIT = re.compile(r"(?:[kcm]?m|[km]?g|m?l|lbs?|oz|ft|mph|kph|[kMGT]B|[kMG]?Hz|k?W|px)\b")
_SYMBOL = re.compile(r"[^\w\s\0]+")
_MIN_PIECES_OF_NAME = 2
# Where a capital says nothing, a name must be unlike the language's words, and so be cut into many short pieces.
_MIN_PIECES_OF_ODD_WORD = 4
_MAX_LETTERS_IN_ODD_PIECE = 2.2


class Span(NamedTuple):
    """A part of a source that should come through."""

    place: Place
    text: str
    kind: Kind

    @property
    def is_number(self) -> bool:
        """Whether it reads as a number in its sentence, as `{count}` does."""
        return self.kind == "number" or (self.kind == "placeholder" and _COUNTING.match(self.text) is not None)

    @property
    def is_markup(self) -> bool:
        """Whether its sentence is whole without it."""
        return self.kind in ("tag", "symbol")

    @property
    def may_be_translated(self) -> bool:
        return self.kind in ("number", "name")


def find_spans(source: str, output: str, unknown: Sequence[str], known_words: KnownWords | None) -> list[Span]:
    """Return the spans of a source, in order.

    Args:
        source: The text.
        output: The model's output for it. In another script, names are transliterated and not copied.
        unknown: The source's tokens that the model cannot read.
        known_words: The model's, if that is known. Without it, only an unknown letter shows a name to be rare.
    """
    unknown_characters = set("".join(unknown))
    spans = []
    for found in _SPAN.finditer(source):
        kind = next(kind for kind in _KINDS if found[kind])
        place = Place(*found.span())
        if kind == "number":
            unit = _UNIT.match(source, place.end)
            if unit:
                place = Place(place.start, unit.end())
            if is_inside_word(source, place.start) or is_inside_word(source, place.end):  # 4th and 1990s are words
                continue
            place = _with_unknown_signs(source, place, unknown_characters)
        spans.append(Span(place, place.of(source), kind))
    rest = blanked(source, spans)
    spans += [*_names(rest, output, unknown_characters, known_words), *_symbols(rest, unknown_characters)]
    if len(_RECORD.findall(VERBATIM.sub(" ", source))) >= _MIN_FIELDS:
        spans = [span for span in spans if not span.may_be_translated]
    return sorted(spans)


def blanked(source: str, spans: Sequence[Span]) -> str:
    """Return a source with NULs, which no input has, in the place of some spans."""
    characters = list(source)
    for (start, end), _, _ in spans:
        characters[start:end] = "\0" * (end - start)
    return "".join(characters)


def locate(spans: Sequence[Span], output: str) -> list[Place | None]:
    """Return the place of each span in an output, or None if it has none. No two spans share a place."""
    places: dict[int, Place] = {}
    for index, span in sorted(enumerate(spans), key=lambda each: -len(each[1].text)):
        for place in _places(span, output):
            if not any(place.overlaps(taken) for taken in places.values()):
                places[index] = place
                break
    return [places.get(index) for index in range(len(spans))]


def _places(span: Span, output: str) -> Iterator[Place]:
    if span.kind == "number":
        yield from _places_of_number(span.text, output)
    elif span.kind == "name":  # it may be inflected, or be written by a model without capitals
        for found in re.finditer(re.escape(span.text), output, re.IGNORECASE):
            if not is_inside_word(output, found.start()):
                yield Place(*found.span())
    else:
        yield from occurrences(span.text, output, ignore_case=span.kind == "code")


def _places_of_number(number: str, output: str) -> Iterator[Place]:
    """Yield where an output has a number, in any digits and with any separators: 3,5 for 3.5, and 1 000 for 1,000."""
    signs = [character for character in number if unicodedata.category(character).startswith("S")]
    if any(sign not in output for sign in signs):
        return
    wanted = _groups(number)
    for found in [*re.finditer(_NUMBER, output), *_GROUPED.finditer(output)]:
        groups = _groups(found[0])
        is_regrouped = bool(_GROUPED.fullmatch(found[0]) or _GROUPED.fullmatch(number))
        if groups == wanted or (is_regrouped and "".join(groups) == "".join(wanted)):
            yield Place(*found.span())
    if len(wanted) > 1:  # a date may be reordered, and a time or a range written with words, as in 9 h 30
        runs = {_value(found[0]): found for found in re.finditer(r"\d+", output)}
        if all(_value(group) in runs for group in wanted):
            yield Place(*runs[_value(wanted[0])].span())


def _groups(number: str) -> list[str]:
    return ["".join(str(unicodedata.decimal(digit)) for digit in group) for group in re.findall(r"\d+", number)]


def _value(digits: str) -> str:
    return _groups(digits)[0].lstrip("0")


def _with_unknown_signs(source: str, place: Place, unknown: set[str]) -> Place:
    """Widen a number's place by a sign that the model cannot read, such as that of a currency."""
    start, end = place
    if start and source[start - 1] in unknown and _is_symbol(source[start - 1]):
        start -= 1
    if source[end : end + 1] in unknown and _is_symbol(source[end]):
        end += 1
    return Place(start, end)


def _is_symbol(character: str) -> bool:
    """Return whether a character means something of itself. Punctuation differs between languages."""
    return unicodedata.category(character) in ("So", "Sc", "Sm") or character in "@#%&*§¶†‡‰"


def _symbols(source: str, unknown: set[str]) -> Iterator[Span]:
    for found in _SYMBOL.finditer(source) if unknown else ():
        offsets = [each for each in range(*found.span()) if source[each] in unknown and _is_symbol(source[each])]
        if offsets:
            end = offsets[-1] + 1
            while end < found.end() and unicodedata.category(source[end]) in ("Mn", "Me", "Sk"):  # an emoji's variant
                end += 1
            yield Span(Place(offsets[0], end), source[offsets[0] : end], "symbol")


def _names(source: str, output: str, unknown: set[str], known_words: KnownWords | None) -> Iterator[Span]:
    """Yield the names that are strange to the model, and the words in a script that is. Neighbours make one span."""
    if source.isascii() and known_words is None:
        return
    places: list[Place] = []
    for found in unicode_pattern(rf"(?:{LETTER})+|[\p{{Unspaced}}]+").finditer(source):
        word = found[0]
        if not word[0].isalpha():
            continue
        is_unknown = not unknown.isdisjoint(word)
        if is_unknown and unknown.issuperset(word) and _script(word) != _script(source):
            is_name = True
        elif word[0].isupper() and len(word) > 1 and _is_rare(word, source, found.start(), is_unknown, known_words):
            is_name = _script(word) == _script(output)
        else:
            is_name = False
        if is_name and places and source[places[-1].end : found.start()] in (" ", "-"):
            places[-1] = Place(places[-1].start, found.end())
        elif is_name:
            places.append(Place(*found.span()))
    yield from (Span(place, place.of(source), "name") for place in places)


def _is_rare(word: str, source: str, offset: int, has_unknown: bool, known_words: KnownWords | None) -> bool:
    if known_words is None:
        return has_unknown
    if source.isupper():
        return False
    pieces = min(known_words.pieces(word), known_words.pieces(word.lower()))
    if starts_sentence(source, offset) or not known_words.capitals_mark_names or source.istitle():
        return pieces >= max(_MIN_PIECES_OF_ODD_WORD, len(word) / _MAX_LETTERS_IN_ODD_PIECE)
    return pieces >= _MIN_PIECES_OF_NAME


def _script(text: str) -> str:
    """Return the script that most of a text's letters are in, by the first word of their names in Unicode."""
    scripts = Counter(unicodedata.name(letter, "?").split()[0] for letter in text if letter.isalpha())
    return max(scripts, key=scripts.__getitem__, default="")
