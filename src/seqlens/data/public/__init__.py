"""Public data sets: where they are, whose they are, and a checked copy in the cache."""

import gzip
import hashlib
import logging
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

from seqlens.core.errors import SeqlensError
from seqlens.core.files import cache_folder, write_bytes
from seqlens.core.log import log

_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class PublicData:
    name: str
    about: str
    credit: str
    licence: str
    address: str
    files: Sequence[Sequence[str]] = ()
    expected: str = ""

    def fetch(self, mirror: str | None = None) -> list[Path]:
        """The files, unpacked, in the cache. A `mirror` takes the place of the address's scheme and host."""
        if not self.files:
            raise SeqlensError(
                f"{self.name} has no fixed files to check, so seqlens does not download it. Get it from "
                f"{self.address}. The benchmarks read a folder {self.name} with {self.expected}."
            )
        address = self.address if mirror is None else mirror.rstrip("/") + urlsplit(self.address).path
        folder = cache_folder("data") / self.name
        return [_fetch(address + path, checksum, folder / name) for name, path, checksum in self.files]


def catalogue() -> dict[str, PublicData]:
    entries = tomllib.loads(files(__name__).joinpath("catalogue.toml").read_text(encoding="utf-8"))
    return {name: PublicData(name, **entry) for name, entry in entries.items()}


def _fetch(address: str, checksum: str, file: Path) -> Path:
    stored = file.with_name(f"{file.name}.gz") if address.endswith(".gz") else file
    if not (stored.is_file() and hashlib.sha256(stored.read_bytes()).hexdigest() == checksum):
        _download(address, checksum, stored)
    if stored != file:
        write_bytes(file, gzip.decompress(stored.read_bytes()))
    return file


def _download(address: str, checksum: str, file: Path) -> None:
    """pooch gives the file its name only once it is whole and has the checksum."""
    import pooch

    log.info("Downloading %s", address)
    pooch.get_logger().setLevel(logging.ERROR)
    try:
        pooch.retrieve(
            address, checksum, file.name, file.parent, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        )
    except OSError as error:  # which all of requests' errors are
        status = getattr(getattr(error, "response", None), "status_code", None)
        reason = (
            f"status {status}"
            if status
            else error.strerror
            if isinstance(error.strerror, str)
            else type(error).__name__
        )
        raise SeqlensError(
            f"Could not download {address} ({reason}). Check the connection and run the command again, "
            "which keeps the files that are whole; or give --mirror."
        ) from None
    except ValueError:
        raise SeqlensError(
            f"What {address} gave does not have the expected checksum, so it was not kept. "
            "Run the command again. If that fails too, the file has changed at its source or on the way."
        ) from None
