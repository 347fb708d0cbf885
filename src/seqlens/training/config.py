"""The `training` table of the configuration."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.registry import Settings

BUDGET_KEYS = ("minutes", "steps", "epochs")


class TrainingConfig(Settings):
    minutes: PositiveFloat | None = None
    """Wall time for the whole command. With no budget, training stops when validation stops improving."""
    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    seed: int = Field(1, ge=0, lt=2**32)
    restarts: PositiveInt = 1
    """Train from this many seeds, and keep the model that does best on the training data. They share `minutes`."""

    batch_tokens: PositiveInt = 2000
    """Examples × their longest sequence, at most, in one batch."""
    batch_size: PositiveInt | None = None
    """Examples, at most, in one batch."""
    batching: Literal["like-lengths", "random"] = "like-lengths"
    accumulate: PositiveInt = 1
    """Batches that each process adds up for one step."""
    max_tokens: int = Field(1000, ge=1, le=MAX_TOKENS)
    """Pairs with a longer side are left out of training, and counted."""
    copy_variants: NonNegativeInt = 0
    """Made-up pairs for each real one, with letters that the target copies swapped for others on both sides."""
    source_vectors: str | None = None
    """A text file of GloVe or word2vec, from which the source's embeddings start. `model.width` must be its width."""
    target_vectors: str | None = None

    optimizer: Literal["soap", "muon", "adam"] = "soap"
    """The rule for the hidden matrices. Embeddings and vectors always use Adam."""
    learning_rate: PositiveFloat = 0.003
    schedule: Literal["decay", "exponential", "constant"] = "decay"
    """`decay` falls linearly to zero over the budget. With no budget it halves when validation stalls."""
    decay_rate: float = Field(0.9997, gt=0, le=1)
    """Under `exponential`, each step multiplies the learning rate by this, whatever the budget."""
    warmup: NonNegativeInt = 50
    """Steps over which the learning rate rises; under `decay`, a tenth of the budget at most."""
    beta1: float = Field(0.9, ge=0, lt=1)
    beta2: float = Field(0.98, ge=0, lt=1)
    epsilon: PositiveFloat = 1e-8
    weight_decay: NonNegativeFloat = 0.05
    """Decoupled, on matrices only."""
    l2: NonNegativeFloat = 0
    """Adds this times the sum of all squared weights to the loss."""
    l2_decay: float = Field(1, gt=0, le=1)
    """Each step multiplies `l2` by this."""
    mean_over: Literal["tokens", "padded"] = "tokens"
    """The loss is divided by the target tokens, or by the examples × their longest target."""
    clip: NonNegativeFloat = 1.0
    """Largest norm of the gradient; 0 for no limit."""
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    average: float = Field(0.05, ge=0, le=0.5)
    """The model is a running mean of the weights over about this last share of the steps; 0 for the last weights."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` computes in bfloat16 where the hardware has it. Weights and decoding are always float32."""

    metric: Literal["accuracy", "token_accuracy", "edit_error", "bleu", "chrf", "perplexity"] = "accuracy"
    """The validation score."""
    keep: Literal["best", "last"] = "best"
    """The weights that become the model: those of the last record in validation, or those of the last step."""
    validate_every: PositiveInt | None = None
    """Steps between validations. By default about ten a budget, or else one an epoch."""
    patience: PositiveInt = 6
    """With no budget, stop after this many validations in a row without a better score or loss."""
    checkpoint_seconds: NonNegativeFloat = 120
    """Longest time between checkpoints. One is also written after each validation."""

    @property
    def budget(self) -> tuple[float | None, ...]:
        """All that decides when the run ends."""
        return self.minutes, self.steps, self.epochs, self.patience

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        given = [f"--{key}" for key in BUDGET_KEYS if getattr(self, key) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} are each a budget. Give only one.")
        return self
