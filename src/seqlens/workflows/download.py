"""`seqlens.download`: fetching a public data set."""

from pathlib import Path

from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.files import write_bytes
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.data.public import catalogue


def download(name: str, *, out: str | Path | None = None, mirror: str | None = None) -> Path:
    """Fetch a public data set into the user's cache, unless it is there already.

    Args:
        name: The data set's name in the catalogue, which `seqlens data` lists.
        out: A folder to copy the files into.
        mirror: Another address to fetch the files from.

    Returns:
        The folder with the files: `out` if that is given, or else the one in the cache.
    """
    data_sets = catalogue()
    if name not in data_sets:
        raise SeqlensError(f"There is no data set {name}. {suggest(name, data_sets)}")
    data = data_sets[name]
    log.info("%s: %s.\nMade by: %s\nLicence: %s", name, data.about, data.credit, data.licence)
    files = data.fetch(mirror)
    if out is None:
        return files[0].parent

    folder = Path(out).expanduser()
    for file in files:
        copy = folder / file.name
        is_same = copy.is_file() and copy.read_bytes() == file.read_bytes()
        if copy.exists() and not is_same:
            raise SeqlensError(
                f"{copy} exists and is not the data set's file. Move it, or choose another {option('out')}."
            )
    for file in files:
        write_bytes(folder / file.name, file.read_bytes())
    return folder
