"""Budgets, which decide how long a run lasts, when it validates, and what its learning rate is on the way."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, final

from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.training.config import TrainingConfig
from seqlens.training.state import TrainState

_VALIDATIONS_PER_RUN = 10
_MIN_VALIDATION_INTERVAL = 100  # steps
_MAX_VALIDATION_INTERVAL = 2000
_MAX_WARMUP_FRACTION = 0.1  # of the budget, under the `decay` schedule
_OPEN_ENDED_STEPS = 2000  # what the schedules of a network's parts take for the whole of a run without a budget

# From the seconds of the budget and of one validation, to the seconds of all that follows the last step.
ClosingCost = Callable[[float, float], float]


class Budget(ABC):
    """The base class of the budgets. `choose_budget` makes the one that a configuration asks for."""

    def __init__(self, config: TrainingConfig) -> None:
        self.config = config

    @abstractmethod
    def fraction_used(self, state: TrainState, epoch_fraction: float) -> float:
        """Return the share of the budget that is used up. The run ends when it reaches 1.

        Args:
            state: How far the run has come.
            epoch_fraction: The share of the current epoch that is done.
        """

    def learning_rate(self, state: TrainState) -> float:
        """Return the learning rate of the next step: the peak rate × a linear warm-up × the schedule's decay."""
        config = self.config
        warmup = (state.step + 1) / max(config.warmup, 1)
        if config.schedule == "constant":
            decay = 1.0
        elif config.schedule == "exponential":
            decay = config.decay_rate**state.step
        else:
            warmup = max(warmup, state.fraction / _MAX_WARMUP_FRACTION)
            decay = self._decay_factor(state)
        return config.learning_rate * min(warmup, 1) * decay

    def schedule_progress(self, state: TrainState) -> float:
        """Return how far training has come, from 0 to 1, for the parts of a network that follow a schedule."""
        return state.fraction

    def validation_due(self, state: TrainState, steps_per_epoch: int) -> bool:
        """Return whether enough steps have passed since the last validation."""
        interval = self.config.validate_every
        if interval is None:
            interval = self._validation_interval(steps_per_epoch)
            interval = min(max(interval, _MIN_VALIDATION_INTERVAL), _MAX_VALIDATION_INTERVAL)
        last_step = state.history[-1]["step"] if state.history else 0
        return state.step - last_step >= interval

    def record_validation_time(self, seconds: float) -> None:  # noqa: B027
        """Note how long the latest validation took. Only a budget in minutes needs to know."""

    def seconds_left(self, state: TrainState) -> float | None:
        """Estimate how much longer the run will take, or return None if that cannot be known."""
        if state.fraction == 0:
            return None
        return state.seconds * (1 / state.fraction - 1)

    def _validation_interval(self, steps_per_epoch: int) -> int:
        """Return the steps that this budget would like between two validations."""
        return steps_per_epoch

    def _decay_factor(self, state: TrainState) -> float:
        """Return what the `decay` schedule multiplies the learning rate by."""
        return 1 - state.fraction


@final
class StepBudget(Budget):
    """A fixed number of steps."""

    def __init__(self, config: TrainingConfig, steps: int) -> None:
        super().__init__(config)
        self.steps = steps

    def fraction_used(self, state: TrainState, epoch_fraction: float) -> float:
        return state.step / self.steps

    def _validation_interval(self, steps_per_epoch: int) -> int:
        return math.ceil(self.steps / _VALIDATIONS_PER_RUN)


@final
class EpochBudget(Budget):
    """A fixed number of passes over the data."""

    def __init__(self, config: TrainingConfig, epochs: int) -> None:
        super().__init__(config)
        self.epochs = epochs

    def fraction_used(self, state: TrainState, epoch_fraction: float) -> float:
        return (state.epoch + epoch_fraction) / self.epochs

    def _validation_interval(self, steps_per_epoch: int) -> int:
        return self.epochs * steps_per_epoch // _VALIDATIONS_PER_RUN


class _LoopStart(NamedTuple):
    """Where a run stood when this process entered the training loop."""

    step: int
    seconds: float
    fraction: float


