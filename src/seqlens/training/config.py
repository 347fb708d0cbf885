"""The `training` table of the configuration."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.option_names import option
from seqlens.core.registry import Settings

BUDGET_KEYS = ("minutes", "steps", "epochs")
MAX_ENSEMBLE = 64


class CommonTrainingConfig(Settings):
    """The keys that our own networks and pretrained models share: the budget, the batches, the rate and validation."""

    minutes: PositiveFloat | None = None
    """A budget in wall time, for the whole command. With no budget, training stops when validation stops improving."""
    steps: PositiveInt | None = None
    """A budget in steps of the optimiser."""
    epochs: PositiveInt | None = None
    """A budget in passes over the training data."""
    max_epochs: PositiveFloat | None = None
    """A budget in minutes also ends after this many passes, if they come first. `auto` sets it for few pairs."""
    seed: int = Field(1, ge=0, lt=2**32)
    """The seed of the first weights, the order of the batches and the dropout."""

    batch_tokens: PositiveInt = 2000
    """The most tokens in one batch, counted as its examples × its longest sequence."""
    accumulate: PositiveInt = 1
    """How many batches each process adds up the gradients of, for one step."""
    max_tokens: int = Field(1000, ge=1, le=MAX_TOKENS)
    """Pairs whose source or target has more tokens than this are left out of training, and counted."""
    main_share: float = Field(0.3, gt=0, lt=1)
    """With related pairs, the main data is repeated until it is about this share of an epoch."""

    learning_rate: PositiveFloat = 0.003
    """The learning rate before the warm-up and the schedule scale it."""
    warmup: NonNegativeInt = 50
    """The steps over which the learning rate rises at first. Under `decay` they take a tenth of the budget at most."""
    beta1: float = Field(0.9, ge=0, lt=1)
    """The decay rate of the optimiser's moving average of the gradients."""
    beta2: float = Field(0.98, ge=0, lt=1)
    """The decay rate of the moving average of the squared gradients, in Adam and SOAP."""
    epsilon: PositiveFloat = 1e-8
    """The term that Adam and SOAP add to the denominator of their update."""
    weight_decay: NonNegativeFloat = 0.05
    """Decoupled weight decay, as in AdamW. It applies to matrices only."""
    clip: NonNegativeFloat = 1.0
    """The gradient is scaled down to this norm if it is larger. With 0 it is never clipped."""
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    """The share of each target's probability that the loss spreads over the vocabulary."""
    average: float = Field(0.05, ge=0, le=0.5)
    """The model is a running mean of the weights over about this last share of the steps. With 0 there is no mean."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` computes in bfloat16 where the hardware has it. Weights and decoding are always float32."""

    metric: Literal["accuracy", "token_accuracy", "edit_error", "bleu", "chrf", "perplexity"] = "accuracy"
    """The score that each validation measures."""
    keep: Literal["best", "last"] = "best"
    """Whether the model gets the weights that last set a record in validation score or loss, or the final ones."""
    validate_every: PositiveInt | None = None
    """The steps between validations. By default a run validates about ten times, or once an epoch with no budget."""
    patience: PositiveInt = 6
    """With no budget, training stops after this many validations in a row without a better score or loss."""
    checkpoint_seconds: NonNegativeFloat = 120
    """The longest time between two checkpoints. One is also written after each validation."""

    @property
    def budget(self) -> tuple[float | None, ...]:
        """The values of all the keys that decide when the run ends."""
        return self.minutes, self.steps, self.epochs, self.patience

    @model_validator(mode="after")
    def _check_one_budget(self) -> Self:
        given = [option(key) for key in BUDGET_KEYS if getattr(self, key) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} are each a budget. Give only one.")
        return self


class TrainingConfig(CommonTrainingConfig):
    """All the keys of training, which our own networks have and the training loop reads."""

    restarts: PositiveInt = 1
    """Train from this many seeds, and keep the model that does best on the training data. They share `minutes`."""
    ensemble: int = Field(1, ge=1, le=MAX_ENSEMBLE)
    """Train this many networks from different seeds, and average their probabilities. They share `minutes`."""
    snapshots: int = Field(0, ge=0, le=100)
    """Keep the weights at this many moments, from the first to the last. The report charts the heads at each."""
    learn_held_out: bool = False
    """In an ensemble, all but the first network also learn the held-out pairs. The first alone is then scored."""
    remember: bool = False
    """Store each training input's commonest target, prefer the targets' words, and train on each pair once."""

    batch_size: PositiveInt | None = None
    """The most examples in one batch."""
    batching: Literal["like-lengths", "random"] = "like-lengths"
    """Whether a batch holds examples of similar length, which wastes less on padding, or random ones."""
    copy_variants: NonNegativeInt = 0
    """How many made-up pairs to add for each real one, by swapping letters that the target copies on both sides."""
    source_vectors: str | None = None
    """A text file of GloVe or word2vec, from which the source's embeddings start. `model.width` must be its width."""
    target_vectors: str | None = None
    """A file like `source_vectors`, from which the target's embeddings start."""

    optimizer: Literal["soap", "muon", "adam"] = "soap"
    """The optimiser of the hidden matrices. Embeddings and vectors always use Adam."""
    schedule: Literal["decay", "exponential", "constant"] = "decay"
    """Under `decay` the learning rate falls linearly to zero, or with no budget halves when validation stalls."""
    decay_rate: float = Field(0.9997, gt=0, le=1)
    """Under `exponential`, each step multiplies the learning rate by this, whatever the budget."""
    l2: NonNegativeFloat = 0
    """The sum of all squared weights, times this, is added to the loss."""
    l2_decay: float = Field(1, gt=0, le=1)
    """Each step multiplies `l2` by this."""
    mean_over: Literal["tokens", "padded"] = "tokens"
    """Whether the loss is divided by the number of target tokens, or by the examples × their longest target."""

    @model_validator(mode="after")
    def _check_one_use_of_seeds(self) -> Self:
        if self.restarts > 1 and self.ensemble > 1:
            raise ValueError(f"restarts keep one network, and {option('ensemble')} keeps them all. Give only one.")
        return self

    @property
    def learns_held_out(self) -> bool:
        """Whether some networks of the model learn from the held-out pairs, if there are any."""
        return self.learn_held_out and self.ensemble > 1
