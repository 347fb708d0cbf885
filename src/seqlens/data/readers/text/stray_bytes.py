"""Read UTF-8 that has stray bytes in it, which chardet would take for another encoding altogether.

Each stray byte is read as Windows-1252, and the text around it stays as it is. The same rule reads a whole
Windows-1252 file, whose accents stand alone between ASCII letters, and any mixture of the two.

The text in this module is UTF-8 that was decoded with "surrogateescape", so each invalid byte is a lone surrogate.
"""

import re

from seqlens.data.readers.text.cleaning import SURROGATE

_NON_ASCII_RUN = re.compile(r"[^\x00-\x7f]+")
_LONG_RUN_BYTES = 4  # Western words hardly ever have so many accents in a row, and other scripts mostly do.
_MAX_SHARE_IN_LONG_RUNS = 0.1
# The five bytes that Windows-1252 leaves undefined become U+FFFD.
_ESCAPES_AS_WINDOWS = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}
# Windows-1252 that is valid UTF-8 by chance: a word's last letter and closing punctuation, as in CAFÉ” or groß“.
_CLOSING = rb"[\x85\x91-\x94\x96\x97\x99\xa0\xab\xae\xbb]"
_CHANCE_UTF8 = re.compile(rb"(?<=[A-Z])[\xc7-\xdc]%b|(?<=[A-Za-z])(?:\xdf%b|[\xe0-\xef]%b{2})" % ((_CLOSING,) * 3))


def has_invalid_bytes(text: str) -> bool:
    try:
        text.encode("utf-8")  # Several times quicker than a search.
    except UnicodeEncodeError:
        return True
    return False


def original_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def are_strays(text: str) -> bool:
    """Return whether the invalid bytes are strays: no more than the valid characters, or seldom in long runs."""
    runs = _NON_ASCII_RUN.findall(text)
    invalid = len(SURROGATE.findall(text))
    valid = sum(map(len, runs)) - invalid
    invalid_runs = [original_bytes(run) for run in runs if has_invalid_bytes(run)]
    in_long_runs = sum(len(run) for run in invalid_runs if len(run) >= _LONG_RUN_BYTES)
    return invalid <= valid or in_long_runs <= _MAX_SHARE_IN_LONG_RUNS * invalid


class StrayByteReader:
    """Reads the lines of one file in order. Until it meets real UTF-8, it takes the file for Windows-1252."""

    def __init__(self) -> None:
        self.seen_utf8 = False
        self.lines_repaired = 0

    def repair(self, line: str) -> str | None:
        """Return a non-ASCII line with its stray bytes read as Windows-1252, or None if it has none."""
        invalid = has_invalid_bytes(line)
        if not self.seen_utf8 and (invalid or self.lines_repaired > 1):
            raw = original_bytes(line)
            valid_part = _CHANCE_UTF8.sub(b" ", raw).decode("utf-8", "ignore")
            if valid_part.isascii():
                self.lines_repaired += 1
                return raw.decode("cp1252", "replace")
        self.seen_utf8 = True
        if not invalid:
            return None
        self.lines_repaired += 1
        return line.translate(_ESCAPES_AS_WINDOWS)
