"""`seqlens.train`: from pairs to a model folder, a score and a report."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.log import log, only_errors
from seqlens.core.option_names import command, option
from seqlens.data.readers import Data, ReadOptions, clean_text
from seqlens.data.tasks import GeneratedTask
from seqlens.metrics.presplit import warn_if_presplit
from seqlens.training.callbacks import require_tensorboard
from seqlens.training.distributed import init_distributed
from seqlens.training.process import tuned_for_training
from seqlens.workflows.config import Table, combine, file_layer, settings_layer
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.lock import lock_folder
from seqlens.workflows.folder.restarts import folder_with_model
from seqlens.workflows.methods import find_method
from seqlens.workflows.model import Model
from seqlens.workflows.train.closing import score_and_report
from seqlens.workflows.train.data import TrainData, read_train_data, with_related
from seqlens.workflows.train.options import TrainOptions
from seqlens.workflows.train.related import list_related


@entry_point
def train(
    data: Data | GeneratedTask,
    *,
    out: str | Path,
    valid: Data | None = None,
    preset: str = "auto",
    config: str | Path | None = None,
    settings: Mapping[str, Any] | Iterable[str] = (),
    minutes: float | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    init: str | Path | None = None,
    report: bool = True,
    tensorboard: bool = False,
    device: str = "auto",
    prefix: str = "",
    reading: ReadOptions | None = None,
    started: float | None = None,
    ensemble: int | None = None,
    also: Data | Sequence[Data] | None = None,
    wordlist: str | Path | Iterable[str] | None = None,
    snapshots: int | None = None,
) -> Model:
    """Train a model, save it in a folder, score it and write its report.

    Without `minutes`, `steps` or `epochs`, a network trains until its validation score stops improving.

    Args:
        data: A path, a list of two paths, a list of (source, target) pairs, or a `seqlens.task` that generates pairs.
        out: The folder for the model.
        valid: The validation data. By default a part of `data` is held out.
        preset: The kind of model. `auto` chooses one from the data and the budget.
        config: A TOML file of configuration keys, which override the preset.
        settings: Dotted configuration keys with their values, which override the file.
        minutes: A budget in minutes, for the whole call.
        steps: A budget in training steps.
        epochs: A budget in passes over the data.
        seed: The seed of the initial weights, the order of the data and dropout.
        resume: Whether to go on with the run in `out`.
        overwrite: Whether to replace a model in `out`.
        init: The folder of a model to start from.
        report: Whether to write the report.
        tensorboard: Whether to write TensorBoard's logs into the folder.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        prefix: Text to put before each source. The folder does not remember it.
        reading: How to read the files, where that is not recognised.
        started: The `time.monotonic()` from which `minutes` count. By default they count from the call.
        ensemble: How many networks to train and save as one model. They share `minutes`.
        also: Related pairs to learn from too, such as those of a sister language: one set, or a list of sets.
        wordlist: Known good outputs, or plain text in the target language: a file, or its lines.
        snapshots: Keep the weights at this many moments in `snapshots/`. The report charts the heads at each.

    Returns:
        The model, with its validation scores in `.validation`.
    """
    if started is None:
        started = time.monotonic()
    if resume and overwrite:
        raise SeqlensError(
            f"{option('resume')} goes on with a run and {option('overwrite')} replaces it. Give only one."
        )
    if tensorboard:
        require_tensorboard()
    overrides = _overrides(
        config, settings, minutes=minutes, steps=steps, epochs=epochs, seed=seed, ensemble=ensemble, snapshots=snapshots
    )
    related = list_related(also, data)
    # A configuration file that was printed from a preset names it. Any argument but `auto` overrides that.
    preset_in_file = str(overrides.pop("preset", "auto"))
    if preset == "auto":
        preset = preset_in_file
    folder = ModelFolder(out)
    init_folder = _init_folder(init, folder)

    with ExitStack() as stack:
        distributed = stack.enter_context(init_distributed(device))
        options = TrainOptions(
            folder=folder,
            preset=preset,
            overrides=overrides,
            init=init_folder,
            wordlist=_wordlist(wordlist),
            resume=resume,
            report=report,
            tensorboard=tensorboard,
            started=started,
            distributed=distributed,
        )
        method = find_method(options.method)
        method.check(options)

        stack.enter_context(tuned_for_training(distributed.device))
        if distributed.is_main:
            stack.enter_context(lock_folder(folder, resume, overwrite))
        else:
            stack.enter_context(only_errors())
        train_data = _read(options, data, valid, related, reading or ReadOptions(), prefix)
        warn_if_presplit(train_data.splits.sample)
        trained = method.train(options, train_data)
        trained.model.prefix = prefix
        trained.validated.prefix = prefix
        if distributed.is_main:
            _warn_of_stale_export(folder)
            trained.model.validation = score_and_report(trained, options, train_data)
        return trained.model


def _read(
    options: TrainOptions,
    data: Data | GeneratedTask,
    valid: Data | None,
    related: list[Data],
    reading: ReadOptions,
    prefix: str,
) -> TrainData:
    train_data = read_train_data(data, valid, reading, prefix, options.task)
    if isinstance(options.wordlist, Path):
        train_data = replace(train_data, files=[*train_data.files, options.wordlist.resolve()])
    tagged = options.method == "neural" and options.task.reads_plain_pairs
    return with_related(train_data, related, reading, tagged)


def _wordlist(wordlist: str | Path | Iterable[str] | None) -> Path | list[str] | None:
    if wordlist is None:
        return None
    if isinstance(wordlist, str | os.PathLike):
        return Path(wordlist).expanduser()
    lines = list(wordlist)
    for line in lines:
        if not isinstance(line, str):
            raise SeqlensError(f"{option('wordlist')} takes a file or strings, and {line!r} is neither.")
    return list(map(clean_text, lines))


def _overrides(config: str | Path | None, settings: Mapping[str, Any] | Iterable[str], **training: Any) -> Table:
    """Combine the configuration file, the settings and the arguments that stand for keys of the `training` table."""
    from_file = file_layer(config) if config else {}
    from_arguments = {key: value for key, value in training.items() if value is not None}
    return combine(from_file, settings_layer(settings), {"training": from_arguments})


def _init_folder(init: str | Path | None, out: ModelFolder) -> ModelFolder | None:
    if init is None:
        return None
    folder = folder_with_model(ModelFolder(init))
    if not folder.is_ours():
        raise SeqlensError(
            f"{option('init')} takes a folder that {command('train')} wrote, and {init} is none. "
            "seqlens cannot fine-tune a Hugging Face model."
        )
    if folder.path.resolve() in [run.path.resolve() for run in (out, *out.restarts(), *out.later_members())]:
        raise SeqlensError(
            f"{option('init')} and {option('out')} are the same folder. "
            f"Choose another {option('out')}, so that the model is kept."
        )
    return folder


def _warn_of_stale_export(folder: ModelFolder) -> None:
    for export in folder.export_folders.values():
        times = [file.stat().st_mtime for file in export.glob("*")]
        if times and max(times) < folder.weights_file.stat().st_mtime:
            log.warning("%s holds an earlier model. Run %s again.", export, command("export"))
