"""Text to lines, in bounded memory. Only LF, CRLF and CR end a line: U+2028, U+0085 and form feeds are text."""

import os
import re
from collections.abc import Iterator
from itertools import chain

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.core.errors import SeqlensError
from seqlens.data.readers.encoding import Decoder, checked_encoding, refuse_other_encodings
from seqlens.data.readers.streams import ByteSource
from seqlens.data.readers.tally import Tally

TOO_LONG = f"over the limit of {MAX_LINE_CHARACTERS:,} characters a line"
FIRST_LINE_END = re.compile(r"\r*+\n|\r++(?=.)", re.DOTALL)
RETURNS_BEFORE_LINE_FEED = re.compile(r"(?<!\r)\r++\n")
LONGEST_RETURN_RUN = 8


class TextFile:
    """A source as lines. `remarks` and `encoding` describe the latest pass.

    Unless `streaming`, the start of the source is examined first, so it must be one that can be read again.
    """

    def __init__(self, source: ByteSource, encoding: str | None, *, streaming: bool = False) -> None:
        self.source = source
        self.name = source.name
        self.remarks = Tally()
        self._encoding = None if encoding is None else checked_encoding(encoding)
        self._decoder = Decoder(source, encoding, self.remarks)
        # A lone CR inside a file of LFs is no line end: other tools do not count it, and parallel files would shift.
        self._returns_end_lines: bool | None = None
        if not streaming:
            if encoding is None:
                refuse_other_encodings(source.head(), self.name)
            start = RETURNS_BEFORE_LINE_FEED.sub("\n", next(self._decoder.pieces()))
            if "\n" in start:
                self._returns_end_lines = start.count("\r") > max(1, start.count("\n") / 2)

    @property
    def encoding(self) -> str:
        return self._decoder.encoding

    def __iter__(self) -> Iterator[str | None]:
        return chain.from_iterable(self.blocks())

    def blocks(self) -> Iterator[list[str | None]]:
        """The lines that have arrived so far, without their ends. None stands for a line over the limit."""
        decoder, remarks = self._start_pass()
        unfinished, too_long, number = "", False, 1
        for piece in self._with_line_feeds(decoder.pieces()):
            if too_long:
                if "\n" not in piece:
                    continue
                yield [None]
                piece, too_long, number = piece.partition("\n")[2], False, number + 1
            finished, line_end, unfinished = (unfinished + piece).rpartition("\n")
            if line_end:
                lines = _split(decoder.repair(finished, number), number, remarks)
                number += len(lines)
                yield lines
            if len(unfinished) > MAX_LINE_CHARACTERS:
                unfinished, too_long = "", True
        if too_long:
            yield [None]
        elif unfinished:
            yield _split(decoder.repair(unfinished, number), number, remarks)

    def pieces(self) -> Iterator[str]:
        """The text with LF line ends, cut anywhere: for JSON, which may be one long line."""
        decoder, _ = self._start_pass()
        number = 1
        for piece in self._with_line_feeds(decoder.pieces()):
            yield decoder.repair(piece, number)
            number += piece.count("\n")

    def _start_pass(self) -> tuple[Decoder, Tally]:
        self.remarks = Tally()
        self._decoder = Decoder(self.source, self._encoding, self.remarks)
        return self._decoder, self.remarks

    def _with_line_feeds(self, pieces: Iterator[str]) -> Iterator[str]:
        returns_end_lines = self._returns_end_lines
        held = ""  # CRs at the end of a piece, whose LF may be in the next
        for piece in pieces:
            piece, held = held + piece, ""
            if returns_end_lines is None and ("\n" in piece or "\r" in piece):
                first_end = FIRST_LINE_END.search(piece.replace("\r" * LONGEST_RETURN_RUN, "\r."))
                returns_end_lines = None if first_end is None else not first_end[0].endswith("\n")
            if "\r" in piece:
                kept = max(len(piece.rstrip("\r")), len(piece) - LONGEST_RETURN_RUN)
                piece, held = piece[:kept].replace("\r\n", "\n"), piece[kept:]
                if returns_end_lines:
                    piece = piece.replace("\r", "\n")
                elif "\r" in piece:
                    piece = RETURNS_BEFORE_LINE_FEED.sub("\n", piece)
            yield piece
        if held:
            yield "\n" if returns_end_lines is False else "\n" * len(held)


def _split(text: str, first_line: int, remarks: Tally) -> list[str | None]:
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


def read_text(path: str | os.PathLike[str]) -> str:
    """A small file, such as a configuration, in any recognised encoding. Its line ends become LF."""
    file = TextFile(ByteSource(path), None, streaming=True)
    text = ""
    for piece in file.pieces():
        text += piece
        if len(text) > MAX_LINE_CHARACTERS:
            raise SeqlensError(f"{file.name} has over {MAX_LINE_CHARACTERS:,} characters. Is it the right file?")
    return text.replace("\r", "\n")
