"""Turn the bytes of a file into text.

A byte order mark decides the encoding, or else the `encoding` option. Other text is read as UTF-8 for as long as it is
valid. Where it is not, chardet chooses among the common encodings, and a note names its guess. Nothing looks ahead, so
the lines of a pipe are decoded as they arrive.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import reading_option
from seqlens.data.readers.text.binary import refuse_binary
from seqlens.data.readers.text.cleaning import SURROGATE
from seqlens.data.readers.text.stray_bytes import StrayByteReader, are_strays, has_invalid_bytes, original_bytes
from seqlens.data.readers.text.streams import ByteSource
from seqlens.data.readers.text.tally import Tally

# The codecs that chardet may choose, and their names in notes. In all of them, separators and line ends are ASCII.
# Windows-1252 is the only Latin one, since a few accents cannot tell it from Windows-1250 or Windows-1254.
COMMON_ENCODINGS = {
    "cp1252": "Windows-1252",
    "cp1251": "Windows-1251",
    "koi8-r": "KOI8-R",
    "cp1253": "Windows-1253",
    "cp1255": "Windows-1255",
    "cp1256": "Windows-1256",
    "cp874": "Windows-874",
    "gb18030": "GB18030",
    "big5hkscs": "Big5",
    "cp932": "Shift JIS",
    "euc_jis_2004": "EUC-JP",
    "cp949": "EUC-KR",
}
_UTF16_ENCODINGS = ("utf-16-le", "utf-16-be")
_BYTE_ORDER_MARKS = {  # UTF-32 first: its little-endian mark starts with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}

_SAMPLE_SIZE = 16_384  # as many bytes as chardet scores
_MIN_UTF16_SAMPLE_BYTES = 10  # chardet sees no UTF-16 in less
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
# Long stretches of ASCII say nothing about the encoding, so a sample leaves them out.
_NON_ASCII_WITH_CONTEXT = re.compile(r"[^\x00-\x7f]+[\x00-\x7f]{0,20}")

_MARK_INVALID = "seqlens-mark-invalid"  # like "surrogateescape", but for any codec and without the byte's value
codecs.register_error(_MARK_INVALID, lambda error: ("\udcff", error.end))


def guess_encoding(sample: bytes, candidates: Iterable[str]) -> str | None:
    """Return the candidate codec that chardet finds likeliest, or None if none fits."""
    import chardet  # takes 50 ms, and UTF-8 never needs it

    result = chardet.detect(
        sample, include_encodings=candidates, compat_names=False, no_match_encoding=None, empty_input_encoding=None
    )
    return result["encoding"]


def checked_encoding(encoding: str) -> str:
    """Return Python's own name for an encoding that the user gave, or raise an error if there is no such encoding."""
    try:
        "a".encode(encoding)  # Unlike a look-up, this refuses codecs that are not for text, such as base64.
    except (LookupError, ValueError):
        raise SeqlensError(
            f"{reading_option('encoding', encoding)} is not a known encoding. "
            "Examples: utf-8, utf-16, cp1252, cp1251, shift_jis, gbk."
        ) from None
    return codecs.lookup(encoding).name


