"""The training loop: steps, validations and checkpoints, until the budget ends or a signal comes."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor

from seqlens.core.errors import Interrupted, SeqlensError
from seqlens.data.batching import random_batches, shuffled_batches
from seqlens.data.corpus import Corpus
from seqlens.data.partitions import Partitions
from seqlens.metrics.scores import LOWER_IS_BETTER
from seqlens.models.network import Network
from seqlens.training.budget import Budget
from seqlens.training.callbacks import Callback, Status
from seqlens.training.config import TrainingConfig
from seqlens.training.distributed import Distributed
from seqlens.training.process import deferred_signals
from seqlens.training.state import TrainState
from seqlens.training.updater import Updater
from seqlens.training.validation import Validator

_NEARLY_DONE = 0.99999
_STATUS_SECONDS = 0.5  # reading the loss waits for a GPU, so it is not read at every step


class Store(Protocol):
    def save_weights(self, network: Network) -> None: ...

    def save_checkpoint(self, progress: TrainState, tensors: dict[str, Tensor]) -> None: ...


@dataclass
class Trainer:
    config: TrainingConfig
    corpus: Corpus
    updater: Updater
    validator: Validator
    budget: Budget
    progress: TrainState
    store: Store
    distributed: Distributed
    callbacks: Sequence[Callback]
    started: float  # when this command began, on the monotonic clock

    def run(self) -> None:
        progress = self.progress
        self._origin = self.started - progress.seconds
        self._saved_at = self._shown_at = self._tick()
        self._shown_tokens, self._speed = progress.tokens, 0.0
        self._begin_epoch()
        per_step = self.config.accumulate * self.distributed.size
        (fraction,) = self.distributed.all_reduce_max(self._fraction())
        # A run ends only on a validation, so even a budget that is spent at the start allows one step.
        validated = bool(progress.history) and progress.history[-1]["step"] == progress.step
        progress.fraction = fraction if validated else min(fraction, _NEARLY_DONE)
        with deferred_signals() as request:
            while progress.fraction < 1:
                self._step(per_step)
                epoch_steps = math.ceil(len(self._batches) / per_step)
                # Clocks and signals differ between processes, and all must decide alike.
                progress.fraction, validation_due, checkpoint_due, stop = self.distributed.all_reduce_max(
                    self._fraction(),
                    self.budget.validation_due(progress, epoch_steps),
                    progress.seconds - self._saved_at >= self.config.checkpoint_seconds,
                    request.signal,
                )
                validating = validation_due or progress.fraction >= 1
                if validating or checkpoint_due or stop or progress.seconds - self._shown_at >= _STATUS_SECONDS:
                    self._report_status()
                if validating:
                    self._validate()
                if validating or checkpoint_due or stop:
                    self._save_checkpoint()
                if stop:
                    raise Interrupted(int(stop), f"Stopped at step {progress.step} and saved.")
        if request.signal:
            raise Interrupted(request.signal, f"Stopped at step {progress.step} and saved.")

    def _tick(self) -> float:
        self.progress.seconds = time.monotonic() - self._origin
        return self.progress.seconds

    def _fraction(self) -> float:
        return min(1.0, self.budget.fraction(self.progress, self.progress.position / len(self._batches)))

    def _begin_epoch(self) -> None:
        self._batches, network = self._plan_epoch(), self.updater.network
        self._partitions = None
        if size := network.config.output.local_vocabulary:
            self._partitions = Partitions(self.corpus, self._batches, size, network.target_inputs.size)

    def _plan_epoch(self) -> list[np.ndarray]:
        self.corpus.begin_epoch(self.progress.epoch)
        lengths = self.corpus.source_lengths, self.corpus.target_lengths
        seed = self.config.seed, self.progress.epoch
        batches = random_batches if self.config.batching == "random" else shuffled_batches
        return batches(*lengths, self.config.batch_tokens, self.config.batch_size, seed)

    def _step(self, batch_count: int) -> None:
        progress = self.progress
        batches = self._batches[progress.position : progress.position + batch_count]
        self._learning_rate = self.budget.learning_rate(progress)
        numbers = range(progress.position, progress.position + len(batches))
        vocabularies = list(map(self._partitions.vocabulary_of, numbers)) if self._partitions else ()
        share = self.budget.share(progress)
        progress.tokens += self.updater.update(batches, progress.step + 1, self._learning_rate, vocabularies, share)
        progress.step += 1
        progress.position += len(batches)
        if progress.position == len(self._batches):
            progress.epoch, progress.position = progress.epoch + 1, 0
            self._begin_epoch()
        self._tick()

    def _report_status(self) -> None:
        progress = self.progress
        sums, tokens = self.updater.take_losses()
        self._require_finite(all(map(math.isfinite, sums.values())))
        progress.loss_sums = {name: progress.loss_sums.get(name, 0) + sums[name] for name in sums} or progress.loss_sums
        progress.loss_tokens += tokens
        speed = (progress.tokens - self._shown_tokens) / max(self._tick() - self._shown_at, 1e-6)
        self._speed += (speed - self._speed) * (min(1, (progress.seconds - self._shown_at) / 5) if self._speed else 1)
        self._shown_at, self._shown_tokens = progress.seconds, progress.tokens
        left = self.budget.seconds_left(progress)
        for callback in self.callbacks if tokens else ():  # at an epoch's end, one of several processes may be idle
            callback.on_step(Status(progress.step, progress.fraction, sums["nll"] / tokens, self._speed, left))

    def _validate(self) -> None:
        progress, metric = self.progress, self.validator.metric
        self._require_finite(self.updater.is_finite())
        before = self._tick()
        score, loss = self.distributed.run_on_main(self.validator)
        self.budget.validation_took(self._tick() - before)
        self._require_finite(math.isfinite(loss))
        best = progress.judge(-score if metric in LOWER_IS_BETTER else score, loss) or self.config.keep == "last"
        if best and self.distributed.is_main:
            self.store.save_weights(self.updater.averaged)
        losses = {name: total / progress.loss_tokens for name, total in progress.loss_sums.items()}
        row = {
            "step": progress.step,
            "epoch": progress.epoch + progress.position / len(self._batches),
            "seconds": progress.seconds,
            "train_loss": losses.pop("nll", math.nan),
            **losses,
            "valid_loss": loss,
            "metric": metric,
            "valid_score": score,
            "learning_rate": self._learning_rate,
            "tokens_per_second": self._speed,
            "best": best,
        }
        progress.history.append(row)
        progress.loss_sums, progress.loss_tokens = {}, 0
        progress.fraction = max(progress.fraction, self.distributed.run_on_main(self._fraction))
        for callback in self.callbacks:
            callback.validated(row)

    def _save_checkpoint(self) -> None:
        self._require_finite(self.updater.is_finite())
        if self.distributed.is_main:
            if not self.progress.history:  # until a validation has chosen, the latest weights are the model
                self.store.save_weights(self.updater.averaged)
            self.store.save_checkpoint(self.progress, self.updater.tensors())
        self._saved_at = self._shown_at = self._tick()

    def _require_finite(self, finite: bool) -> None:
        if not finite:
            raise SeqlensError(
                f"Training diverged by step {self.progress.step}: the loss or a weight is not finite. Nothing of that "
                f"was saved. Train again with a lower rate, such as "
                f"--set training.learning_rate={self.config.learning_rate / 4:g}."
            )
