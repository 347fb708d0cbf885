"""Bytes to text.

Without a byte order mark or a named encoding, text is UTF-8 and each byte that UTF-8 cannot explain is Windows-1252.
That one rule reads both kinds of file and any mixture, and needs no look ahead, so it also serves a pipe.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import chain
from unicodedata import normalize

from seqlens.core.errors import SeqlensError
from seqlens.data.readers.streams import ByteSource
from seqlens.data.readers.tally import Tally

SURROGATE = re.compile("[\ud800-\udfff]")
ZIP_SIGNATURE = b"PK\x03\x04"
BYTE_ORDER_MARKS = {  # UTF-32 first: its little-endian mark starts with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
NOT_TEXT = {
    ZIP_SIGNATURE: "a workbook or a zip archive, where lines of text are needed. Save or unpack it as a text file",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as .xlsx or CSV, without a password",
    b"PAR1\x15": "a Parquet file. Export it as JSON Lines or CSV",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it, or compress it with gzip, bzip2 or xz",
    b"7z\xbc\xaf": "a 7-Zip archive. Unpack it",
    b"\x1f\x8b": "compressed twice. Unpack it once",
    b"%PDF-1.": "a PDF document. Save its text as TSV or CSV",
    b"{\\rtf1": "rich text. Save it as plain text",
}
CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a]")

# The five bytes that Windows-1252 leaves undefined become U+FFFD.
ESCAPED_AS_WINDOWS = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}
# Windows-1252 that is valid UTF-8 by chance: a word's last letter and closing punctuation, as in CAFÉ” or groß“.
_CLOSING = rb"[\x85\x91-\x94\x96\x97\x99\xa0\xab\xae\xbb]"
CHANCE_UTF8 = re.compile(rb"(?<=[A-Z])[\xc7-\xdc]%b|(?<=[A-Za-z])(?:\xdf%b|[\xe0-\xef]%b{2})" % ((_CLOSING,) * 3))
NON_ASCII_RUN = re.compile(r"[^\x00-\x7f]+")

READ_AS_WINDOWS = "bytes that are not UTF-8 were read as Windows-1252. For another encoding, pass --encoding."
MARK_INVALID = "seqlens-mark-invalid"
codecs.register_error(MARK_INVALID, lambda error: ("\udcff", error.end))


def clean_text(text: str) -> str:
    """The text in NFC, trimmed, without NULs or a byte order mark, and fit to be written as UTF-8."""
    if SURROGATE.search(text):
        # Two halves of a pair are joined; a lone half becomes U+FFFD.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return normalize("NFC", text.replace("\0", "").lstrip("\ufeff").strip())


class Decoder:
    """One pass over a source. `pieces` leaves invalid bytes as surrogates, for `repair` to settle and report."""

    def __init__(self, source: ByteSource, encoding: str | None, remarks: Tally) -> None:
        self._source = source
        self._requested = None if encoding is None else checked_encoding(encoding)
        self._codec = self._requested or "utf-8"
        self._remarks = remarks
        self._seen_utf8 = False
        self._windows_lines = 0

    @property
    def encoding(self) -> str:
        """The encoding's name, as far as the text read so far shows it."""
        if self._windows_lines:
            return "UTF-8 with stray bytes" if self._seen_utf8 else "Windows-1252"
        return self._codec.upper()

    @property
    def _falls_back(self) -> bool:
        return self._requested is None and self._codec == "utf-8"

    def pieces(self) -> Iterator[str]:
        blocks = self._source.blocks()
        head = next(blocks, b"")
        self._codec, mark = _codec_of(head, self._requested)
        self._seen_utf8 = mark == codecs.BOM_UTF8
        if not self._codec.startswith(("utf-16", "utf-32")):
            _refuse_binary(head, self._source.name)
        decoder = codecs.getincrementaldecoder(self._codec)("surrogateescape" if self._falls_back else MARK_INVALID)
        try:
            for block in chain([head.removeprefix(mark)], blocks):
                yield decoder.decode(block)
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise SeqlensError(f"{self._source.name} is not in {self._codec}. Pass another --encoding.") from error

    def repair(self, text: str, first_line: int) -> str:
        if text.isascii():
            return text
        if not _has_surrogates(text) and (self._seen_utf8 or not self._windows_lines):
            self._seen_utf8 = True
            return text
        lines = enumerate(text.split("\n"), first_line)
        return "\n".join(line if line.isascii() else self._repair_line(line, number) for number, line in lines)

    def _repair_line(self, line: str, number: int) -> str:
        invalid = _has_surrogates(line)
        if not self._falls_back:
            if invalid:
                self._remarks.add(f"bytes that are not {self.encoding} became U+FFFD. Check --encoding.", number)
            return SURROGATE.sub("\ufffd", line)
        if not self._seen_utf8 and (invalid or self._windows_lines > 1):
            raw = line.encode("utf-8", "surrogateescape")
            if CHANCE_UTF8.sub(b" ", raw).decode("utf-8", "ignore").isascii():
                self._windows_lines += 1
                self._remarks.add(READ_AS_WINDOWS, number)
                return raw.decode("cp1252", "replace")
        self._seen_utf8 = True
        if not invalid:
            return line
        self._windows_lines += 1
        self._remarks.add(READ_AS_WINDOWS, number)
        return line.translate(ESCAPED_AS_WINDOWS)


