"""The `seqlens audit` command, which finds the rows of a data set that are likely to be wrong."""

import time
from pathlib import Path

from seqlens.cli.flags import DataPaths, Device, ReadFlags
from seqlens.core.log import log
from seqlens.data.readers import ReadOptions


def audit(
    data: DataPaths,
    /,
    *,
    out: str,
    minutes: float | None = None,
    device: Device = "auto",
    reading: ReadFlags = ReadOptions(),
) -> None:
    """List the rows that are likely to be wrong, each with a reason and a suggestion. The data is only read.

    Parameters
    ----------
    data
        One table, or two files that are parallel by line.
    out
        The folder for suspects.tsv, and for audit.html, on which to go through them.
    minutes
        A budget for the whole command. By default it follows from the size of the data, up to ten.
    """
    started = time.monotonic()
    from seqlens.workflows.audit.main import audit_since
    from seqlens.workflows.audit.result import PAGE, TABLE

    print(audit_since(started, data, out, minutes, device, reading))
    print(f"Table: {Path(out, TABLE)}")
    print(f"Page: {Path(out, PAGE)}")
    log.info(f"For a copy of the data without these faults, give seqlens clean --corrections {Path(out, TABLE)}.")
