"""The `seqlens score` command, which prints the log-probability of given pairs."""

from seqlens.cli.flags import DataPaths, EnsembleFlags, ReadFlags
from seqlens.data.readers import ReadOptions


def score(
    model: str, data: DataPaths, /, *, loading: EnsembleFlags = EnsembleFlags(), reading: ReadFlags = ReadOptions()
) -> None:
    """Print the log-probability of each given pair. A row that cannot be scored gives an empty line.

    Parameters
    ----------
    model
        A model folder, or a Hugging Face name or folder.
    data
        One table, or two files that are parallel by line.
    """
    loaded = loading.load(model)
    for log_prob in loaded.scores(data, reading):
        if log_prob is None:
            print()
        else:
            print(f"{log_prob:.6f}")
