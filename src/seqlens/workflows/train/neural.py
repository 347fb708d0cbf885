"""The method `neural`: put a trainer together, run it, and return the model that validation chose."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from seqlens.core.log import log
from seqlens.data.corpus import Corpus, GeneratedCorpus, has_corpus
from seqlens.inference.build import build_predictor
from seqlens.models.network import Network
from seqlens.training.budget import choose_budget
from seqlens.training.callbacks import console_callback, tensorboard_callback
from seqlens.training.state import TrainState
from seqlens.training.trainer import Trainer
from seqlens.training.updater import Updater
from seqlens.training.validation import MAX_INPUTS, Validator
from seqlens.workflows.config import Config, resolve
from seqlens.workflows.folder.neural import neural_model
from seqlens.workflows.folder.spec import ModelSpec
from seqlens.workflows.folder.summary import model_facts, run_facts
from seqlens.workflows.model import Model
from seqlens.workflows.train.closing import closing_seconds
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.options import TrainOptions
from seqlens.workflows.train.prepare import prepare, tokenize
from seqlens.workflows.train.restarts import best_of_restarts, count_restarts

_VALIDATION_SHARE = 0.04  # of a budget in minutes, for one validation


def check_options(options: TrainOptions) -> None:
    """Refuse unknown keys and bad values. The tables `model` and `tokens` wait, since they may depend on the data."""
    resolve({name: table for name, table in options.overrides.items() if name not in ("model", "tokens")})


def train_model(options: TrainOptions, data: TrainData) -> Model:
    """Train a network in the options' folder, or several from different seeds if `training.restarts` says so."""
    if count_restarts(options) > 1:
        return best_of_restarts(options, data, _train_once)
    return _train_once(options, data)


def _train_once(options: TrainOptions, data: TrainData) -> Model:
    folder = options.folder
    distributed = options.distributed
    spec, network = distributed.run_on_main(lambda: prepare(options, data))
    facts = model_facts(spec, network) | run_facts(spec.config.training, distributed)
    for label, fact in facts.items():
        log.info("%s: %s", label, fact)

    _run_trainer(options, data, spec, network)

    best_network = distributed.run_on_main(lambda: folder.read_network(spec))
    if distributed.is_main:
        # The corpus is no longer mapped into memory by now, which Windows needs in order to delete it.
        for file in folder.corpus_files():
            file.unlink(missing_ok=True)
    return neural_model(best_network.to(distributed.device), spec, folder)


def _run_trainer(options: TrainOptions, data: TrainData, spec: ModelSpec, network: Network) -> None:
    training = spec.config.training
    folder = options.folder
    distributed = options.distributed
    with ExitStack() as stack:
        corpus = _open_corpus(options, data, spec, stack)
        updater = Updater(network, corpus, training, distributed)
        state = TrainState()
        if distributed.run_on_main(folder.checkpoint_file.exists):
            state = _restore_checkpoint(options, spec, updater)
        if state.fraction >= 1:
            return

        validator = _make_validator(updater.averaged, spec, data, state)
        budget = choose_budget(training, partial(closing_seconds, validator, options.report))
        callbacks = [stack.enter_context(console_callback())]
        if options.tensorboard and distributed.is_main:
            callbacks.append(stack.enter_context(tensorboard_callback(folder.tensorboard_folder, state.step)))
        trainer = Trainer(
            config=training,
            corpus=corpus,
            updater=updater,
            validator=validator,
            budget=budget,
            state=state,
            store=folder,
            distributed=distributed,
            callbacks=callbacks,
            started=options.started,
        )
        trainer.run()


def _make_validator(network: Network, spec: ModelSpec, data: TrainData, state: TrainState) -> Validator:
    """Make a validator whose sample is that of the run so far, or else one that suits a budget in minutes."""
    training = spec.config.training
    predictor = build_predictor(network, spec.tokenizers, spec.config.search, spec.config.task)
    max_inputs = MAX_INPUTS
    max_seconds = None
    if state.history:
        max_inputs = state.history[-1].get("valid_inputs", MAX_INPUTS)
    elif training.minutes:
        max_seconds = _VALIDATION_SHARE * 60 * training.minutes
    return Validator(predictor, data.splits.valid, training.metric, max_inputs, max_seconds)


def _open_corpus(options: TrainOptions, data: TrainData, spec: ModelSpec, stack: ExitStack) -> Corpus:
    if data.generator:
        return GeneratedCorpus(data.generator, spec.tokenizers, spec.config.training.seed, data.prefix)
    if has_corpus(options.folder.checkpoint_folder):
        return Corpus(options.folder.checkpoint_folder)
    # This process is on a machine that does not share the main process's disk.
    scratch = Path(stack.enter_context(TemporaryDirectory()))
    return tokenize(scratch, spec, data.splits)


def _restore_checkpoint(options: TrainOptions, spec: ModelSpec, updater: Updater) -> TrainState:
    """Load the checkpoint into the updater of every process, and return where the run stands."""
    folder = options.folder
    tensors = updater.tensors()

    def restore_on_main() -> TrainState:
        state = folder.read_checkpoint(into=tensors)
        saved_config, _ = folder.read_config(Config)
        if spec.config.training.budget != saved_config.training.budget:
            state.reopen_for_new_budget()
        # The checkpoint goes first, so that a crash in between cannot pair a finished run with its larger budget.
        folder.save_checkpoint(state, tensors)
        folder.save_config(spec.config, spec.provenance)
        return state

    state = options.distributed.run_on_main(restore_on_main)
    options.distributed.broadcast(tensors.values())
    if state.fraction < 1:
        log.info("Resuming from step %d.", state.step)
    else:
        log.info("The run has finished already. A larger budget would train it further.")
    return state
