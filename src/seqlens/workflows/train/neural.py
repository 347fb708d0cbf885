"""Put a trainer together for a prepared run, run it, and take the model that it chose."""

import random
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from seqlens.core.files import write_bytes
from seqlens.core.log import log
from seqlens.data.corpus import Corpus, DrawnCorpus, has_corpus
from seqlens.inference.language_models import predictor_for
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.scores import LOWER_IS_BETTER
from seqlens.training.budget import choose_budget
from seqlens.training.callbacks import console_callback, tensorboard_callback
from seqlens.training.distributed import Distributed
from seqlens.training.state import TrainState
from seqlens.training.trainer import Trainer
from seqlens.training.updater import Updater
from seqlens.training.validation import Validator
from seqlens.workflows.config import Config, combine, resolve
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.lock import clear, corpus_files, run_files
from seqlens.workflows.folder.summary import model_facts, run_facts
from seqlens.workflows.load import neural_model, open_folders
from seqlens.workflows.model import Model
from seqlens.workflows.train.options import Run
from seqlens.workflows.train.prepare import Prepared, TrainData, tokenize

# What follows training, in greedy validations and seconds. docs/benchmarks.md shows how near the budget runs end.
_BEAM_VALIDATIONS = 2.5
_REPORT_VALIDATIONS, _REPORT_SECONDS = 1.0, 4.0
_JUDGED_AT_MOST = 20_000
_CLOSING_SHARE = 0.08  # of a budget in minutes, for the choice, the final scores and the report


def fit(
    prepared: Prepared,
    material: TrainData,
    folder: ModelFolder,
    distributed: Distributed,
    started: float,
    report: bool,
    tensorboard: bool,
) -> Model:
    spec, config, data = prepared.spec, prepared.spec.config, material.data
    for label, fact in (model_facts(spec, prepared.network) | run_facts(config.training, distributed)).items():
        log.info("%s: %s", label, fact)
    with ExitStack() as stack:
        if material.task:
            corpus: Corpus = DrawnCorpus(material.task, spec.tokenizers, config.training.seed, material.prefix)
        elif has_corpus(folder.checkpoint_folder):
            corpus = Corpus(folder.checkpoint_folder)
        else:  # on a machine that does not share the leader's disk
            corpus = tokenize(Path(stack.enter_context(TemporaryDirectory())), spec, data)
        updater = Updater(prepared.network, corpus, config.training, distributed)
        progress = _resume(prepared, folder, updater, distributed) if prepared.resumes else TrainState()
        predictor = predictor_for([updater.averaged], spec.tokenizers, config.search, config.own_target)
        validator = Validator(predictor, data.valid, config.training.metric)
        budget = choose_budget(config.training, _closing_cost(validator, report))
        callbacks = [stack.enter_context(console_callback())]
        if tensorboard and distributed.is_main:
            callbacks.append(stack.enter_context(tensorboard_callback(folder.path / "tensorboard", progress.step)))
        if progress.fraction < 1:
            Trainer(
                config.training, corpus, updater, validator, budget, progress, folder, distributed, callbacks, started
            ).run()
    del corpus, updater  # Windows deletes no file that is still mapped
    network = distributed.run_on_main(lambda: folder.read_network(spec)).to(distributed.device)
    if distributed.is_main:
        for file in corpus_files(folder):
            file.unlink(missing_ok=True)
    return neural_model([network], spec, folder)


def _resume(prepared: Prepared, folder: ModelFolder, updater: Updater, distributed: Distributed) -> TrainState:
    live = updater.tensors()
    progress = distributed.run_on_main(lambda: folder.read_checkpoint(into=live))
    distributed.broadcast(live.values())
    if prepared.new_budget:
        progress.reopen()
    if distributed.is_main:
        # The checkpoint goes first: a crash in between must not pair a finished run with its larger budget.
        folder.save_checkpoint(progress, live)
        folder.save_spec(prepared.spec)
    if progress.fraction < 1:
        log.info("Resuming from step %d.", progress.step)
    else:
        log.info("The run has finished already. A larger budget would train it further.")
    return progress


def _closing_cost(validator: Validator, report: bool) -> Callable[[float], float]:
    validations = _BEAM_VALIDATIONS / validator.share + _REPORT_VALIDATIONS * report
    return lambda seconds: validations * seconds + _REPORT_SECONDS * report


def restarts_of(run: Run) -> int:
    """Once the choice is made, resuming goes on with the model that was chosen."""
    return (
        1
        if run.goes_on and not run.folder.restarts_folder.exists()
        else run.request.alone("training").training.restarts
    )


def best_of_restarts(
    run: Run,
    restarts: int,
    material: TrainData,
    distributed: Distributed,
    train: Callable[[Run, TrainData, Distributed], Model],
) -> Model:
    """Each restart is an ordinary run in a folder of its own, so a stopped one goes on and a finished one is kept."""
    asked, folders, errors = run.request.alone("training").training, [], []
    judged = random.Random(0).sample(material.data.sample, min(len(material.data.sample), _JUDGED_AT_MOST))
    for number in range(restarts):
        log.info("Restart %d of %d", number + 1, restarts)
        own: dict[str, float] = {"seed": (asked.seed + number) % 2**32}
        own |= {"minutes": asked.minutes * (1 - _CLOSING_SHARE) / restarts} if asked.minutes else {}
        request = replace(run.request, layer=combine(run.request.layer, {"training": own}))
        folders.append(ModelFolder(run.folder.restarts_folder / str(number + 1)))
        started = time.monotonic() if number else run.started
        model = train(
            replace(run, request=request, folder=folders[-1], report=False, started=started), material, distributed
        )
        assert isinstance(model.predictor, NeuralPredictor)
        metric = distributed.run_on_main(lambda: folders[-1].read_spec().config.training.metric)
        score, loss = Validator(model.predictor, judged, metric, _JUDGED_AT_MOST)()
        log.info("Restart %d has %s %.2f on the training data.", number + 1, metric, score)
        errors.append((score if metric in LOWER_IS_BETTER else -score, loss))
    best = errors.index(min(errors))
    log.info("Keeping restart %d.", best + 1)
    if not distributed.is_main:
        return model
    _promote(folders[best], run.folder, material, asked.minutes)
    for folder in folders:
        shutil.rmtree(folder.path)
    if not any(run.folder.restarts_folder.iterdir()):
        run.folder.restarts_folder.rmdir()
    return open_folders([run.folder], distributed.device)


def _promote(best: ModelFolder, folder: ModelFolder, material: TrainData, minutes: float | None) -> None:
    clear(folder, material.files)
    for file in [best.config_file, *reversed(run_files(best))]:
        place = folder.path / file.relative_to(best.path)
        if file.exists() and place.resolve() not in material.files:
            write_bytes(place, file.read_bytes())
    if minutes:  # the whole run's, or the same command would look like a larger budget to --resume
        config, provenance = folder.read_config(Config)
        folder.save_config(resolve(config.model_dump(), {"training": {"minutes": minutes}}), provenance)
    if (logs := best.path / "tensorboard").exists():
        shutil.copytree(logs, folder.path / logs.name, dirs_exist_ok=True)
