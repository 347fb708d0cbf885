"""`seqlens.train`: from pairs to a model folder, a score and a report."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.log import log
from seqlens.core.predictor import SearchOptions
from seqlens.data.readers import Data, ReadOptions
from seqlens.data.tasks import Task
from seqlens.training.callbacks import require_tensorboard
from seqlens.training.distributed import Distributed, init_distributed
from seqlens.training.process import tuned_process
from seqlens.workflows.config import combine, file_layer, preset_layer, settings_layer
from seqlens.workflows.explain.main import explain_examples
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.lock import claim
from seqlens.workflows.model import Model
from seqlens.workflows.train.neural import best_of_restarts, fit, restarts_of
from seqlens.workflows.train.options import Request, Run
from seqlens.workflows.train.prepare import TrainData, prepare, read_material


class Method(Protocol):
    """Making one checks all that can be checked without the data. Calling it fills the folder."""

    def __call__(self, material: TrainData, distributed: Distributed) -> Model: ...


def _neural(run: Run) -> Method:
    run.request.check()

    def train(material: TrainData, distributed: Distributed) -> Model:
        if (restarts := restarts_of(run)) > 1:
            return best_of_restarts(run, restarts, material, distributed, _train_once)
        return _train_once(run, material, distributed)

    return train


def _train_once(run: Run, material: TrainData, distributed: Distributed) -> Model:
    prepared = distributed.run_on_main(
        lambda: prepare(run.request, material, run.folder, distributed, run.base, run.resume)
    )
    return fit(prepared, material, run.folder, distributed, run.started, run.report, run.tensorboard)


def _phrase_based(run: Run) -> Method:
    from seqlens.workflows.train.phrases import PhraseTraining  # needs Numba

    return PhraseTraining(run)


_METHODS: dict[str, Callable[[Run], Method]] = {"neural": _neural, "phrase-based": _phrase_based}


def choose_method(run: Run) -> Method:
    """By the configuration's key `method`. A run that is resumed need not name it again."""
    usual = run.folder.method() if run.resume and run.folder.is_ours() else "neural"
    name = str(combine(preset_layer(run.request.preset), run.request.layer).get("method", usual))
    if name not in _METHODS:
        raise SeqlensError(f"There is no method {name}. {suggest(name, _METHODS)}")
    return _METHODS[name](run)


def train(
    data: Data | Task,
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
) -> Model:
    """Train a model in the folder `out` and return it, with its validation scores in `.validation`.

    The arguments are the flags of `seqlens train`. `settings` maps dotted keys to values, as `--set` does.
    `data` may be a `seqlens.task`, which generates new pairs as training goes on.
    `started` is the `time.monotonic()` from which `minutes` count, by default that of the call.
    """
    started = time.monotonic() if started is None else started
    if resume and overwrite:
        raise SeqlensError("--resume goes on with a run and --overwrite replaces it. Give only one.")
    if tensorboard:
        require_tensorboard()
    flags = {"minutes": minutes, "steps": steps, "epochs": epochs, "seed": seed}
    flag_layer = {"training": {key: value for key, value in flags.items() if value is not None}}
    request = Request.of(preset, file_layer(config) if config else {}, settings_layer(settings), flag_layer)
    folder = ModelFolder(out)
    base = None if init is None else _initial_folder(init, folder)
    run = Run(request, folder, base, resume, report, tensorboard, started)
    method = choose_method(run)

    with init_distributed(device) as distributed, tuned_process(distributed.device), ExitStack() as stack:
        if distributed.is_main:
            stack.enter_context(claim(folder, resume, overwrite))
        else:
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.ERROR)
        material = read_material(data, valid, reading or ReadOptions(), prefix, run.columns())
        model = method(material, distributed)
        model.prefix = prefix
        if distributed.is_main:
            _warn_of_stale_export(folder)
            evaluation = model.evaluation(material.data.valid, SearchOptions())
            model.validation = evaluation.as_json()
            if report:
                explain_examples(model, material.data.valid, evaluation=evaluation).save(folder.report_folder)
        return model


def _warn_of_stale_export(folder: ModelFolder) -> None:
    exported = [file.stat().st_mtime for file in folder.export_folder.glob("*")]
    if exported and max(exported) < folder.weights_file.stat().st_mtime:
        log.warning("%s holds an earlier model. Run `seqlens export` again.", folder.export_folder)


def _initial_folder(init: str | Path, out: ModelFolder) -> ModelFolder:
    folder = ModelFolder(init)
    if not folder.is_ours():
        raise SeqlensError(
            f"--init takes a folder that `seqlens train` wrote, and {init} is none. "
            "seqlens cannot fine-tune a Hugging Face model."
        )
    if folder.path.resolve() == out.path.resolve():
        raise SeqlensError("--init and --out are the same folder. Choose another --out, so that the model is kept.")
    return folder
