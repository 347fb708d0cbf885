"""`seqlens.download`."""

from pathlib import Path

from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.files import write_bytes
from seqlens.core.log import log
from seqlens.data.public import catalogue


def download(name: str, *, out: str | Path | None = None, mirror: str | None = None) -> Path:
    """Fetch a public data set into the cache, unless it is there, and return its folder, or that of a copy in `out`."""
    if name not in catalogue():
        raise SeqlensError(f"There is no data set {name}. {suggest(name, catalogue())}")
    data = catalogue()[name]
    log.info("%s: %s.\nMade by: %s\nLicence: %s", name, data.about, data.credit, data.licence)
    cached = data.fetch(mirror)
    if out is None:
        return cached[0].parent
    folder = Path(out).expanduser()
    for file in cached:
        if (copy := folder / file.name).exists() and not (copy.is_file() and copy.read_bytes() == file.read_bytes()):
            raise SeqlensError(f"{copy} exists and is not the data set's file. Move it, or choose another --out.")
    for file in cached:
        write_bytes(folder / file.name, file.read_bytes())
    return folder
