"""Several runs from different seeds, of which the best on the training data is kept (Sukhbaatar et al. 2015)."""

import random
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from seqlens.core.examples import Example
from seqlens.core.files import write_bytes
from seqlens.core.log import log
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.scores import LOWER_IS_BETTER
from seqlens.training.validation import Validator
from seqlens.workflows.config import Config, resolve
from seqlens.workflows.folder.clear import clear_folder, run_files
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.neural import open_model
from seqlens.workflows.model import Model
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.options import TrainOptions

_MAX_JUDGED = 20_000  # training examples on which the restarts are compared
_CLOSING_SHARE = 0.08  # of a budget in minutes, for the choice, the final scores and the report


def count_restarts(options: TrainOptions) -> int:
    """Return how many runs to make. Once the choice is made, resuming goes on with the one model that was chosen."""
    if options.resumes_config and not options.folder.restarts_folder.exists():
        return 1
    return options.training_config().restarts


def best_of_restarts(
    options: TrainOptions, data: TrainData, train_once: Callable[[TrainOptions, TrainData], Model]
) -> Model:
    """Train each restart with `train_once`, and move the best into the options' folder.

    Each is an ordinary run in a folder of its own, so on resuming a stopped one goes on and a finished one is kept.
    """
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
    for folder in folders:
        shutil.rmtree(folder.path)
    if not any(options.folder.restarts_folder.iterdir()):
        options.folder.restarts_folder.rmdir()
    return open_model(options.folder, options.distributed.device)


def _restart_options(options: TrainOptions, index: int) -> TrainOptions:
    """Give one restart its own seed, folder and share of the minutes."""
    training = options.training_config()
    overrides: dict[str, float] = {"seed": (training.seed + index) % 2**32}
    if training.minutes:
        overrides["minutes"] = training.minutes * (1 - _CLOSING_SHARE) / training.restarts
    started = options.started if index == 0 else time.monotonic()
    folder = ModelFolder(options.folder.restarts_folder / str(index + 1))
    return replace(options.with_overrides({"training": overrides}), folder=folder, report=False, started=started)


def _training_error(restart: TrainOptions, model: Model, judged: Sequence[Example], index: int) -> tuple[float, float]:
    """Return the score, signed so that lower is better, and the loss, which breaks a tie."""
    assert isinstance(model.predictor, NeuralPredictor)
    metric = restart.distributed.run_on_main(lambda: restart.folder.read_spec().config.training.metric)
    score, loss = Validator(model.predictor, judged, metric, _MAX_JUDGED)()
    log.info("Restart %d has %s %.2f on the training data.", index + 1, metric, score)
    if metric in LOWER_IS_BETTER:
        return score, loss
    return -score, loss


def _copy_run(best: ModelFolder, folder: ModelFolder, data: TrainData, minutes: float | None) -> None:
    clear_folder(folder, data.files)
    for file in [best.config_file, *reversed(run_files(best))]:
        destination = folder.path / file.relative_to(best.path)
        if file.exists() and destination.resolve() not in data.files:
            write_bytes(destination, file.read_bytes())
    if minutes:
        # The whole run's minutes are recorded, or resuming with the same options would look like a larger budget.
        config, provenance = folder.read_config(Config)
        folder.save_config(resolve(config.model_dump(), {"training": {"minutes": minutes}}), provenance)
    if best.tensorboard_folder.exists():
        shutil.copytree(best.tensorboard_folder, folder.tensorboard_folder, dirs_exist_ok=True)
