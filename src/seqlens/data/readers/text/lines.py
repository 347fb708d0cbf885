"""Cut a text file into lines, in bounded memory.

Only LF, CRLF and CR end a line. U+2028, U+0085 and form feeds are text.
"""

import os
import re
from collections.abc import Iterator
from itertools import chain

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.core.errors import SeqlensError
from seqlens.core.log import log
from seqlens.data.readers.text.encoding import Decoder, checked_encoding
from seqlens.data.readers.text.streams import ByteSource
from seqlens.data.readers.text.tally import Tally

TOO_LONG = f"over the limit of {MAX_LINE_CHARACTERS:,} characters a line"
_FIRST_LINE_END = re.compile(r"\r*+\n|\r++(?=.)", re.DOTALL)
_RETURNS_BEFORE_LINE_FEED = re.compile(r"(?<!\r)\r++\n")
_LONGEST_RETURN_RUN = 8  # of CRs that are held back in case an LF follows


class TextFile:
    """A file or a pipe as lines of text. Iterating over it gives each line, or None for one that is too long.

    `remarks` and `encoding` describe the latest pass.

    Args:
        source: The bytes.
        encoding: The encoding that the user named, if any.
        streaming: Read nothing ahead. Otherwise the start of the source is examined at once, so the source must be
            one that can be read again.
    """

    def __init__(self, source: ByteSource, encoding: str | None, *, streaming: bool = False) -> None:
        self.source = source
        self.name = source.name
        self._requested_encoding = None if encoding is None else checked_encoding(encoding)
        decoder, _ = self._start_pass()
        # A lone CR inside a file of LFs is no line end: other tools do not count it, and parallel files would shift.
        self._returns_end_lines: bool | None = None
        if not streaming:
            start = _RETURNS_BEFORE_LINE_FEED.sub("\n", next(decoder.pieces()))
            if "\n" in start:
                self._returns_end_lines = start.count("\r") > max(1, start.count("\n") / 2)

    @property
    def encoding(self) -> str:
        return self._decoder.encoding

    def __iter__(self) -> Iterator[str | None]:
        return chain.from_iterable(self.blocks())

    def blocks(self) -> Iterator[list[str | None]]:
        """Yield lists of lines, without their ends, as soon as they arrive. None stands for a line over the limit."""
        decoder, remarks = self._start_pass()
        number = 1
        unfinished = ""  # the start of a line whose end has not arrived
        too_long = False  # whether that line is over the limit, and is being dropped
        for piece in self._with_line_feeds(decoder.pieces()):
            if too_long:
                if "\n" not in piece:
                    continue
                yield [None]
                piece = piece.partition("\n")[2]
                too_long = False
                number += 1
            finished, line_end, unfinished = (unfinished + piece).rpartition("\n")
            if line_end:
                lines = _split_lines(decoder.repair(finished, number), number, remarks)
                number += len(lines)
                yield lines
            if len(unfinished) > MAX_LINE_CHARACTERS:
                unfinished = ""
                too_long = True
        if too_long:
            yield [None]
        elif unfinished:
            yield _split_lines(decoder.repair(unfinished, number), number, remarks)

    def pieces(self) -> Iterator[str]:
        """Yield the text with LF line ends, cut between any two characters, for JSON that is one long line."""
        decoder, _ = self._start_pass()
        number = 1
        unfinished = ""
        for piece in self._with_line_feeds(decoder.pieces()):
            finished, unfinished = _cut_between_characters(unfinished + piece)
            yield decoder.repair(finished, number)
            number += finished.count("\n")
        if unfinished:
            yield decoder.repair(unfinished, number)

    def warn_if_guessed(self) -> None:
        """Log the guess at the encoding, if there was one. This is for files that have no option to name it."""
        if self._decoder.guessed:
            log.warning("%s was read as %s. If that is wrong, save it as UTF-8.", self.name, self.encoding)

    def _start_pass(self) -> tuple[Decoder, Tally]:
        remarks = Tally()
        decoder = Decoder(self.source, self._requested_encoding, remarks)
        self.remarks = remarks
        self._decoder = decoder
        return decoder, remarks

    def _with_line_feeds(self, pieces: Iterator[str]) -> Iterator[str]:
        """Yield the pieces with every line end turned into LF."""
        returns_end_lines = self._returns_end_lines
        held = ""  # CRs at the end of a piece, whose LF may be in the next
        for piece in pieces:
            piece = held + piece
            held = ""
            if returns_end_lines is None:
                returns_end_lines = _first_line_ends_in_return(piece)
            if "\r" in piece:
                end = max(len(piece.rstrip("\r")), len(piece) - _LONGEST_RETURN_RUN)
                held = piece[end:]
                piece = piece[:end].replace("\r\n", "\n")
                if returns_end_lines:
                    piece = piece.replace("\r", "\n")
                elif "\r" in piece:
                    piece = _RETURNS_BEFORE_LINE_FEED.sub("\n", piece)
            yield piece
        if held and returns_end_lines is False:
            yield "\n"
        elif held:
            yield "\n" * len(held)


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a small file, such as a configuration, in any recognised encoding. Its line ends become LF."""
    file = TextFile(ByteSource(path), None, streaming=True)
    text = ""
    for piece in file.pieces():
        text += piece
        if len(text) > MAX_LINE_CHARACTERS:
            raise SeqlensError(f"{file.name} has over {MAX_LINE_CHARACTERS:,} characters. Is it the right file?")
    file.warn_if_guessed()
    return text.replace("\r", "\n")


def _first_line_ends_in_return(text: str) -> bool | None:
    """Return whether the first line ends in a lone CR, or None if the text does not show it yet."""
    if "\n" not in text and "\r" not in text:
        return None
    # A long run of CRs counts as a line end, whatever may follow it.
    line_end = _FIRST_LINE_END.search(text.replace("\r" * _LONGEST_RETURN_RUN, "\r."))
    if line_end is None:
        return None
    return not line_end[0].endswith("\n")


def _cut_between_characters(text: str) -> tuple[str, str]:
    """Split off the end of the text where it may be the first bytes of a character in an encoding such as GB18030."""
    for end in range(len(text), 0, -1):
        last = text[end - 1]
        if last.isascii() and not last.isdigit():  # A digit can be the second of four bytes.
            return text[:end], text[end:]
    return text, ""


def _split_lines(text: str, first_line: int, remarks: Tally) -> list[str | None]:
    """Split text at LFs, and clear the lines of CRs, NULs and byte order marks. A line over the limit becomes None."""
    lines = text.split("\n")
    if "\r" in text or "\0" in text or "\ufeff" in text:
        for number, line in enumerate(lines, first_line):
            if "\r" in line:
                remarks.add("a carriage return inside the line was read as a space.", number)
            if "\0" in line:
                remarks.add("NUL characters were dropped.", number)
        # Files joined with cat keep their byte order marks.
        lines = [line.replace("\r", " ").replace("\0", "").lstrip("\ufeff") for line in lines]
    if len(text) <= MAX_LINE_CHARACTERS:
        return list(lines)
    return [line if len(line) <= MAX_LINE_CHARACTERS else None for line in lines]
