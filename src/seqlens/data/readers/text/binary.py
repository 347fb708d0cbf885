"""Recognise files that are not text, and refuse those that are not read with a message that says what they are."""

import re

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import reading_option

ARROW_FILE_SIGNATURE = b"ARROW1\0\0"
_ARROW_STREAM_SIGNATURE = b"\xff\xff\xff\xff"
_PARQUET_SIGNATURE = b"PAR1\x15"
_ZIP_SIGNATURE = b"PK\x03\x04"
_FORMATS = {
    _ZIP_SIGNATURE: "xlsx",
    _PARQUET_SIGNATURE: "parquet",
    ARROW_FILE_SIGNATURE: "arrow",
    _ARROW_STREAM_SIGNATURE: "arrow",
}
_SIGNATURES = {
    _ZIP_SIGNATURE: "a workbook or a zip archive, where lines of text are needed. Save or unpack it as a text file",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as .xlsx or CSV, without a password",
    _PARQUET_SIGNATURE: "a Parquet file, where lines of text are needed. Export its column as a text file",
    ARROW_FILE_SIGNATURE: "an Arrow file, where lines of text are needed. Export its column as a text file",
    _ARROW_STREAM_SIGNATURE: "an Arrow stream, where lines of text are needed. Export its column as a text file",
    b"FEA1\0": "in the first version of Feather. Save it again as Feather 2 or Parquet",
    b"\xde\x12\x04\x95": "a compiled gettext catalogue. Give its PO file, which `msgunfmt` can restore",
    b"version https://git-lfs": "a Git LFS pointer, and not the data. Fetch that with `git lfs pull`",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it, or compress it with gzip, bzip2 or xz",
    b"7z\xbc\xaf": "a 7-Zip archive. Unpack it",
    b"\x1f\x8b": "compressed twice. Unpack it once",
    b"%PDF-1.": "a PDF document. Save its text as TSV or CSV",
    b"{\\rtf1": "rich text. Save it as plain text",
}
_TAR_SIGNATURES = (b"ustar\0", b"ustar ")
_TAR_SIGNATURE_OFFSET = 257

_BYTES_EXAMINED = 4096
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a]")
# NULs before a line end or a separator are the padding of a fixed-width export.
_NUL_PADDING = re.compile(rb"(?<=[^\0])\0+(?=[\t\r\n,;])")


def binary_format(head: bytes) -> str | None:
    """Return the format that the first bytes of a file show, if it is one that is read though it is not text."""
    return next((format for signature, format in _FORMATS.items() if head.startswith(signature)), None)


def refuse_binary(head: bytes, name: str) -> None:
    """Raise an error if the first bytes of a file have a known signature, or more control bytes than text has."""
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            raise SeqlensError(f"{name} is {kind}.")
    if head.startswith(_TAR_SIGNATURES, _TAR_SIGNATURE_OFFSET):
        raise SeqlensError(f"{name} is a tar archive. Unpack it, and give the path of a file in it.")

    start = head[:_BYTES_EXAMINED]
    control_bytes = _CONTROL_BYTE.findall(_NUL_PADDING.sub(b"", start))
    allowed = max(8, len(start) / 20)
    if len(control_bytes) > allowed:
        raise SeqlensError(
            f"{name} is not a text file. Give TSV, CSV, JSON Lines, xlsx, Parquet or plain text. "
            f"If it is UTF-16, pass {reading_option('encoding', 'utf-16')}."
        )
