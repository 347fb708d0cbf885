"""Normalise text that did not come through `TextFile`, such as a string from Python or a cell of a workbook."""

import re
from collections.abc import Callable, Iterable
from unicodedata import normalize

SURROGATE = re.compile("[\ud800-\udfff]")
_MIN_SHARE_WITH_LINES = 0.2


def clean_text(text: str) -> str:
    """Return the text in NFC, trimmed, without NULs or a byte order mark, and fit to be written as UTF-8."""
    return trim(clean_characters(text))


def clean_characters(text: str) -> str:
    """Return the text as `clean_text` does, but with the white space around it."""
    if SURROGATE.search(text):
        # Two halves of a pair are joined; a lone half becomes U+FFFD.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return normalize("NFC", text.replace("\0", "").lstrip("\ufeff"))


def is_clean(text: str) -> bool:
    """Return whether a text has none of the characters that `clean_text` drops or replaces."""
    if "\0" in text:
        return False
    return text.isascii() or not ("\ufeff" in text or SURROGATE.search(text))


def trim(text: str) -> str:
    """Remove the white space around a text of one line. A text of several lines, such as code, stays as it is."""
    trimmed = text.strip()
    if "\n" in trimmed:
        return text
    return trimmed


def choose_trim(column: Iterable[str]) -> Callable[[str], str]:
    """Return the function that trims the texts of a column, going by some of them.

    Where many have several lines, their layout matters, and so those of one line keep their white space too.
    """
    have_lines = ["\n" in text.strip() for text in column if text]
    if have_lines and sum(have_lines) >= _MIN_SHARE_WITH_LINES * len(have_lines):
        return _unless_blank
    return trim


def _unless_blank(text: str) -> str:
    return "" if text.isspace() else text
