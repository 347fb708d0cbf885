"""The catalogue of public data sets: where they are, whose they are, and how to get a checked copy into the cache."""

import gzip
import hashlib
import logging
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

from seqlens.core.errors import SeqlensError
from seqlens.core.files import cache_folder, write_bytes
from seqlens.core.log import log
from seqlens.core.option_names import by_interface, option

_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class PublicData:
    """One entry of catalogue.toml.

    Attributes:
        name: The name that the user gives, and that of its folder.
        about: What the data is.
        credit: Who made it.
        licence: The terms of its use.
        address: The URL that the paths of its files follow, or else the page where a person can get it.
        files: For each file: its name here, its path after the address, and its SHA-256. Without any, the data set
            cannot be downloaded.
        expected: For a data set that cannot be downloaded, the files that the benchmarks look for.
    """

    name: str
    about: str
    credit: str
    licence: str
    address: str
    files: Sequence[Sequence[str]] = ()
    expected: str = ""

    def fetch(self, mirror: str | None = None) -> list[Path]:
        """Download the files that the cache lacks, and return the paths of all of them there, unpacked.

        A `mirror` takes the place of the scheme and host in the address.
        """
        if not self.files:
            raise SeqlensError(
                f"{self.name} has no fixed files to check, so seqlens does not download it. Get it from "
                f"{self.address}. The benchmarks read a folder {self.name} with {self.expected}."
            )
        address = self.address
        if mirror is not None:
            address = mirror.rstrip("/") + urlsplit(self.address).path
        folder = cache_folder("data") / self.name
        return [_fetch_file(address + path, checksum, folder / name) for name, path, checksum in self.files]


def catalogue() -> dict[str, PublicData]:
    """Return every public data set that seqlens knows, by name."""
    entries = tomllib.loads(files(__name__).joinpath("catalogue.toml").read_text(encoding="utf-8"))
    return {name: PublicData(name, **entry) for name, entry in entries.items()}


def _fetch_file(address: str, checksum: str, file: Path) -> Path:
    """Make sure that `file` holds what is at the address. A gzip file is kept beside it, for checking it next time."""
    is_compressed = address.endswith(".gz")
    download = file.with_name(f"{file.name}.gz") if is_compressed else file
    is_cached = download.is_file() and hashlib.sha256(download.read_bytes()).hexdigest() == checksum
    if not is_cached:
        _download(address, checksum, download)
    if is_compressed:
        write_bytes(file, gzip.decompress(download.read_bytes()))
    return file


def _download(address: str, checksum: str, file: Path) -> None:
    """Download one file. pooch gives it its name only once it is whole and has the checksum."""
    import pooch

    log.info("Downloading %s", address)
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    try:
        with _only_errors(pooch.get_logger()):
            pooch.retrieve(address, checksum, file.name, file.parent, downloader=downloader)
    except OSError as error:  # which all of requests' errors are
        retry = by_interface("run the command again", "try again")
        raise SeqlensError(
            f"Could not download {address} ({_failure_reason(error)}). Check the connection and {retry}, "
            f"which keeps the files that are whole; or give {option('mirror')}."
        ) from None
    except ValueError:
        retry = by_interface("Run the command again", "Try again")
        raise SeqlensError(
            f"What {address} gave does not have the expected checksum, so it was not kept. "
            f"{retry}. If that fails too, the file has changed at its source or on the way."
        ) from None


def _failure_reason(error: OSError) -> str:
    response = getattr(error, "response", None)
    status = getattr(response, "status_code", None)
    if status:
        return f"status {status}"
    if isinstance(error.strerror, str):
        return error.strerror
    return type(error).__name__


@contextmanager
def _only_errors(logger: logging.Logger) -> Iterator[None]:
    """Hide a logger's lesser messages within this block, without touching the level that the host may have set."""

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    logger.addFilter(is_error)
    try:
        yield
    finally:
        logger.removeFilter(is_error)
