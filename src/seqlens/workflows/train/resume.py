"""What every method refuses when a run is resumed."""

from typing import TypeVar

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import by_interface, option
from seqlens.core.registry import Settings
from seqlens.training.config import BUDGET_KEYS
from seqlens.workflows.config import Config, Table, changed_keys, resolve_as
from seqlens.workflows.fine_tuning_config import FineTuningConfig
from seqlens.workflows.folder.layout import ModelFolder

# The keys of the training loop that may change.
_CHANGEABLE_KEYS = (*BUDGET_KEYS, "max_epochs", "patience", "checkpoint_seconds")
CHANGEABLE_ON_RESUME = tuple(f"training.{key}" for key in _CHANGEABLE_KEYS)

_Config = TypeVar("_Config", Config, FineTuningConfig)


def resumed_config(saved: _Config, *given: Table) -> _Config:
    """Lay the given settings over those of a saved run. A new budget lifts the limit on its passes over the data."""
    config = resolve_as(type(saved), saved.model_dump(), *given)
    if config.training.budget == saved.training.budget:
        return config
    return resolve_as(type(saved), saved.model_dump(), {"training": {"max_epochs": None}}, *given)


def check_same_settings(folder: ModelFolder, saved: Settings, config: Settings, changeable: tuple[str, ...]) -> None:
    """Refuse a configuration that differs from the saved one, except in the keys that begin as one in `changeable`."""
    for key in changed_keys(saved, config):
        if not key.startswith(changeable):
            raise cannot_resume(f"{folder.path} was started with another {key}.")


def cannot_resume(reason: str) -> SeqlensError:
    """Make the error for a run that is resumed with other data or settings than it was started with."""
    same = by_interface("command", "arguments")
    return SeqlensError(f"{reason} Resume with the same {same}, or start anew with {option('overwrite', True)}.")


def missing_checkpoint(folder: ModelFolder) -> SeqlensError:
    """Make the error for a model that has lost its checkpoint, or that `Model.save` wrote without one."""
    return SeqlensError(
        f"{folder.checkpoint_file} is missing, so the run cannot go on. "
        f"To train the model further, use {option('init', folder.path)} with another {option('out')}."
    )
