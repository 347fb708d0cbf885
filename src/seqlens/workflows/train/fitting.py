"""Put a trainer together for a prepared run, run it, and take the model that it chose."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from seqlens.core.log import log
from seqlens.data.corpus import Corpus, DrawnCorpus, has_corpus
from seqlens.inference.language_models import predictor_for
from seqlens.training.budget import choose_budget
from seqlens.training.callbacks import console_watcher, tensorboard_watcher
from seqlens.training.distributed import Team
from seqlens.training.state import Progress
from seqlens.training.trainer import Trainer
from seqlens.training.updater import Updater
from seqlens.training.validation import Validator
from seqlens.workflows.facts import model_facts, run_facts
from seqlens.workflows.folder import ModelFolder
from seqlens.workflows.model import Model
from seqlens.workflows.stored import neural_model
from seqlens.workflows.train.claim import corpus_files
from seqlens.workflows.train.preparation import Material, Prepared, tokenize

# What follows training, in greedy validations and seconds. docs/benchmarks.md shows how near the budget runs end.
_BEAM_VALIDATIONS = 2.5
_REPORT_VALIDATIONS, _REPORT_SECONDS = 1.0, 4.0


def fit(
    prepared: Prepared,
    material: Material,
    folder: ModelFolder,
    team: Team,
    started: float,
    report: bool,
    tensorboard: bool,
) -> Model:
    description, config, data = prepared.description, prepared.description.config, material.data
    for label, fact in (model_facts(description, prepared.network) | run_facts(config.training, team)).items():
        log.info("%s: %s", label, fact)
    with ExitStack() as stack:
        if material.task:
            corpus: Corpus = DrawnCorpus(material.task, description.tokenizers, config.training.seed, material.prefix)
        elif has_corpus(folder.checkpoint_folder):
            corpus = Corpus(folder.checkpoint_folder)
        else:  # on a machine that does not share the leader's disk
            corpus = tokenize(Path(stack.enter_context(TemporaryDirectory())), description, data)
        updater = Updater(prepared.network, corpus, config.training, team)
        progress = _resume(prepared, folder, updater, team) if prepared.resumes else Progress()
        predictor = predictor_for([updater.averaged], description.tokenizers, config.search, config.own_target)
        validator = Validator(predictor, data.valid, config.training.metric)
        budget = choose_budget(config.training, _closing_cost(validator, report))
        watchers = [stack.enter_context(console_watcher())]
        if tensorboard and team.leads:
            watchers.append(stack.enter_context(tensorboard_watcher(folder.path / "tensorboard", progress.step)))
        if progress.fraction < 1:
            Trainer(
                config.training, corpus, updater, validator, budget, progress, folder, team, watchers, started
            ).run()
    del corpus, updater  # Windows deletes no file that is still mapped
    network = team.from_leader(lambda: folder.read_network(description)).to(team.device)
    if team.leads:
        for file in corpus_files(folder):
            file.unlink(missing_ok=True)
    return neural_model([network], description, folder)


def _resume(prepared: Prepared, folder: ModelFolder, updater: Updater, team: Team) -> Progress:
    live = updater.tensors()
    progress = team.from_leader(lambda: folder.read_checkpoint(into=live))
    team.copy_from_leader(live.values())
    if prepared.new_budget:
        progress.reopen()
    if team.leads:
        # The checkpoint goes first: a crash in between must not pair a finished run with its larger budget.
        folder.save_checkpoint(progress, live)
        folder.save_description(prepared.description)
    if progress.fraction < 1:
        log.info("Resuming from step %d.", progress.step)
    else:
        log.info("The run has finished already. A larger budget would train it further.")
    return progress


def _closing_cost(validator: Validator, report: bool) -> Callable[[float], float]:
    validations = _BEAM_VALIDATIONS / validator.share + _REPORT_VALIDATIONS * report
    return lambda seconds: validations * seconds + _REPORT_SECONDS * report
