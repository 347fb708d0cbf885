"""Where a run stands. With the tensors, this is all that resuming needs."""

from typing import Any

from pydantic import BaseModel

_LOSS_MARGIN = 1e-3  # a loss that only creeps towards zero is no reason to go on
_STALLS_PER_HALVING = 2


class TrainState(BaseModel):
    step: int = 0
    epoch: int = 0  # those finished
    position: int = 0  # batches done in this epoch
    seconds: float = 0  # of the whole command, over all its starts
    fraction: float = 0  # of the budget
    tokens: int = 0

    # Since the last validation:
    loss_sums: dict[str, float] = {}
    loss_tokens: int = 0

    best_score: float | None = None  # signed so that higher is better
    best_loss: float | None = None
    stalls: int = 0
    halvings: int = 0
    history: list[dict[str, Any]] = []

    def reopen(self) -> None:
        """For a new budget, which works out afresh how much of it is used."""
        self.fraction, self.stalls = 0, 0

    def judge(self, score: float, loss: float) -> bool:
        """Note a validation. Weights are kept if they set a record in score or in loss, as either alone is noisy."""
        better_score = self.best_score is None or score > self.best_score
        better_loss = self.best_loss is None or loss < self.best_loss - _LOSS_MARGIN
        self.best_score = score if better_score else self.best_score
        self.best_loss = loss if better_loss else self.best_loss
        self.stalls = 0 if better_score or better_loss else self.stalls + 1
        self.halvings += self.stalls > 0 and self.stalls % _STALLS_PER_HALVING == 0
        return self.stalls == 0
