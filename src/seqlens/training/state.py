"""The state of a training run. Together with the tensors, it is all that resuming needs."""

from typing import Any

from pydantic import BaseModel

_LOSS_MARGIN = 1e-3  # a loss that only creeps towards zero is no reason to go on
_STALLS_PER_HALVING = 2


class TrainState(BaseModel):
    """How far a run has come. It is stored as JSON in every checkpoint, so its fields must keep their names."""

    step: int = 0  # steps taken
    epoch: int = 0  # epochs finished
    position: int = 0  # batches done in the current epoch
    seconds: float = 0  # wall time of the whole command, added up over all its starts
    fraction: float = 0  # the share of the budget that is used; the run ends at 1
    tokens: int = 0  # target tokens trained on

    # The sum of each training loss since the last validation, and the target tokens that the sums cover.
    loss_sums: dict[str, float] = {}
    loss_tokens: int = 0

    best_score: float | None = None  # signed so that higher is better
    best_loss: float | None = None
    base: tuple[float, float] | None = None  # the signed score and the loss of a base model that must be beaten
    stalls: int = 0  # validations in a row that set no record
    halvings: int = 0  # how often stalls have halved the learning rate, which only a run without a budget heeds
    history: list[dict[str, Any]] = []  # a row for each validation, as in metrics.jsonl

    def reopen_for_new_budget(self) -> None:
        """Let the run go on under a new budget, which works out afresh how much of it is used."""
        self.fraction = 0
        self.stalls = 0

    def add_losses(self, loss_sums: dict[str, float], tokens: int) -> None:
        """Add the training losses of some steps to those since the last validation."""
        if loss_sums:
            self.loss_sums = {name: self.loss_sums.get(name, 0) + total for name, total in loss_sums.items()}
        self.loss_tokens += tokens

    def take_mean_losses(self) -> dict[str, float]:
        """Return each training loss per token since the last validation, and start the sums again."""
        means = {name: total / self.loss_tokens for name, total in self.loss_sums.items()}
        self.loss_sums = {}
        self.loss_tokens = 0
        return means

    def record_base(self, score: float, loss: float) -> None:
        """Note how the base model did. It sets no record, since training may first have to get worse."""
        self.base = (score, loss)

    def beats_base(self, score: float, loss: float) -> bool:
        """Return whether a validation is better than the base model's: in score, or at an equal score in loss."""
        if self.base is None:
            return True
        base_score, base_loss = self.base
        return (score, -loss) > (base_score, -base_loss)

    def record_validation(self, score: float, loss: float) -> bool:
        """Count a validation, and return whether it set a record in score or in loss. Either alone is noisy."""
        is_record = False
        if self.best_score is None or score > self.best_score:
            self.best_score = score
            is_record = True
        if self.best_loss is None or loss < self.best_loss - _LOSS_MARGIN:
            self.best_loss = loss
            is_record = True

        if is_record:
            self.stalls = 0
        else:
            self.stalls += 1
            if self.stalls % _STALLS_PER_HALVING == 0:
                self.halvings += 1
        return is_record
