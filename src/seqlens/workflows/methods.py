"""The table of methods: the ways to make a model, as the configuration key `method` names them.

All methods share the readers, the folder and its lock, the final scores and the report.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import torch

from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.stored import BadKey, reading
from seqlens.workflows.fine_tuning_config import FINE_TUNED
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.model import Model

if TYPE_CHECKING:
    from seqlens.workflows.train.data import TrainData
    from seqlens.workflows.train.options import TrainOptions


class Baseline(NamedTuple):
    """The pretrained base model of a run, which training must beat.

    Attributes:
        metric: The score that decides.
        is_kept: Whether the run's folder holds it, since no validation has beaten it.
        load: Loads it.
        restore: Given the loaded one, puts it back into the folder and returns the folder's model.
    """

    metric: str
    is_kept: bool
    load: Callable[[], Model]
    restore: Callable[[Model], Model]


class Trained(NamedTuple):
    """The result of a run.

    Attributes:
        model: The model that its folder holds.
        validated: The part of it that never learned from the validation data, which is usually all of it.
        baseline: The base model that it must beat, if any.
    """

    model: Model
    validated: Model
    baseline: Baseline | None = None


@dataclass(frozen=True)
class Method:
    """One way to make a model. Its modules are imported on use, since they may need an extra such as Numba.

    Attributes:
        trainer: The module with the functions `check_options` and `train_model`.
        loader: The module with the function `open_model`.
        files: Lists what a run writes beside config.json and the report, in an order that is safe to delete in.
    """

    trainer: str
    loader: str
    files: Callable[[ModelFolder], list[Path]]

    def check(self, options: "TrainOptions") -> None:
        """Refuse whatever can be refused before the data is read."""
        import_module(self.trainer).check_options(options)

    def train(self, options: "TrainOptions", data: "TrainData") -> Trained:
        """Fill the folder that the options name, and return its model."""
        return import_module(self.trainer).train_model(options, data)

    def open(self, folder: ModelFolder, device: torch.device, languages: tuple[str | None, str | None]) -> Model:
        """Load the model from a folder that this method wrote. `load` refuses languages for a model that has none."""
        return import_module(self.loader).open_model(folder, device, languages)


METHODS = {
    "neural": Method(
        trainer="seqlens.workflows.train.neural",
        loader="seqlens.workflows.folder.neural",
        files=ModelFolder.neural_files,
    ),
    "phrase-based": Method(
        trainer="seqlens.workflows.train.phrases",
        loader="seqlens.workflows.folder.phrases",
        files=ModelFolder.phrase_files,
    ),
    FINE_TUNED: Method(
        trainer="seqlens.workflows.train.fine_tuning",
        loader="seqlens.workflows.folder.fine_tuned",
        files=ModelFolder.fine_tuned_files,
    ),
}


def method_of(folder: ModelFolder) -> Method:
    """Return the method that made a folder's model."""
    name = folder.method()
    with reading(folder.config_file):
        if name not in METHODS:
            raise BadKey.value("method", name, suggest(name, METHODS))
    return METHODS[name]


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise SeqlensError(f"There is no method {name}. {suggest(name, METHODS)}")
    return METHODS[name]
