"""`seqlens.train`: from pairs to a model folder, a score and a report."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError, missing_extra
from seqlens.core.log import log, only_errors
from seqlens.core.option_names import command, option
from seqlens.data.readers import Data, ReadOptions, clean_text
from seqlens.data.tasks import GeneratedTask
from seqlens.metrics.presplit import warn_if_presplit
from seqlens.training.callbacks import require_tensorboard
from seqlens.training.config import TrainingConfig
from seqlens.training.distributed import init_distributed
from seqlens.training.process import tuned_for_training
from seqlens.workflows.config import Table, check_arguments, combine, file_layer, settings_layer
from seqlens.workflows.fine_tuning_config import FINE_TUNED, TunedModelConfig
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.lock import lock_folder
from seqlens.workflows.folder.restarts import folder_with_model
from seqlens.workflows.load import is_pretrained
from seqlens.workflows.methods import find_method
from seqlens.workflows.model import Model
from seqlens.workflows.train.closing import score_and_report
from seqlens.workflows.train.data import TrainData, read_train_data, with_related
from seqlens.workflows.train.options import Init, TrainOptions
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
    prefix: str | None = None,
    reading: ReadOptions | None = None,
    started: float | None = None,
    ensemble: int | None = None,
    also: Data | Sequence[Data] | None = None,
    wordlist: str | Path | Iterable[str] | None = None,
    snapshots: int | None = None,
    lora: int | None = None,
    source_language: str | None = None,
    target_language: str | None = None,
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
        init: A model to fine-tune: a folder that `train` wrote, or the name or folder of a Hugging Face model.
        report: Whether to write the report.
        tensorboard: Whether to write TensorBoard's logs into the folder.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        prefix: Text to put before each source. A fine-tuned Hugging Face model remembers it, and no other does.
        reading: How to read the files, where that is not recognised.
        started: The `time.monotonic()` from which `minutes` count. By default they count from the call.
        ensemble: How many networks to train and save as one model. They share `minutes`.
        also: Related pairs to learn from too, such as those of a sister language: one set, or a list of sets.
        wordlist: Known good outputs, or plain text in the target language: a file, or its lines.
        snapshots: Keep the weights at this many moments in `snapshots/`. The report charts the heads at each.
        lora: For a Hugging Face model, the rank of LoRA, or 0 to train it in full. By default `auto` chooses.
        source_language: For a Hugging Face model of many languages, that of the sources, in the model's own code.
        target_language: The language of the targets, likewise.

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
    init_model = None if init is None else _find_init(init, folder)

    with ExitStack() as stack:
        distributed = stack.enter_context(init_distributed(device))
        options = TrainOptions(
            folder=folder,
            preset=preset,
            overrides=overrides,
            init=init_model,
            wordlist=_wordlist(wordlist),
            resume=resume,
            report=report,
            tensorboard=tensorboard,
            started=started,
            distributed=distributed,
        )
        options = _with_pretrained_arguments(options, lora, source_language, target_language)
        if options.method == FINE_TUNED and find_spec("transformers") is None:
            raise missing_extra(
                f"{init or out} is no network of seqlens. Fine-tuning a Hugging Face model", "pretrained"
            )
        method = find_method(options.method)
        method.check(options)
        if prefix is None:
            prefix = options.remembered_prefix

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
        if not distributed.is_main:
            return trained.model
        _warn_of_stale_export(folder)
        return score_and_report(trained, options, train_data)


def _read(
    options: TrainOptions,
    data: Data | GeneratedTask,
    valid: Data | None,
    related: list[Data],
    reading: ReadOptions,
    prefix: str,
) -> TrainData:
    train_data = read_train_data(
        data, valid, reading, prefix, options.task, splits_by_prefix=options.method != FINE_TUNED
    )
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
    check_arguments(TrainingConfig, from_arguments)
    return combine(from_file, settings_layer(settings), {"training": from_arguments})


def _with_pretrained_arguments(
    options: TrainOptions, lora: int | None, source_language: str | None, target_language: str | None
) -> TrainOptions:
    """Add the arguments that only a Hugging Face model takes to the overrides, or refuse them."""
    keys = {"model.lora": lora, "text.source_language": source_language, "text.target_language": target_language}
    given = {key: value for key, value in keys.items() if value is not None}
    for key in given:
        if options.method != FINE_TUNED:
            raise SeqlensError(
                f"{option(key.partition('.')[2])} is for fine-tuning a Hugging Face model. Name one, as with "
                f"{option('init', 'google-t5/t5-small')}, or leave it out."
            )
    check_arguments(TunedModelConfig, {"lora": lora})
    return options.with_overrides(settings_layer(given))


def _find_init(init: str | Path, out: ModelFolder) -> Init:
    """Return the model that the argument `init` names, or refuse it."""
    if not isinstance(init, str | os.PathLike):
        raise SeqlensError(f"{option('init')} takes a folder or a name. Write a model there with `save_pretrained`.")
    folder = folder_with_model(ModelFolder(init))
    if folder.path.resolve() in [run.path.resolve() for run in (out, *out.restarts(), *out.later_members())]:
        raise SeqlensError(
            f"{option('init')} and {option('out')} are the same folder. "
            f"Choose another {option('out')}, so that the model is kept."
        )
    if is_pretrained(init):
        return Init(str(folder.path.resolve() if folder.path.exists() else init), is_pretrained=True)
    if not folder.is_ours():
        raise SeqlensError(
            f"{option('init')} takes a folder that {command('train')} wrote, or the name or folder of a Hugging Face "
            f"model, and {init} is none."
        )
    return Init(str(folder.path.resolve()))


def _warn_of_stale_export(folder: ModelFolder) -> None:
    for export in folder.export_folders.values():
        times = [file.stat().st_mtime for file in export.glob("*")]
        if times and max(times) < folder.weights_file.stat().st_mtime:
            log.warning("%s holds an earlier model. Run %s again.", export, command("export"))
