"""The preset `auto`: the choices that follow from the data and the budget. They lie beneath every other preset.

The constants were chosen on the validation sets of the data in docs/results.md.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from seqlens.core.device import THREAD_SCALING
from seqlens.data.splits import DataStatistics
from seqlens.data.task_spec import TaskSpec
from seqlens.presets.architectures import FullSize
from seqlens.presets.auto_tokens import (
    MOSTLY_COPIED,
    Table,
    are_unspaced_sentences,
    choose_tokens,
    is_calculation,
    mean_length,
)
from seqlens.training.config import TrainingConfig

USUAL_BATCH = 1000  # tokens
_MAX_BATCH = 8000
_STEPS_WANTED = 3000
# A short run on words takes smaller batches, down to this many tokens, for the sake of this many steps.
_MIN_BATCH = 500
_STEPS_NEEDED = 1000

_HIDDEN_SIZES = (64, 96, 128, 160, 192, 256, 320, 384, 512, 768)
_FLOPS_PER_PARAMETER = 6  # for one token, forward and backward
_OVERHEAD_PARAMETERS = 400_000  # whatever its size, a network takes as long as if it had this many more
_SECONDS_BESIDES_TRAINING = 8  # for starting up, the final scores and the report
_TOKENS_PER_PARAMETER = 3.2  # to train on, where time is what limits the size of a model
_PARAMETERS_PER_ROOT_TOKEN = 6000  # where the data is what limits it

# A run without a budget is sized as if it had the smaller of these.
_OPEN_EPOCHS = 30
_OPEN_MINUTES = 30

_MAX_RATE = 0.01  # of learning, for a narrow network in a short run
_MAX_DROPOUT = 0.35
# No digit can be guessed from the others, so noise costs more in a calculation than in language.
_MAX_CALCULATION_DROPOUT = 0.1

_WORD_SCALE = 0.35  # of the embeddings, where most tokens are rare

_BLEU_WORDS = 4  # BLEU counts runs of up to this many
_PROSE_CHARACTERS = 3.5  # for each word, with its space; phones are shorter


@dataclass(frozen=True)
class Machine:
    """What `auto` needs to know of the hardware."""

    gpu: bool
    flops: float  # the operations a second that training achieves
    cores: int = 1  # how many networks can train at once

    @property
    def core_flops(self) -> float:
        """The operations a second for each of those networks."""
        return self.flops / self.cores**THREAD_SCALING


@dataclass(frozen=True)
class Request:
    """All that `auto` chooses from.

    Attributes:
        profile: Statistics of the training data.
        asked: The user's training settings, which give the budget.
        machine: The hardware. The size of the network depends on it only for a budget in minutes, or for none.
        task: What the model reads and writes.
    """

    profile: DataStatistics
    asked: TrainingConfig
    machine: Machine
    task: TaskSpec

    @cached_property
    def tokens(self) -> dict[str, Table]:
        return choose_tokens(self.profile, self.task)

    @property
    def copies(self) -> bool:
        """Whether the targets mostly repeat their sources' characters."""
        are_characters = all(side["kind"] == "characters" for side in self.tokens.values())
        return are_characters and self.profile.copied > MOSTLY_COPIED and not self.task.is_text_only

    @property
    def are_sentences(self) -> bool:
        return self.tokens["target"]["kind"] == "bpe" or are_unspaced_sentences(self.profile.target)

    @property
    def target_length(self) -> float:
        """The mean number of tokens in a target, with the end token."""
        return mean_length(self.profile.target, self.tokens["target"]) + 1

    @property
    def data_tokens(self) -> float:
        return self.profile.examples * self.target_length

    @property
    def subwords(self) -> int:
        """The size of the target's vocabulary, if it is large enough to matter."""
        if not self.are_sentences:
            return 0
        return int(self.tokens["target"].get("size", len(self.profile.target.alphabet)))


def choose_soft(request: Request) -> Table:
    """Return a layer of the configuration whose network has soft attention."""
    hidden, trained_tokens = _choose_size(request, 34 if request.are_sentences else 52)
    layer = _choose_training(request, trained_tokens, _MAX_RATE * math.sqrt(128 / max(hidden, 128)))
    layer["model"] |= _network(hidden, request.are_sentences)
    if request.copies:
        layer["model"]["output"] = "pointer-generator"
    return layer


def choose_scaled(request: Request, full: FullSize, parameters: int) -> tuple[int, Table]:
    """Return the hidden size and a layer for a preset's network, which has these parameters at its full size."""
    hidden, trained_tokens = _choose_size(request, parameters / full.hidden**2)
    rate = min(full.learning_rate * (full.hidden / hidden) ** full.rate_exponent, _MAX_RATE)
    layer = _choose_training(request, trained_tokens, rate)
    layer["model"]["dropout"] = round(full.dropout_share * layer["model"]["dropout"], 2)
    return hidden, layer


