"""Cutting a text into its sentences, by one set of rules for all languages."""

import re
from collections.abc import Iterator

from seqlens.inference.controls.spans import VERBATIM
from seqlens.inference.controls.words import Place, is_unspaced

# Abbreviations that a name or a noun follows, in English, French, German, Spanish, Portuguese, Dutch and Russian.
_TITLES = frozenset(
    "mr mrs ms messrs dr drs prof st mt ft jr sr sra srta sen rep gov pres gen col lt sgt capt cpt cmdr maj rev hon "  # noqa: SIM905
    "fr mme mmes mlle mm mgr ste hr frl dra dña ud uds dhr mevr ir ing vs cf viz approx ca bzw ggf vgl evtl inkl sog "
    "dept univ ave blvd av г гг ул им проф др тов".split()
)
# Those that a number follows. Some are also words, and others often end a sentence.
_BEFORE_NUMBERS = frozenset(
    "no nos nr n° fig figs vol p pp ch chap sec art eq tab tel ref op est ext apt abs "  # noqa: SIM905
    "jan feb mar apr jun jul aug sep sept oct nov dec стр рис".split()
)
_AFTER_ORDINALS = re.compile(r"(?:Januar|Februar|März|Mai|Juni|Juli|Oktober|Dezember|Jahrhundert\w*|Mal|Platz)\b")
_BEFORE_ORDINALS = re.compile(r"\b(?:[Aa]m|[Ii]m|[Zz]um|[Zz]ur|[Vv]om|[Dd]e[rnm]|[Dd]as|[Dd]ie) \d{1,3}$")
# After an initial, or an abbreviation such as U.S., only a word like these shows that a sentence begins.
_OPENER = re.compile(r"(?:The|An?|This|That|These|There|It|He|She|They|We|You|I|But|Then|In|However|Le|La|Il|Der) ")
# Captions and messages often lack their stop. English words like these have a capital only at a sentence's start.
_UNMARKED_END = re.compile(
    r"(?<=[a-z]{2})(?= +(?:The|An|This|These|There|They|Two|Three|Four|Five|Several|Some|Many|People|A) [a-z]+ [a-z])"
)
# But A may be a label, as in `vitamin A`.
_LABEL = re.compile(
    r"\b(?:the|an?|of|to|in|from|and|or|type|class|plan|grade|group|team|vitamin|letter|part|option|point|section|"
    r"appendix|annex|schedule|exhibit|category|model|phase|hepatitis|column|figure|table|press|says?|reads?)\s+[A-Z]"
    r"|A (?:is|was|has|had|and|or|to|of|in|on|at|for|with|will|can|the|an?)\b"
)
_MIN_UNMARKED_WORDS = 4

_SPACED_STOPS = ".!?…"
_OTHER_STOPS = "。！？｡।॥۔؟։።፧။។។"  # these need no space after them, and mark no abbreviation
_CLOSERS = r"(?:[\"'’”“»«›)\]）」』】》]|\s[»”](?=\s|$)|</[\w:.-]+>)*"
_END = re.compile(rf"(?P<stop>[{_SPACED_STOPS}{_OTHER_STOPS}]+){_CLOSERS}")
_ASIDE = re.compile(r"\"[^\"]{1,120}\"|“[^“”]{1,120}”|„[^“]{1,120}“|«[^«»]{1,120}»|\([^()]{1,120}\)|「[^「」]{1,60}」")
_BREAK = re.compile(r"[\n\r\u2028\u2029]|<br ?/?>")
_LIST_MARK = re.compile(r"(?:\d{1,2}[.)]|[-*•])\s+(?=\S)")
_LAST_WORD = re.compile(r"[^\s\"'(\[«“>]*$")
_OPENING_MARKS = re.compile(r"^(?:<[^<>]*>|[\W_])*")  # all that stands before the first letter or digit
_CONTEXT = 300  # characters on either side of a stop; a bound keeps the time linear
_LONGEST_WORD = 30


