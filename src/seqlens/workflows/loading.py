"""`seqlens.load`."""

from pathlib import Path

from seqlens.core.hardware import choose_device
from seqlens.workflows.folder import ModelFolder
from seqlens.workflows.model import Model
from seqlens.workflows.stored import open_folders


def load(path: str | Path, *others: str | Path, device: str = "auto", prefix: str = "") -> Model:
    """Open a model folder. Several folders make an ensemble, which averages their probabilities."""
    model = open_folders([ModelFolder(each) for each in (path, *others)], choose_device(device))
    model.prefix = prefix
    return model