def checked_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)  # Unlike a look-up, this refuses codecs that are not for text, such as base64.
    except (LookupError, ValueError):
        raise SeqlensError(
            f"--encoding {encoding} is not a known encoding. Examples: utf-8, utf-16, cp1252, cp1251, shift_jis, gbk."
        ) from None
    return codecs.lookup(encoding).name


def refuse_other_encodings(head: bytes, name: str) -> None:
    """Western text has an accent here and there. Runs of invalid bytes are another script in an unknown encoding."""
    if _codec_of(head, None) != ("utf-8", b""):
        return
    _refuse_binary(head, name)
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(head)
    if not _has_surrogates(text):
        return
    runs = [run for run in NON_ASCII_RUN.finditer(text) if _has_surrogates(run[0])]
    long_runs = [run for run in runs if len(run[0]) >= 4]
    invalid, in_long_runs = len(SURROGATE.findall(text)), sum(len(run[0]) for run in long_runs)
    valid = len(text) - len(text.encode("ascii", "ignore")) - invalid
    # Shift JIS and Big5 mix ASCII into their letters, but use bytes that Windows-1252 leaves undefined or for symbols.
    odd = sum(text.count(chr(0xDC00 + byte)) for byte in b"\x81\x82\x83\x8d\x8f\x90\x9d\xa4\xa5\xa6")
    if invalid >= 4 and invalid > valid and max(in_long_runs, 2 * odd) > invalid / 2:
        line = text.count("\n", 0, (long_runs or runs)[0].start()) + 1
        raise SeqlensError(
            f"{name}, line {line}: the text is not UTF-8, and does not look like Windows-1252. Save it as UTF-8, or "
            "name its encoding, such as --encoding cp1251 (Cyrillic), cp1252, shift_jis, gbk or euc_kr."
        )


def _has_surrogates(text: str) -> bool:
    try:
        text.encode("utf-8")  # Several times quicker than a search.
    except UnicodeEncodeError:
        return True
    return False


def _codec_of(head: bytes, requested: str | None) -> tuple[str, bytes]:
    """The codec and the byte order mark. A mark is certain, so it overrules the option."""
    for mark, codec in BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return codec, mark
    if requested in (None, "utf-16") and (codec := _unmarked_utf16(head[:4096])):
        return codec, b""
    return f"{requested}-le" if requested in ("utf-16", "utf-32") else requested or "utf-8", b""


def _unmarked_utf16(head: bytes) -> str:
    """In UTF-16 every ASCII character, line ends among them, has a NUL on the same side."""
    if 0 in head:
        for codec, high, low in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
            text = head.decode(codec, "ignore")
            mostly_ascii = high.count(0) > max(1, 0.3 * len(high), 4 * low.count(0))
            whole_line_ends = text.count("\n") > max(1, head.count(b"\n") / 2)
            if (mostly_ascii or whole_line_ends) and text.count("\0") <= len(text) // 10:
                return codec
    return ""


def _refuse_binary(head: bytes, name: str) -> None:
    for signature, kind in NOT_TEXT.items():
        if head.startswith(signature):
            raise SeqlensError(f"{name} is {kind}.")
    if head[257:263] in (b"ustar\0", b"ustar "):
        raise SeqlensError(f"{name} is a tar archive. Unpack it, and give the path of a file in it.")
    start = head[:4096]
    # NULs before a line end or a separator are the padding of a fixed-width export.
    if len(CONTROL_BYTE.findall(re.sub(rb"(?<=[^\0])\0+(?=[\t\r\n,;])", b"", start))) > max(8, len(start) / 20):
        raise SeqlensError(f"{name} is not a text file. Give TSV, CSV, JSON Lines, xlsx or plain text.")
