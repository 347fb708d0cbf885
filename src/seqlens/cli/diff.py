"""The `seqlens diff` command, which says what training changed in each attention head."""

from dataclasses import replace

from seqlens.cli.flags import DataPaths, LoadFlags, ReadFlags
from seqlens.core.files import output_folder
from seqlens.data.readers import ReadOptions


def diff(
    before: str,
    after: str,
    data: DataPaths,
    /,
    *,
    out: str,
    limit: int = 500,
    loading: LoadFlags = LoadFlags(),
    reading: ReadFlags = ReadOptions(),
) -> None:
    """Say what training changed, head by head: diff.html, diff.json and figures/.

    Parameters
    ----------
    before
        A model folder, one of its snapshots, or a Hugging Face name or folder.
    after
        The same network after more training.
    data
        One table, two files that are parallel by line, or texts alone.
    out
        The folder to write.
    limit
        The most inputs to measure on.
    """
    folder = output_folder(out)  # a bad folder is refused before the models are loaded
    from seqlens.workflows.research.diff import diff as diff_models

    later = loading.load(after)
    like_later = replace(loading, **{name: value for name, value in later.prompting().items() if value})
    difference = diff_models(like_later.load(before), later, data, out=out, limit=limit, reading=reading)
    print(difference)
    print(f"Page: {folder / 'diff.html'}")
