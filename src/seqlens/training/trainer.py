"""The training loop: it takes steps, validates and saves checkpoints, until the budget is spent or a signal comes.

The loop is `Trainer.run`. The work that it hands out is done here:

- `updater.py` takes one step: the forward pass, the backward pass and the optimiser's update.
- `budget.py` sets the learning rate, and decides when to validate and when to stop.
- `validation.py` scores the model on the validation data.
- `callbacks.py` shows the progress bar and the log lines, and writes to TensorBoard.
- `checkpoint.py` writes the checkpoints and the weights, to the files that the `Store` names.
- `snapshots.py` chooses the steps whose weights are kept for the report.

`workflows/train/run.py` puts a `Trainer` together, and restores the checkpoint of a run that is resumed.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from seqlens.core.errors import Interrupted, SeqlensError
from seqlens.core.option_names import setting
from seqlens.core.trainable import Trainable
from seqlens.data.batching import like_length_batches, random_batches
from seqlens.data.corpus import Corpus
from seqlens.data.partitions import Partitions
from seqlens.metrics.scores import LOWER_IS_BETTER
from seqlens.training.budget import Budget
from seqlens.training.callbacks import Callback, Status
from seqlens.training.config import TrainingConfig
from seqlens.training.distributed import Distributed
from seqlens.training.process import deferred_signals
from seqlens.training.snapshots import Snapshots
from seqlens.training.state import TrainState
from seqlens.training.updater import Updater
from seqlens.training.validation import Validator

_NEARLY_DONE = 0.99999  # a fraction of the budget that leaves room for one more step
_STATUS_SECONDS = 0.5  # reading the loss waits for a GPU, so it is not read at every step
_SPEED_SMOOTHING_SECONDS = 5


class Store(Protocol):
    """Where a run is saved. `ModelFolder` in `workflows/folder/` implements it."""

    def save_weights(self, network: Trainable, /) -> None:
        """Save the weights that `seqlens.load` will read."""

    def save_checkpoint(self, state: TrainState, tensors: dict[str, Tensor], /) -> None:
        """Save all that resuming needs: the state, and the tensors of `Updater.tensors`."""


@dataclass(kw_only=True)
class Trainer:
    """Trains one network until its budget is spent. Under torchrun, every process has a trainer of its own.

    Attributes:
        config: The `training` table of the configuration.
        corpus: The training examples, as token ids.
        updater: Holds the network and the optimiser, and takes each step.
        validator: Scores the averaged weights on the validation data.
        budget: Sets the learning rate, and decides when to validate and when to stop.
        state: How far the run has come, new or from a checkpoint. It is updated in place.
        store: Saves the weights and the checkpoints.
        distributed: This process, among those that train together.
        callbacks: Are told of the loss and of each validation.
        started: When this command began, by `time.monotonic`. A budget in minutes counts from then.
        snapshots: Keeps the weights at some moments, if that was asked for.
        must_beat_base: Whether the store has the first weights already, and keeps them until others do better.
    """

    config: TrainingConfig
    corpus: Corpus
    updater: Updater
    validator: Validator
    budget: Budget
    state: TrainState
    store: Store
    distributed: Distributed
    callbacks: Sequence[Callback]
    started: float
    snapshots: Snapshots | None = None
    must_beat_base: bool = False

    def run(self) -> None:
        """Train to the end of the budget.

        Raises:
            Interrupted: Ctrl-C or SIGTERM came. The step was finished and a checkpoint saved.
            SeqlensError: The loss or a weight is no longer finite.
        """
        state = self.state
        self._set_up()
        self._note_snapshot()

        with deferred_signals() as stop_request:
            while state.fraction < 1:
                self._train_step()

                # Clocks and signals differ between processes, and all of them must decide alike.
                state.fraction, validation_due, checkpoint_due, stop_signal = self.distributed.all_reduce_max(
                    self._budget_used(),
                    self.budget.validation_due(state, self._steps_per_epoch),
                    state.seconds - self._last_checkpoint_seconds >= self.config.checkpoint_seconds,
                    stop_request.signal,
                )
                should_validate = validation_due or state.fraction >= 1
                should_save = should_validate or checkpoint_due or stop_signal
                should_report = should_save or state.seconds - self._last_status_seconds >= _STATUS_SECONDS

                if should_report:
                    self._report_status()
                if should_validate:
                    self._validate()
                self._note_snapshot()
                if should_save:
                    self._save_checkpoint()
                if stop_signal:
                    raise self._interrupted(int(stop_signal))

        if stop_request.signal:  # it came during the last validation or checkpoint
            raise self._interrupted(stop_request.signal)

    def _set_up(self) -> None:
        state = self.state
        self._clock_origin = self.started - state.seconds  # a resumed run goes on from its earlier seconds
        self._update_clock()
        self._last_checkpoint_seconds = state.seconds
        self._last_status_seconds = state.seconds
        self._last_status_tokens = state.tokens
        self._tokens_per_second = 0.0
        self._plan_epoch()
        if self.must_beat_base and not state.history:
            self._validate_base()

        (state.fraction,) = self.distributed.all_reduce_max(self._budget_used())
        # A run ends only on a validation, so even a budget that is spent at the start allows one step.
        just_validated = bool(state.history) and state.history[-1]["step"] == state.step > 0
        if not just_validated:
            state.fraction = min(state.fraction, _NEARLY_DONE)

    def _plan_epoch(self) -> None:
        """Cut the corpus into the batches of the current epoch, which follow from the seed and the epoch alone."""
        config = self.config
        corpus = self.corpus
        corpus.begin_epoch(self.state.epoch)
        make_batches = random_batches if config.batching == "random" else like_length_batches
        seed = (config.seed, self.state.epoch)
        self._batches = make_batches(
            corpus.source_lengths, corpus.target_lengths, config.batch_tokens, config.batch_size, seed
        )

        # With a local vocabulary, consecutive batches share a softmax over only their own target tokens.
        sizes = self.updater.network.local_vocabulary
        self._partitions = None
        if sizes is not None:
            self._partitions = Partitions(corpus, self._batches, sizes.local, sizes.whole)

    def _train_step(self) -> None:
        """Update the weights from the next batches, and move on to the next epoch if those were its last."""
        state = self.state
        start = state.position
        end = min(start + self._batches_per_step, len(self._batches))
        batches = self._batches[start:end]
        vocabularies = []
        if self._partitions is not None:
            vocabularies = [self._partitions.vocabulary_of(index) for index in range(start, end)]

        self._learning_rate = self.budget.learning_rate(state)
        progress = self.budget.schedule_progress(state)
        state.tokens += self.updater.update(batches, state.step + 1, self._learning_rate, vocabularies, progress)
        state.step += 1
        state.position = end

        if state.position == len(self._batches):
            state.epoch += 1
            state.position = 0
            self._plan_epoch()
        self._update_clock()

    def _report_status(self) -> None:
        """Collect the losses since the last report, and tell the callbacks."""
        state = self.state
        loss_sums, tokens = self.updater.take_losses()
        self._require_finite(all(math.isfinite(total) for total in loss_sums.values()))
        state.add_losses(loss_sums, tokens)
        self._update_speed()
        if tokens == 0:  # at an epoch's end, one of several processes may be idle
            return

        loss = loss_sums["nll"] / tokens
        status = Status(state.step, state.fraction, loss, self._tokens_per_second, self.budget.seconds_left(state))
        for callback in self.callbacks:
            callback.on_step(status)

    def _validate(self) -> None:
        """Score the model, save its weights if its score or its loss sets a record, and add a row to the history."""
        state = self.state
        self._require_finite(self.updater.weights_are_finite())
        score, valid_loss = self._measure()
        is_record = state.record_validation(self._signed(score), valid_loss)
        keep_weights = (is_record or self.config.keep == "last") and state.beats_base(self._signed(score), valid_loss)
        if keep_weights and self.distributed.is_main:
            self.store.save_weights(self.updater.averaged)

        train_losses = state.take_mean_losses()
        row: dict[str, Any] = {
            "step": state.step,
            "epoch": state.epoch + self._epoch_fraction,
            "seconds": state.seconds,
            "train_loss": train_losses.pop("nll", math.nan),
            **train_losses,
            "valid_loss": valid_loss,
            **self.validator.describe(),
            "valid_score": score,
            "learning_rate": self._learning_rate,
            "tokens_per_second": self._tokens_per_second,
            "best": keep_weights,
        }
        state.history.append(row)
        # The validation may itself have ended the run, by the time that it took or by being one stall too many.
        state.fraction = max(state.fraction, self.distributed.run_on_main(self._budget_used))
        for callback in self.callbacks:
            callback.on_validation(row)

    def _validate_base(self) -> None:
        """Score the first weights, which all later ones must beat, and begin the history with them."""
        state = self.state
        score, valid_loss = self._measure()
        state.record_base(self._signed(score), valid_loss)
        row = {"step": 0, "epoch": 0.0, "seconds": state.seconds, "valid_loss": valid_loss}
        state.history.append(row | self.validator.describe() | {"valid_score": score, "best": True})
        self._last_status_seconds = state.seconds
        for callback in self.callbacks:
            callback.on_validation(state.history[-1])

    def _measure(self) -> tuple[float, float]:
        """Return the score and the loss of the averaged weights on the validation data."""
        self.updater.averaged.eval()
        start_seconds = self._update_clock()
        score, valid_loss = self.distributed.run_on_main(self.validator)
        self.budget.record_validation_time(self._update_clock() - start_seconds)
        self._require_finite(math.isfinite(valid_loss))
        return score, valid_loss

    def _signed(self, score: float) -> float:
        return -score if self.validator.metric in LOWER_IS_BETTER else score

    def _note_snapshot(self) -> None:
        if self.snapshots is not None:
            self.snapshots.note(self.state.step, self.updater.averaged, is_last=self.state.fraction >= 1)

    def _save_checkpoint(self) -> None:
        self._require_finite(self.updater.weights_are_finite())
        if self.distributed.is_main:
            if not self.state.history:  # until a validation has chosen, the latest weights are the model
                self.store.save_weights(self.updater.averaged)
            self.store.save_checkpoint(self.state, self.updater.tensors())
        now = self._update_clock()
        self._last_checkpoint_seconds = now
        self._last_status_seconds = now  # so that validating and saving do not count against the speed

    @property
    def _batches_per_step(self) -> int:
        return self.config.accumulate * self.distributed.size

    @property
    def _steps_per_epoch(self) -> int:
        return math.ceil(len(self._batches) / self._batches_per_step)

    @property
    def _epoch_fraction(self) -> float:
        return self.state.position / len(self._batches)

    def _budget_used(self) -> float:
        return min(1.0, self.budget.fraction_used(self.state, self._epoch_fraction))

    def _update_clock(self) -> float:
        """Bring `state.seconds` up to date, and return it."""
        self.state.seconds = time.monotonic() - self._clock_origin
        return self.state.seconds

    def _update_speed(self) -> None:
        """Fold the tokens per second since the last report into a moving average."""
        now = self._update_clock()
        elapsed = now - self._last_status_seconds
        speed = (self.state.tokens - self._last_status_tokens) / max(elapsed, 1e-6)
        if self._tokens_per_second == 0:
            self._tokens_per_second = speed
        else:
            weight = min(1, elapsed / _SPEED_SMOOTHING_SECONDS)
            self._tokens_per_second += (speed - self._tokens_per_second) * weight
        self._last_status_seconds = now
        self._last_status_tokens = self.state.tokens

    def _interrupted(self, signal: int) -> Interrupted:
        return Interrupted(signal, f"Stopped at step {self.state.step} and saved.")

    def _require_finite(self, is_finite: bool) -> None:
        if is_finite:
            return
        lower_rate = float(f"{self.config.learning_rate / 4:g}")  # rounded for the message
        raise SeqlensError(
            f"Training diverged by step {self.state.step}: the loss or a weight is not finite. Nothing of that "
            f"was saved. Train again with a lower rate, such as {setting('training.learning_rate', lower_rate)}."
        )