@final
class TimeBudget(Budget):
    """A wall time for the whole command. Training ends early enough for the final scores and the report to fit in.

    Args:
        config: The `training` table of the configuration.
        minutes: The wall time.
        closing_cost: Says how early training must end.
    """

    _MAX_START_FRACTION = 0.6  # of the wall time
    _MIN_TRAINING_PER_VALIDATION = 25  # seconds of training for each second of validation
    _MAX_SECONDS_BETWEEN_VALIDATIONS = 600  # unless validation is too slow for that
    # Unless the run is very short. A model that has barely begun writes up to the limit, which is slow.
    _MIN_SECONDS_BETWEEN_VALIDATIONS = 15

    def __init__(self, config: TrainingConfig, minutes: float, closing_cost: ClosingCost) -> None:
        super().__init__(config)
        self.seconds = 60 * minutes
        self._closing_cost = closing_cost
        self._validation_seconds = 0.0
        self._start: _LoopStart | None = None

    def fraction_used(self, state: TrainState, epoch_fraction: float) -> float:
        if self._start is None:
            self._start = _LoopStart(state.step, state.seconds, state.fraction)
            self._warn_of_slow_start(state)
        start = self._start

        deadline = self.seconds - self._closing_cost(self.seconds, self._validation_seconds)
        step_seconds = (state.seconds - start.seconds) / max(state.step - start.step, 1)
        if state.seconds + step_seconds >= deadline:  # a step on long texts takes seconds
            return 1
        # What is left of the schedule is spread over what is left of the time, so setting up uses none of it.
        used = start.fraction + (1 - start.fraction) * (state.seconds - start.seconds) / (deadline - start.seconds)
        if self.config.max_epochs:
            return max(used, (state.epoch + epoch_fraction) / self.config.max_epochs)
        return used

    def validation_due(self, state: TrainState, steps_per_epoch: int) -> bool:
        """Return whether enough time has passed since the last validation, and as much is left before the end."""
        if self.config.validate_every:
            return super().validation_due(state, steps_per_epoch)

        usual_interval = min(self.seconds / _VALIDATIONS_PER_RUN, self._MAX_SECONDS_BETWEEN_VALIDATIONS)
        usual_interval = max(usual_interval, min(self.seconds / 4, self._MIN_SECONDS_BETWEEN_VALIDATIONS))
        affordable_interval = self._MIN_TRAINING_PER_VALIDATION * self._validation_seconds
        if len(state.history) == 1:
            # The first validation may be slow by chance, and alone it would end the run far too early.
            affordable_interval = min(affordable_interval, self.seconds / 3)
        interval = max(usual_interval, affordable_interval)

        last_seconds = 0.0
        if state.history:
            last_seconds = state.history[-1]["seconds"]
        elif self._start is not None:
            last_seconds = self._start.seconds
        return state.seconds - last_seconds >= interval and self.seconds - state.seconds >= interval

    def record_validation_time(self, seconds: float) -> None:
        self._validation_seconds = seconds

    def seconds_left(self, state: TrainState) -> float | None:
        return max(0, self.seconds - state.seconds)

    def _warn_of_slow_start(self, state: TrainState) -> None:
        if state.step == 0 and state.seconds > self._MAX_START_FRACTION * self.seconds:
            log.warning(
                f"Starting up and preparing the data took {state.seconds:.0f} of the budget's {self.seconds:g} "
                f"seconds. The model will learn little, and the run may take longer. Raise {option('minutes')}."
            )


@final
class EarlyStopping(Budget):
    """No budget. The learning rate halves as validation stalls, and `patience` stalls in a row end the run."""

    def fraction_used(self, state: TrainState, epoch_fraction: float) -> float:
        if state.stalls >= self.config.patience:
            return 1.0
        return 0.0

    def schedule_progress(self, state: TrainState) -> float:
        return min(1, state.step / _OPEN_ENDED_STEPS)

    def _decay_factor(self, state: TrainState) -> float:
        return 0.5**state.halvings


def choose_budget(config: TrainingConfig, closing_cost: ClosingCost) -> Budget:
    """Make the budget that the configuration asks for. Only a `TimeBudget` uses `closing_cost`."""
    if config.minutes:
        return TimeBudget(config, config.minutes, closing_cost)
    if config.steps:
        return StepBudget(config, config.steps)
    if config.epochs:
        return EpochBudget(config, config.epochs)
    return EarlyStopping(config)
