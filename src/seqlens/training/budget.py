"""How long a run lasts, when it validates, and its learning rate on the way."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import final

from seqlens.training.config import TrainingConfig
from seqlens.training.state import TrainState

_VALIDATIONS = 10
_STEPS_BETWEEN = (100, 2000)
_WARMUP_SHARE = 0.1
_OPEN_STEPS = 2000  # what a schedule takes for the whole of a run without a budget


class Budget(ABC):
    def __init__(self, config: TrainingConfig) -> None:
        self.config = config

    @abstractmethod
    def fraction(self, progress: TrainState, epoch_fraction: float) -> float:
        """The share that is used up. At 1 the run ends."""

    @abstractmethod
    def _steps_between_validations(self, epoch_steps: int) -> int: ...

    def validation_due(self, progress: TrainState, epoch_steps: int) -> bool:
        usual = min(max(self._steps_between_validations(epoch_steps), _STEPS_BETWEEN[0]), _STEPS_BETWEEN[1])
        last = progress.history[-1]["step"] if progress.history else 0
        return progress.step - last >= (self.config.validate_every or usual)

    def share(self, progress: TrainState) -> float:
        """How far the schedules of the network's parts have come."""
        return progress.fraction

    def validation_took(self, seconds: float) -> None:  # noqa: B027
        """Only a budget in minutes needs to know."""

    def seconds_left(self, progress: TrainState) -> float | None:
        return progress.seconds * (1 / progress.fraction - 1) if progress.fraction else None

    def learning_rate(self, progress: TrainState) -> float:
        """For the step that comes next."""
        warmup = (progress.step + 1) / max(self.config.warmup, 1)
        if self.config.schedule == "constant":
            return self.config.learning_rate * min(warmup, 1)
        if self.config.schedule == "exponential":
            return self.config.learning_rate * min(warmup, 1) * self.config.decay_rate**progress.step
        return (
            self.config.learning_rate * min(max(warmup, progress.fraction / _WARMUP_SHARE), 1) * self._decay(progress)
        )

    def _decay(self, progress: TrainState) -> float:
        return 1 - progress.fraction


@final
class Steps(Budget):
    def __init__(self, config: TrainingConfig, steps: int) -> None:
        super().__init__(config)
        self.steps = steps

    def fraction(self, progress: TrainState, epoch_fraction: float) -> float:
        return progress.step / self.steps

    def _steps_between_validations(self, epoch_steps: int) -> int:
        return -(-self.steps // _VALIDATIONS)


@final
class Epochs(Budget):
    def __init__(self, config: TrainingConfig, epochs: int) -> None:
        super().__init__(config)
        self.epochs = epochs

    def fraction(self, progress: TrainState, epoch_fraction: float) -> float:
        return (progress.epoch + epoch_fraction) / self.epochs

    def _steps_between_validations(self, epoch_steps: int) -> int:
        return self.epochs * epoch_steps // _VALIDATIONS


@final
class Minutes(Budget):
    """Training ends early enough for what follows it, whose cost `closing` estimates from that of a validation."""

    _CLOSING_SHARE_AT_MOST = 0.3
    _TRAINING_PER_VALIDATION = 25  # seconds for each second, at least
    _SECONDS_BETWEEN_AT_MOST = 600

    def __init__(self, config: TrainingConfig, minutes: float, closing: Callable[[float], float]) -> None:
        super().__init__(config)
        self.seconds, self._closing = 60 * minutes, closing
        self._validation_seconds = 0.0
        self._origin: tuple[float, float] | None = None

    def fraction(self, progress: TrainState, epoch_fraction: float) -> float:
        # What is left of the schedule is spread over what is left of the time, so setting up uses none of it.
        self._origin = self._origin or (progress.seconds, progress.fraction)
        start, done = self._origin
        closing = self._validation_seconds + self._closing(self._validation_seconds)
        end = self.seconds - min(closing, self._CLOSING_SHARE_AT_MOST * self.seconds)
        return 1 if progress.seconds >= end else done + (1 - done) * (progress.seconds - start) / (end - start)

    def _steps_between_validations(self, epoch_steps: int) -> int:
        return epoch_steps

    def validation_due(self, progress: TrainState, epoch_steps: int) -> bool:
        if self.config.validate_every:
            return super().validation_due(progress, epoch_steps)
        usual = min(self.seconds / _VALIDATIONS, self._SECONDS_BETWEEN_AT_MOST)
        # The first validation may be slow by chance, and alone it would end the run far too early.
        spacing = self._TRAINING_PER_VALIDATION * self._validation_seconds
        gap = max(usual, min(spacing, self.seconds / 3) if len(progress.history) == 1 else spacing)
        last = progress.history[-1]["seconds"] if progress.history else (self._origin or (0, 0))[0]
        return progress.seconds - last >= gap and self.seconds - progress.seconds >= gap

    def validation_took(self, seconds: float) -> None:
        self._validation_seconds = seconds

    def seconds_left(self, progress: TrainState) -> float | None:
        return max(0, self.seconds - progress.seconds)


@final
class UntilStalled(Budget):
    def fraction(self, progress: TrainState, epoch_fraction: float) -> float:
        return float(progress.stalls >= self.config.patience)

    def _steps_between_validations(self, epoch_steps: int) -> int:
        return epoch_steps

    def share(self, progress: TrainState) -> float:
        return min(1, progress.step / _OPEN_STEPS)

    def _decay(self, progress: TrainState) -> float:
        return 0.5**progress.halvings


def choose_budget(config: TrainingConfig, closing: Callable[[float], float]) -> Budget:
    if config.minutes:
        return Minutes(config, config.minutes, closing)
    if config.steps:
        return Steps(config, config.steps)
    return Epochs(config, config.epochs) if config.epochs else UntilStalled(config)
