"""What the package's metadata says of how seqlens was installed."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import Distribution


def installed_version() -> str:
    """Return the version of seqlens, or "unknown" if its source is run without being installed."""
    distribution = _distribution("seqlens") or _distribution("seqlens-runtime")
    if distribution is None:
        return "unknown"
    return distribution.version


def how_to_install(extra: str) -> str:
    """Return a sentence with the command that adds an extra, from the same place that seqlens came from."""
    from_folder = f'In the seqlens folder, run: pip install ".[{extra}]"'
    distribution = _distribution("seqlens")
    if distribution is None:
        return from_folder

    record = distribution.read_text("direct_url.json")  # PEP 610. An install from an index has none.
    if record is None:
        return f'Run: pip install "seqlens[{extra}]"'
    origin = json.loads(record)
    if "dir_info" in origin:
        return from_folder

    url = origin["url"]
    if "vcs_info" in origin:
        url = url.replace("file:///", "file://localhost/")  # pip 23 refuses a repository's URL that has no host
        url = f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
    return f'Run: pip install "seqlens[{extra}] @ {url}"'


def _distribution(name: str) -> "Distribution | None":
    from importlib import metadata  # it is slow to import, and `seqlens --help` loads this module

    with suppress(metadata.PackageNotFoundError):
        return metadata.distribution(name)
    return None