class Decoder:
    """Decodes one pass over a source, in two steps.

    `pieces` yields text in which each invalid byte is a lone surrogate. The caller cuts it into lines and hands those
    to `repair`, which decodes the invalid bytes and notes the lines that had them.

    Args:
        source: The bytes.
        requested: The codec that the user named, as `checked_encoding` returns it.
        notes: Where guesses and invalid bytes are reported.
    """

    def __init__(self, source: ByteSource, requested: str | None, notes: Tally) -> None:
        self.guessed = False  # whether any text so far was read by a guess
        self._source = source
        self._requested = requested
        self._notes = notes
        self._encoding_option = reading_option("encoding")
        self._codec = requested or "utf-8"  # the codec of `pieces`
        self._mark = b""
        self._strays = StrayByteReader()
        self._sample = ""  # the first non-ASCII text
        self._legacy_codec: str | None = None  # chardet's choice, unless the text is UTF-8 or Windows-1252

    @property
    def encoding(self) -> str:
        """The encoding's name, as far as the text read so far shows it."""
        if self._legacy_codec is not None:
            return COMMON_ENCODINGS[self._legacy_codec]
        if not self._strays.lines_repaired:
            return self._codec.upper()
        if self._strays.seen_utf8:
            return "UTF-8 with stray bytes"
        return "Windows-1252"

    @property
    def _assumes_utf8(self) -> bool:
        return self._requested is None and self._codec == "utf-8"

    def pieces(self) -> Iterator[str]:
        """Yield the text of each block of the source, with lone surrogates in place of invalid bytes."""
        blocks = self._source.blocks()
        head = next(blocks, b"")
        self._choose_codec(head)
        if not self._codec.startswith(("utf-16", "utf-32")):
            refuse_binary(head, self._source.name)

        errors = "surrogateescape" if self._assumes_utf8 else _MARK_INVALID
        decoder = codecs.getincrementaldecoder(self._codec)(errors)
        try:
            for block in chain([head.removeprefix(self._mark)], blocks):
                yield decoder.decode(block)
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise SeqlensError(
                f"{self._source.name} is not in {self._codec}. Pass another {self._encoding_option}."
            ) from error

    def repair(self, text: str, first_line: int) -> str:
        """Return text from `pieces` with its invalid bytes decoded. It must not start or end inside a character."""
        if text.isascii():
            return text
        if self._assumes_utf8 and not self._mark and len(self._sample) < _SAMPLE_SIZE:
            self._revise_guess(text)
        known_as_utf8 = self._strays.seen_utf8 or not self._strays.lines_repaired
        if self._legacy_codec is None and known_as_utf8 and not has_invalid_bytes(text):
            self._strays.seen_utf8 = True
            return text

        lines = text.split("\n")
        for index, line in enumerate(lines):
            if not line.isascii():
                lines[index] = self._repair_line(line, first_line + index)
        return "\n".join(lines)

    def _choose_codec(self, head: bytes) -> None:
        """Choose the codec of `pieces` from the first bytes. A byte order mark is certain, so it beats the option."""
        for mark, codec in _BYTE_ORDER_MARKS.items():
            if head.startswith(mark):
                self._mark = mark
                self._codec = codec
                self._strays.seen_utf8 = True
                return
        if self._requested in ("utf-16", "utf-32"):
            self._codec = f"{self._requested}-le"

        # In UTF-16 every ASCII character holds a NUL. Such text may be valid UTF-8 too, so it cannot wait for `repair`.
        if self._requested in (None, "utf-16") and 0 in head:
            self._codec = guess_encoding(_utf16_sample(head), _UTF16_ENCODINGS) or self._codec
            if self._requested is None and not self._assumes_utf8:
                self._note_guess(f"the text has no byte order mark, and was guessed to be {self.encoding}", 1)

    def _revise_guess(self, text: str) -> None:
        """Add to the sample and guess again. The first line of a pipe may be too short for a good guess."""
        for match in _NON_ASCII_WITH_CONTEXT.finditer(text + "\n"):
            self._sample += match[0]
            if len(self._sample) >= _SAMPLE_SIZE:
                break
        self._legacy_codec = None
        if has_invalid_bytes(self._sample) and not are_strays(self._sample):
            codec = guess_encoding(original_bytes(self._sample), COMMON_ENCODINGS)
            if codec != "cp1252":  # which the stray-byte rule reads, along with any UTF-8 among it
                self._legacy_codec = codec

    def _repair_line(self, line: str, number: int) -> str:
        if self._legacy_codec is not None:
            self._note_guess(f"the text is not UTF-8, and was guessed to be {self.encoding}", number)
            line = original_bytes(line).decode(self._legacy_codec, _MARK_INVALID)
        elif self._assumes_utf8:
            repaired = self._strays.repair(line)
            if repaired is None:
                return line
            self._note_guess("bytes that are not UTF-8 were read as Windows-1252", number)
            return repaired

        if has_invalid_bytes(line):
            self._notes.add(f"bytes that are not {self.encoding} became U+FFFD. Check {self._encoding_option}.", number)
            return SURROGATE.sub("\ufffd", line)
        return line

    def _note_guess(self, guess: str, line: int) -> None:
        self.guessed = True
        self._notes.add(f"{guess}. For another encoding, pass {self._encoding_option}.", line)


def _utf16_sample(head: bytes) -> bytes:
    """Return the start of a file in a form in which chardet can tell UTF-16 from other text that holds NULs."""
    sample = head[: min(_SAMPLE_SIZE, len(head) // 2 * 2)]
    if are_strays(sample.decode("utf-8", "surrogateescape")):
        sample = _HIGH_BYTE.sub(b"x", sample)  # A stray byte and a NUL would be enough to pass for UTF-16.
    if len(sample) < _MIN_UTF16_SAMPLE_BYTES:  # A pipe may have given only one short line.
        sample *= _MIN_UTF16_SAMPLE_BYTES
    return sample
