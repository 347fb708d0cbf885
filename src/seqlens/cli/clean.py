"""The `seqlens clean` command, which writes a corrected copy of a data set."""

from typing import Annotated

from cyclopts import Parameter

from seqlens.cli.flags import OUT_OR_OUTPUT, DataPaths, ReadFlags
from seqlens.data.readers import ReadOptions


def clean(
    data: DataPaths,
    /,
    *,
    corrections: Annotated[list[str], Parameter(consume_multiple=True)],
    out: Annotated[str, OUT_OR_OUTPUT],
    min_score: float = 0.5,
    reading: ReadFlags = ReadOptions(),
) -> None:
    """Write a copy of the pairs, corrected after an audit or a review. The data is only read.

    Parameters
    ----------
    data
        One table, or two files that are parallel by line, as it was audited.
    corrections
        One or more files. An audit's suspects.tsv removes the suspects, or swaps their columns back. The decisions.tsv
        from its page overrules that. The file of predict --review adds the pairs that a person filled in.
    out
        The file to write: .tsv, .csv, .xlsx or .jsonl.
    min_score
        A row of suspects.tsv with a lower score is kept.
    """
    from seqlens.workflows.clean import clean as clean_pairs

    clean_pairs(data, corrections, out=out, min_score=min_score, reading=reading)
    print(f"Cleaned: {out}")
