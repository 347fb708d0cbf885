"""seqlens score"""

from seqlens.cli.flags import DataPaths, Joining, Reading
from seqlens.data.readers import ReadOptions


def score(model: str, data: DataPaths, /, *, loading: Joining = Joining(), reading: Reading = ReadOptions()) -> None:
    """Print the log-probability of each given pair. A row that cannot be scored gives an empty line.

    Parameters
    ----------
    model
        A model folder, or a Hugging Face name or folder.
    data
        One table, or two files that are parallel by line.
    """
    for log_prob in loading.load(model).scores(data, reading):
        print("" if log_prob is None else f"{log_prob:.6f}")
