"""The training of one network whose folder is prepared. A `Run` can be pickled, so another process can do it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.predictor import Predictor
from seqlens.core.trainable import Trainable
from seqlens.data.corpus import Corpus
from seqlens.training.budget import Budget, choose_budget
from seqlens.training.callbacks import console_callback, tensorboard_callback
from seqlens.training.config import TrainingConfig
from seqlens.training.distributed import Distributed
from seqlens.training.snapshots import Snapshots
from seqlens.training.state import TrainState
from seqlens.training.trainer import Trainer
from seqlens.training.updater import Updater
from seqlens.training.validation import MAX_INPUTS, Validator
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.spec import Provenance
from seqlens.workflows.train.closing_time import Closing

_VALIDATION_SHARE = 0.04  # of a budget in minutes, for one validation
_MIN_TURN_SECONDS = 0.1


@dataclass(frozen=True)
class Turn:
    """The part of a budget in minutes that one network gets, where several train one after another.

    Attributes:
        started: The `time.monotonic()` from which the turn counts.
        seconds: Its length, or None if the budget is not in minutes.
        turns: How many turns there are. Each leaves its share of the time for the final scores and the report.
    """

    started: float
    seconds: float | None
    turns: int


def take_turns(count: int, minutes: float | None, started: float) -> Iterator[Turn]:
    """Share out what is left of the minutes that began at `started`. Ask for each turn when it begins."""
    if minutes is None:
        yield Turn(started, None, count)
        for _ in range(1, count):
            yield Turn(time.monotonic(), None, count)
        return
    starting_up = min(time.monotonic() - started, 60 * minutes)
    seconds = (60 * minutes - starting_up) / count
    yield Turn(started, starting_up + seconds, count)
    for _ in range(1, count):
        yield Turn(time.monotonic(), max(seconds, _MIN_TURN_SECONDS), count)


class RunSpec(Protocol):
    """What a run needs to know of its model, besides the network."""

    @property
    def config(self) -> Any:
        """The configuration of the model's method, as config.json holds it."""

    @property
    def training(self) -> TrainingConfig:
        """What the training loop reads of that."""

    @property
    def provenance(self) -> Provenance:
        """What config.json holds beside the configuration."""

    def predictor(self, network: Any, /) -> Predictor:
        """Return a predictor that answers with this network's weights."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """All that training one network takes.

    Attributes:
        folder: Where it is saved. A checkpoint there is resumed.
        spec: Its configuration and tokenizers.
        network: The network with its first weights, on the CPU.
        corpus: The training examples, or the folder into which they are tokenised.
        valid: The validation examples.
        learns_valid: Whether those are in the corpus too, so that its validation scores mean nothing.
        closing: What follows training within a budget in minutes.
        tensorboard: Whether to write TensorBoard's logs.
        snapshots: At how many moments to keep the weights.
        must_beat_base: Whether the folder has the first weights already, and keeps them until others do better.
    """

    folder: ModelFolder
    spec: RunSpec
    network: Trainable
    corpus: Corpus | Path
    valid: Sequence[Example]
    learns_valid: bool
    closing: Closing
    tensorboard: bool
    snapshots: int = 0
    must_beat_base: bool = False

    def train(self, distributed: Distributed, turn: Turn) -> None:
        """Train to the end of the budget, unless the folder's checkpoint is there already."""
        training = self.spec.training
        corpus = Corpus(self.corpus) if isinstance(self.corpus, Path) else self.corpus
        updater = Updater(self.network, corpus, training, distributed)
        state = TrainState()
        if distributed.run_on_main(self.folder.checkpoint_file.exists):
            state = self._restore_checkpoint(updater, distributed)
        if state.fraction >= 1:
            return

        if turn.seconds is not None:
            training = training.model_copy(update={"minutes": turn.seconds / 60})
        validator = self._make_validator(updater.averaged, training, state)
        snapshots = None
        if self.snapshots and distributed.is_main:
            snapshots = Snapshots(self.folder, self.snapshots, state.step)
        with ExitStack() as stack:
            callbacks = [stack.enter_context(console_callback())]
            if self.tensorboard and distributed.is_main:
                callbacks.append(stack.enter_context(tensorboard_callback(self.folder.tensorboard_folder, state.step)))
            trainer = Trainer(
                config=training,
                corpus=corpus,
                updater=updater,
                validator=validator,
                budget=self._make_budget(training, validator, turn),
                state=state,
                store=self.folder,
                distributed=distributed,
                callbacks=callbacks,
                started=turn.started,
                snapshots=snapshots,
                must_beat_base=self.must_beat_base,
            )
            trainer.run()

    def _make_validator(self, network: Trainable, training: TrainingConfig, state: TrainState) -> Validator:
        """Make a validator whose sample is that of the run so far, or else one that suits a budget in minutes."""
        max_inputs = MAX_INPUTS
        max_seconds = None
        if state.history:
            max_inputs = state.history[-1].get("valid_inputs", MAX_INPUTS)
        elif training.minutes:
            max_seconds = _VALIDATION_SHARE * 60 * training.minutes
        return Validator(partial(self.spec.predictor, network), self.valid, training.metric, max_inputs, max_seconds)

    def _make_budget(self, training: TrainingConfig, validator: Validator, turn: Turn) -> Budget:
        def closing_cost(seconds: float, validation_seconds: float) -> float:
            whole = self.closing.seconds(seconds * turn.turns, validation_seconds, validator.share)
            return validation_seconds + (whole - validation_seconds) / turn.turns

        return choose_budget(training, closing_cost)

    def _restore_checkpoint(self, updater: Updater, distributed: Distributed) -> TrainState:
        """Load the checkpoint into the updater of every process, and return where the run stands."""
        folder = self.folder
        config = self.spec.config
        tensors = updater.tensors()

        def restore_on_main() -> TrainState:
            state = folder.read_checkpoint(into=tensors)
            saved_config, _ = folder.read_config(type(config))
            if config.training.budget != saved_config.training.budget:
                state.reopen_for_new_budget()
            # The checkpoint goes first, so that a crash in between cannot pair a finished run with its larger budget.
            folder.save_checkpoint(state, tensors)
            folder.save_config(config, self.spec.provenance)
            return state

        state = distributed.run_on_main(restore_on_main)
        distributed.broadcast(tensors.values())
        if state.fraction < 1:
            log.info("Resuming from step %d.", state.step)
        else:
            log.info("The run has finished already. A larger budget would train it further.")
        return state
