"""What `auto` chooses for fine-tuning a pretrained model, from the data, the budget and the memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

LORA_RANK = 16
_BEAM = 4

_MIN_STEP_TOKENS = 500  # with fewer, the optimiser takes much of a step's time on a CPU
_MAX_STEP_TOKENS = 8000
_MIN_BATCH_TOKENS = 100
_ENOUGH_STEPS = 1500
EPOCHS_WITHOUT_BUDGET = 8
_SHARE_OF_MEMORY = 0.8

# These rates are shares of a weight's root mean square.
_RATE_FOR_EACH_NAT = 0.0025
_MIN_RATE = 0.0005
_MAX_RATE = 0.006
_MIN_EPOCHS = 2  # fewer passes than this allow no higher rate

_MAX_SENTENCE_LOSS = 1.25
_MIN_USEFUL_EPOCHS = 3
_EPOCHS_FOR_A_SQUARED_NAT = 3
_MIN_USEFUL_STEPS = 150
_FEW_EPOCHS = 4
_LOW_DROPOUT = 0.02


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the choice of the batches and of LoRA depends on.

    Attributes:
        tokens: About how many tokens the run will train on, or 0 if its budget is in steps.
        has_budget: Whether the run has one, so that its learning rate falls to zero.
        lora: The rank that the user asked for, 0 for full training, or None.
        memory: The bytes that are free.
        needed_bytes: From a rank and the tokens of a batch, to the bytes that training takes.
    """

    tokens: float
    has_budget: bool
    lora: int | None
    memory: float
    needed_bytes: Callable[[int, int], float]


def choose(request: Request) -> dict[str, Any]:
    """Return the layer of `auto`, without the learning rate, which depends on the weights."""
    step_tokens = int(min(max(request.tokens / _ENOUGH_STEPS, _MIN_STEP_TOKENS), _MAX_STEP_TOKENS))
    room = _SHARE_OF_MEMORY * request.memory

    # LoRA is hardly quicker, is as good on a task that the model knows, and learns a new one more slowly.
    lora = request.lora
    if lora is None:
        lora = 0 if request.needed_bytes(0, _MIN_STEP_TOKENS) <= room else LORA_RANK

    # A step that does not fit is taken in several batches.
    batch_tokens = step_tokens
    accumulate = 1
    while request.needed_bytes(lora, batch_tokens) > room and batch_tokens >= 2 * _MIN_BATCH_TOKENS:
        batch_tokens //= 2
        accumulate *= 2

    training = {
        "batch_tokens": batch_tokens,
        "accumulate": accumulate,
        "weight_decay": 0.0,  # it would pull the weights away from what they know
        "label_smoothing": 0.0,
        "warmup": 20,
        "patience": 4,
    }
    if request.has_budget:
        training["average"] = 0.0  # the last steps are tiny anyway, and the mean is a copy of the weights
    return {"model": {"lora": lora}, "training": training}


def choose_beam(own: int) -> int:
    """Return the beam for a model whose generation settings have this one. Most that are greedy just name none."""
    return own if own > 1 else _BEAM


def loss_to_learn(loss: float, metric: str) -> float:
    """Return how much of the starting loss calls for long and quick training.

    Sentences can be put in many ways. A new style of them is learned in one pass, and the loss that is left can only be
    learned by heart.
    """
    if metric in ("bleu", "chrf"):
        return min(loss, _MAX_SENTENCE_LOSS)
    return loss


def useful_epochs(loss: float, steps_an_epoch: float) -> float:
    """Return after how many passes a model with this starting loss would only learn its pairs by heart."""
    return round(max(_MIN_USEFUL_EPOCHS, _EPOCHS_FOR_A_SQUARED_NAT * loss**2, _MIN_USEFUL_STEPS / steps_an_epoch), 1)


def dropout(epochs: float) -> float | None:
    """Return the rate of dropout, or None for the model's own. In a few passes that mostly slows the learning."""
    return _LOW_DROPOUT if epochs <= _FEW_EPOCHS else None


def learning_rate(typical_size: float, loss: float, epochs: float) -> float:
    """Return the rate of the median matrix. A model that knows the task should move little, and more so in many passes.

    Args:
        typical_size: The root mean square of that matrix.
        loss: The base model's loss on the training data, in nats a token.
        epochs: About how many passes over the data the run will make.
    """
    relative = _RATE_FOR_EACH_NAT * loss / math.sqrt(max(epochs, _MIN_EPOCHS))
    rate = typical_size * min(max(relative, _MIN_RATE), _MAX_RATE)
    return float(f"{rate:.2g}")
