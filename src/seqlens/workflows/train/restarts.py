"""Several runs from different seeds, of which the best on the training data is kept (Sukhbaatar et al. 2015)."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from seqlens.core.examples import Example
from seqlens.core.files import write_bytes
from seqlens.core.log import log
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.scores import LOWER_IS_BETTER
from seqlens.training.validation import Validator
from seqlens.workflows.config import Config, combine, resolve
from seqlens.workflows.folder.clear import remove_model, remove_restarts, run_files
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.neural import open_model
from seqlens.workflows.model import Model
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.options import Init, TrainOptions

_MAX_JUDGED = 20_000  # training examples on which the restarts are compared
_CLOSING_SHARE = 0.08  # of a budget in minutes, for the choice, the final scores and the report


def count_restarts(options: TrainOptions) -> int:
    """Return how many runs to make. Once the choice is made, resuming goes on with the one model that was chosen."""
    if not options.resumes_config:
        return options.training_config().restarts
    if not options.folder.has_unfinished_restarts():
        return 1
    config, _ = options.resumed_folder.read_config(Config)
    return config.training.restarts


def best_of_restarts(
    options: TrainOptions, data: TrainData, train_once: Callable[[TrainOptions, TrainData], Model]
) -> Model:
    """Train each restart with `train_once`, and move the best into the options' folder.

    Each is an ordinary run in a folder of its own, so on resuming a stopped one goes on and a finished one is kept.
    """
    if options.distributed.run_on_main(lambda: options.resumes_config):
        options = _with_saved_settings(options)
    training = options.training_config()
    sample = data.splits.sample
    judged = random.Random(0).sample(sample, min(len(sample), _MAX_JUDGED))
    folders = []
    errors = []
    for index in range(training.restarts):
        log.info("Restart %d of %d", index + 1, training.restarts)
        restart = _restart_options(options, index)
        model = train_once(restart, data)
        folders.append(restart.folder)
        errors.append(_training_error(restart, model, judged, index))
    best = errors.index(min(errors))
    log.info("Keeping restart %d.", best + 1)
    if not options.distributed.is_main:
        return model

    _copy_run(folders[best], options.folder, data, training.minutes)
    remove_restarts(options.folder, data.files)
    return open_model(options.folder, options.distributed.device)


def _with_saved_settings(options: TrainOptions) -> TrainOptions:
    """Fill in the settings that a stopped run was started with, from its first restart. That refuses any others."""
    first = options.folder.restart(1)
    config, provenance = options.distributed.run_on_main(lambda: first.read_config(Config))
    saved = config.model_dump()
    if not config.model.decoder.has_attention:
        del saved["model"]["attention"]  # setting it would draw a warning
    del saved["search"]["wordlist_weight"]  # each restart chooses its own
    if config.training.minutes:
        whole_minutes = config.training.minutes * config.training.restarts / (1 - _CLOSING_SHARE)
        saved["training"]["minutes"] = round(whole_minutes, 9)
    first_seed = {"training": {"seed": config.training.seed}}
    options = replace(options, overrides=combine(saved, options.overrides, first_seed))

    if options.preset == "auto":
        options = replace(options, preset=provenance.preset)
    if options.init is None and provenance.init is not None:
        options = replace(options, init=Init(provenance.init))
    return options


def _restart_options(options: TrainOptions, index: int) -> TrainOptions:
    """Give one restart its own seed, folder and share of the minutes."""
    training = options.training_config()
    overrides: dict[str, float] = {"seed": (training.seed + index) % 2**32}
    if training.minutes:
        overrides["minutes"] = training.minutes * (1 - _CLOSING_SHARE) / training.restarts
    started = options.started if index == 0 else time.monotonic()
    folder = options.folder.restart(index + 1)
    return replace(options.with_overrides({"training": overrides}), folder=folder, report=False, started=started)


def _training_error(restart: TrainOptions, model: Model, judged: Sequence[Example], index: int) -> tuple[float, float]:
    """Return the score, signed so that lower is better, and the loss, which breaks a tie."""
    assert isinstance(model.predictor, NeuralPredictor)
    metric = restart.distributed.run_on_main(lambda: restart.folder.read_spec().config.training.metric)
    score, loss = Validator(lambda: model.predictor, judged, metric, _MAX_JUDGED)()
    log.info("Restart %d has %s %.2f on the training data.", index + 1, metric, score)
    if metric in LOWER_IS_BETTER:
        return score, loss
    return -score, loss


def _copy_run(best: ModelFolder, folder: ModelFolder, data: TrainData, minutes: float | None) -> None:
    """Copy the best restart's files. config.json comes last: until it is there, the restarts are loaded."""
    remove_model(folder, data.files)
    for file in reversed(run_files(best)):
        destination = folder.path / file.relative_to(best.path)
        if file.exists() and destination.resolve() not in data.files:
            write_bytes(destination, file.read_bytes())
    config, provenance = best.read_config(Config)
    if minutes:
        # The whole run's minutes are recorded, or resuming with the same options would look like a larger budget.
        config = resolve(config.model_dump(), {"training": {"minutes": minutes}})
    folder.save_config(config, provenance)
