"""What every method refuses when a run is resumed."""

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import by_interface, option
from seqlens.core.registry import Settings
from seqlens.training.config import BUDGET_KEYS
from seqlens.workflows.config import changed_keys
from seqlens.workflows.folder.layout import ModelFolder

# The keys of the training loop that may change.
CHANGEABLE_ON_RESUME = tuple(f"training.{key}" for key in (*BUDGET_KEYS, "patience", "checkpoint_seconds"))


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
