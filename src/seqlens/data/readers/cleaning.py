"""Normalise text that did not come through `TextFile`, such as a string from Python or a cell of a workbook."""

import re
from unicodedata import normalize

SURROGATE = re.compile("[\ud800-\udfff]")


def clean_text(text: str) -> str:
    """Return the text in NFC, trimmed, without NULs or a byte order mark, and fit to be written as UTF-8."""
    if SURROGATE.search(text):
        # Two halves of a pair are joined; a lone half becomes U+FFFD.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return normalize("NFC", trim(text.replace("\0", "").lstrip("\ufeff")))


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