def split_sentences(text: str) -> list[Place]:
    """Return the places of a text's sentences. Between them are only spaces, line breaks and a list's marks."""
    places = []
    breaks = [offset for found in _BREAK.finditer(text) for offset in found.span()]
    for start, end in zip([0, *breaks[1::2]], [*breaks[::2], len(text)], strict=True):
        line = text[start:end].strip()
        start = text.index(line, start)
        mark = _LIST_MARK.match(line) if breaks else None
        skipped = mark.end() if mark else 0
        if line:
            start += skipped
            places += [Place(start + first, start + last) for first, last in _split_line(line[skipped:])]
    return places


def _split_line(line: str) -> Iterator[Place]:
    # A short quotation or aside stays whole, since a model would lose the mark that opens or closes a part of it.
    unbroken = {at for pattern in (VERBATIM, _ASIDE) for found in pattern.finditer(line) for at in _inside(found)}
    start = 0
    for end in _END.finditer(line):
        before = line[max(start, end.start() - _CONTEXT) : end.start()]
        after = line[end.end() : end.end() + _CONTEXT]
        if end.end() not in unbroken and _ends_sentence(before, end["stop"], after):
            yield from _split_unmarked(line, Place(start, end.end()), unbroken)
            start = len(line) - len(line[end.end() :].lstrip())
    yield from _split_unmarked(line, Place(start, len(line)), unbroken)


def _split_unmarked(line: str, place: Place, unbroken: set[int]) -> Iterator[Place]:
    """Cut a stretch of a line where a sentence has plainly ended without a stop."""
    start = place.start
    for found in _UNMARKED_END.finditer(line, *place):
        end = found.start()
        before = line[max(start, end - _CONTEXT) : end].split()
        if end in unbroken or len(before) < _MIN_UNMARKED_WORDS:
            continue
        after = line[end : end + _CONTEXT].split()
        if not _LABEL.search(" ".join([before[-1], *after[:2]])):
            yield Place(start, end)
            start = line.index(after[0], end)
    yield Place(start, place.end)


def _inside(found: re.Match[str]) -> range:
    return range(found.start() + 1, found.end())


def _ends_sentence(before: str, stop: str, after: str) -> bool:
    """Return whether a sentence ends with a stop, given its text before that and what follows its closing marks."""
    letter = _OPENING_MARKS.sub("", after)[:1]
    if not letter or not any(map(str.isalnum, before)) or after.lstrip()[0] in ",;:，、.":
        return False
    if stop[-1] in _OTHER_STOPS:
        return after[0] not in "とっ"  # which go on after a Japanese quotation
    if not after[0].isspace():
        return after[0] == "<" or (is_unspaced(after) and (stop != "." or is_unspaced(before[-1])))
    # Only in a text without capitals, or with its stops set apart, does a sentence begin with a small letter.
    if letter.islower() and any(map(str.isupper, before)) and not before.endswith(" "):
        return False
    if stop != ".":
        return True
    return not _is_abbreviated(before, after.lstrip(), letter)


def _is_abbreviated(before: str, after: str, letter: str) -> bool:
    """Return whether a full stop belongs to the word before it, and not to the sentence."""
    last = _LAST_WORD.search(before[-_LONGEST_WORD:])
    word = last[0] if last else ""
    if word.lower() in _TITLES or (word.lower() in _BEFORE_NUMBERS and letter.isdecimal()):
        return True
    if word.isdecimal():
        is_ordinal = _AFTER_ORDINALS.match(after) or _BEFORE_ORDINALS.search(before[-_LONGEST_WORD:])
        return word == before or bool(is_ordinal)
    is_initial = len(word) == 1 and word.isalpha() and (word.isupper() or word.islower()) and word != "I"
    is_dotted = re.fullmatch(r"(?:[^\W\d]{1,2}\.-?)+[^\W\d]", word) is not None
    if is_initial or is_dotted or word.lower() in ("inc", "ltd", "co", "corp", "bros"):
        return word.lower() in ("e.g", "i.e", "z.b") or not _OPENER.match(after)
    return word == "etc" and letter.islower()
