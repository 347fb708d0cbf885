"""seqlens explain"""

from typing import Annotated

from cyclopts import Parameter

from seqlens.cli.flags import Device, Prefix
from seqlens.cli.reading_flags import DataPaths, Reading
from seqlens.data.reading import ReadOptions


def explain(
    model: str,
    data: DataPaths,
    /,
    *,
    out: str,
    limit: int = 1000,
    text: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    prefix: Prefix = "",
    device: Device = "auto",
    reading: Reading = ReadOptions(),
) -> None:
    """Write a report on how a model attends: report.html, summary.json and figures/.

    Parameters
    ----------
    model
        A model folder.
    data
        One table, two files that are parallel by line, or sources alone.
    out
        The folder to write.
    limit
        Inputs to analyse, at most.
    text
        An input of your own, to show first among the examples. May be repeated.
    """
    from seqlens.workflows.explaining import explain
    from seqlens.workflows.loading import load

    loaded = load(model, device=device, prefix=prefix)
    print(f"Report: {explain(loaded, data, limit=limit, texts=text or (), reading=reading).save(out)}")