def _choose_training(request: Request, trained_tokens: float, short_run_rate: float) -> Table:
    """Choose all but the network."""
    profile = request.profile
    epochs = trained_tokens / request.data_tokens
    batch = _choose_batch(request, trained_tokens)
    steps = request.asked.steps or trained_tokens / batch

    model = {"dropout": _choose_dropout(epochs)}
    training = {
        "batch_tokens": 50 * math.ceil(batch / 50),
        # SOAP needs the fewest steps, but its eigenvectors are found on the host, which a GPU would wait for.
        "optimizer": "muon" if request.machine.gpu else "soap",
        "learning_rate": _choose_learning_rate(short_run_rate, steps),
        "weight_decay": _choose_weight_decay(epochs, request.are_sentences),
        "copy_variants": min(20, 20_000 // profile.examples) if request.copies else 0,
        "metric": _choose_metric(request),
    }
    if is_calculation(profile) and not request.task.is_text_only:
        model["dropout"] = min(model["dropout"], _MAX_CALCULATION_DROPOUT)
        # The length of a result tells its first digit, so a batch of like lengths would pull the model one way.
        training["batching"] = "random"
    has_long_outputs = request.are_sentences or request.target_length > 10
    return {
        "tokens": request.tokens,
        "model": model,
        "training": training,
        "search": {"length_penalty": float(has_long_outputs)},
    }


def _choose_metric(request: Request) -> str:
    """Choose BLEU for sentences that are long enough for it. In a script without spaces it counts characters."""
    target = request.profile.target
    # Sentences that are too few for subwords are spelled out, and no more likely to be right as a whole.
    is_spelled_prose = (
        request.tokens["target"]["kind"] == "characters"
        and target.characters >= _PROSE_CHARACTERS * target.words
        and not (target.lacks_spaces or is_calculation(request.profile) or request.task.is_text_only)
    )
    if (request.are_sentences or is_spelled_prose) and (target.words >= _BLEU_WORDS or target.lacks_spaces):
        return "bleu"
    return "accuracy"


def _choose_size(request: Request, per_square: float) -> tuple[int, float]:
    """Return the hidden size, and the number of target tokens that the budget will train it on.

    Args:
        request: The data, the budget and the machine.
        per_square: The network's parameters, without its vocabularies, divided by the square of its hidden size.
    """
    asked = request.asked

    def parameters(hidden: int) -> float:
        return per_square * hidden**2 + request.subwords * hidden / 2  # those of the output layer cost half as much

    def nearest_size(affordable: float) -> int:
        wanted = min(affordable, _PARAMETERS_PER_ROOT_TOKEN * math.sqrt(request.data_tokens))
        return min(_HIDDEN_SIZES, key=lambda hidden: abs(math.log(parameters(hidden) / wanted)))

    if asked.steps:
        batch = min(asked.batch_tokens, (asked.batch_size or math.inf) * request.target_length)
        trained_tokens = asked.steps * (asked.accumulate * batch)
    elif asked.epochs:
        trained_tokens = asked.epochs * request.data_tokens
    else:
        # The operations are fixed: flops = 6 × (parameters + overhead) × tokens, with tokens = 3.2 × parameters.
        flops = training_seconds(asked) * request.machine.flops / asked.ensemble
        product = flops / (_FLOPS_PER_PARAMETER * _TOKENS_PER_PARAMETER)
        hidden = nearest_size(math.sqrt(product + (_OVERHEAD_PARAMETERS / 2) ** 2) - _OVERHEAD_PARAMETERS / 2)
        trained_tokens = flops / (_FLOPS_PER_PARAMETER * (parameters(hidden) + _OVERHEAD_PARAMETERS))
        if not asked.minutes:
            trained_tokens = min(trained_tokens, _OPEN_EPOCHS * request.data_tokens)
        return hidden, trained_tokens
    return nearest_size(trained_tokens / _TOKENS_PER_PARAMETER), trained_tokens


def training_seconds(asked: TrainingConfig) -> float:
    """Return the seconds that a budget in minutes leaves for training, or that a run without a budget is sized for."""
    seconds = 60 * (asked.minutes or _OPEN_MINUTES)
    return max(seconds - _SECONDS_BESIDES_TRAINING, seconds / 4)


def _choose_batch(request: Request, trained_tokens: float) -> float:
    """Return the tokens in a batch: at most an eighth of the data, but at least 16 examples."""
    batch: float = USUAL_BATCH
    if not request.asked.steps:
        batch = _clamp(trained_tokens / _STEPS_WANTED, USUAL_BATCH, _MAX_BATCH)
        if not request.are_sentences:  # whose large embeddings cost as much to update after a small batch
            batch = min(batch, max(trained_tokens / _STEPS_NEEDED, _MIN_BATCH))
    return max(min(batch, request.data_tokens / 8), 16 * request.target_length)


def _choose_learning_rate(short_run_rate: float, steps: float) -> float:
    """Return a rate, to two digits, that is lower for a long run."""
    return float(f"{short_run_rate * min(1, (1500 / steps) ** 0.25):.2g}")


def _choose_weight_decay(epochs: float, are_sentences: bool) -> float:
    """Return more decay the more often the data is repeated. It also wears away the random vectors of rare words."""
    least = 0.15 if are_sentences else 0.05
    return round(_clamp(0.05 * math.sqrt(epochs), least, 0.3), 2)


def _choose_dropout(epochs: float) -> float:
    """Return more dropout the more often the data is repeated."""
    if epochs <= 4:
        return 0.0
    return round(min(0.12 * math.log2(epochs / 4), _MAX_DROPOUT), 2)


def _network(hidden: int, are_sentences: bool) -> Table:
    """Describe an attentional LSTM, which within minutes learns more than a Transformer of the same cost.

    Its score is bilinear, so that the report can split it into terms.
    """
    inputs: Table = {"width": hidden // 2}
    encoder_layers = 2
    if are_sentences:
        inputs = {"width": hidden, "inputs": {"kind": "embedded", "scale": _WORD_SCALE}}
        encoder_layers = 1
    return inputs | {
        "encoder": {"kind": "recurrent", "layers": encoder_layers, "hidden": hidden, "shortcuts": True},
        "decoder": {"kind": "recurrent", "hidden": hidden},
        "attention": {"score": "scaled", "heads": 4},
    }


def _clamp(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)
