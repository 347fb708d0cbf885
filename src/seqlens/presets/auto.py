"""The preset `auto`: the choices that follow from the data and the budget. They lie beneath every other preset.

The constants were chosen on the validation sets of the data in docs/results.md.
"""

import math
from dataclasses import dataclass

from seqlens.data.splits import DataStatistics, TextStatistics
from seqlens.data.task_spec import TaskSpec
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

_MAX_DROPOUT = 0.35
# No digit can be guessed from the others, so noise costs more in a calculation than in language.
_MAX_CALCULATION_DROPOUT = 0.1

_WORD_SCALE = 0.35  # of the embeddings, where most tokens are rare

_BLEU_WORDS = 4  # BLEU counts runs of up to this many


@dataclass(frozen=True)
class Machine:
    """What `auto` needs to know of the hardware."""

    gpu: bool
    flops: float  # the operations a second that training achieves


def choose(profile: DataStatistics, asked: TrainingConfig, machine: Machine, task: TaskSpec) -> Table:
    """Choose the tokens, the network, the training and the search.

    Args:
        profile: Statistics of the training data.
        asked: The user's training settings, which give the budget.
        machine: The hardware. The size of the network depends on it only for a budget in minutes, or for none.
        task: What the model reads and writes.

    Returns:
        A layer of the configuration.
    """
    tokens = choose_tokens(profile, task)
    target_tokens = tokens["target"]
    are_characters = tokens["source"]["kind"] == "characters" and target_tokens["kind"] == "characters"
    copies = are_characters and profile.copied > MOSTLY_COPIED and not task.is_text_only
    are_sentences = target_tokens["kind"] == "bpe" or are_unspaced_sentences(profile.target)

    target_length = mean_length(profile.target, target_tokens) + 1  # with the end token
    data_tokens = profile.examples * target_length
    subwords = 0
    if are_sentences:
        subwords = target_tokens.get("size", len(profile.target.alphabet))
    hidden, trained_tokens = _choose_size(asked, machine, target_length, data_tokens, subwords)
    epochs = trained_tokens / data_tokens
    batch = _choose_batch(asked, trained_tokens, data_tokens, target_length, are_sentences)
    steps = asked.steps or trained_tokens / batch

    model = {"dropout": _choose_dropout(epochs)} | _network(hidden, are_sentences)
    copy_variants = 0
    if copies:
        model["output"] = "pointer-generator"
        copy_variants = min(20, 20_000 // profile.examples)
    training = {
        "batch_tokens": 50 * math.ceil(batch / 50),
        # SOAP needs the fewest steps, but its eigenvectors are found on the host, which a GPU would wait for.
        "optimizer": "muon" if machine.gpu else "soap",
        "learning_rate": _choose_learning_rate(hidden, steps),
        "weight_decay": _choose_weight_decay(epochs, are_sentences),
        "copy_variants": copy_variants,
        "metric": _choose_metric(profile.target, are_sentences),
    }
    if is_calculation(profile) and not task.is_text_only:
        model["dropout"] = min(model["dropout"], _MAX_CALCULATION_DROPOUT)
        # The length of a result tells its first digit, so a batch of like lengths would pull the model one way.
        training["batching"] = "random"
    has_long_outputs = are_sentences or target_length > 10
    return {
        "tokens": tokens,
        "model": model,
        "training": training,
        "search": {"length_penalty": float(has_long_outputs)},
    }


def _choose_metric(target: TextStatistics, are_sentences: bool) -> str:
    """Choose BLEU for sentences that are long enough for it. In a script without spaces it counts characters."""
    if are_sentences and (target.words >= _BLEU_WORDS or target.lacks_spaces):
        return "bleu"
    return "accuracy"


def _choose_size(
    asked: TrainingConfig, machine: Machine, target_length: float, data_tokens: float, subwords: int
) -> tuple[int, float]:
    """Return the hidden size, and the number of target tokens that the budget will train it on."""
    if asked.steps:
        batch = min(asked.batch_tokens, (asked.batch_size or math.inf) * target_length)
        trained_tokens = asked.steps * (asked.accumulate * batch)
    elif asked.epochs:
        trained_tokens = asked.epochs * data_tokens
    else:
        # The operations are fixed: flops = 6 × (parameters + overhead) × tokens, with tokens = 3.2 × parameters.
        seconds = 60 * (asked.minutes or _OPEN_MINUTES)
        flops = max(seconds - _SECONDS_BESIDES_TRAINING, seconds / 4) * machine.flops
        product = flops / (_FLOPS_PER_PARAMETER * _TOKENS_PER_PARAMETER)
        affordable = math.sqrt(product + (_OVERHEAD_PARAMETERS / 2) ** 2) - _OVERHEAD_PARAMETERS / 2
        hidden = _nearest_hidden_size(affordable, data_tokens, subwords)
        trained_tokens = flops / (_FLOPS_PER_PARAMETER * (_parameters(hidden, subwords) + _OVERHEAD_PARAMETERS))
        if not asked.minutes:
            trained_tokens = min(trained_tokens, _OPEN_EPOCHS * data_tokens)
        return hidden, trained_tokens
    return _nearest_hidden_size(trained_tokens / _TOKENS_PER_PARAMETER, data_tokens, subwords), trained_tokens


def _nearest_hidden_size(affordable: float, data_tokens: float, subwords: int) -> int:
    """Return the size that comes nearest to as many parameters as both the budget and the data allow."""
    wanted = min(affordable, _PARAMETERS_PER_ROOT_TOKEN * math.sqrt(data_tokens))
    return min(_HIDDEN_SIZES, key=lambda hidden: abs(math.log(_parameters(hidden, subwords) / wanted)))


def _parameters(hidden: int, subwords: int) -> float:
    """Estimate how many parameters each token is multiplied by. The output layer's cost half as much."""
    if subwords:
        return 34 * hidden**2 + subwords * hidden / 2
    return 52 * hidden**2


def _choose_batch(
    asked: TrainingConfig, trained_tokens: float, data_tokens: float, target_length: float, are_sentences: bool
) -> float:
    """Return the tokens in a batch: at most an eighth of the data, but at least 16 examples."""
    batch: float = USUAL_BATCH
    if not asked.steps:
        batch = _clamp(trained_tokens / _STEPS_WANTED, USUAL_BATCH, _MAX_BATCH)
        if not are_sentences:  # whose large embeddings cost as much to update after a small batch
            batch = min(batch, max(trained_tokens / _STEPS_NEEDED, _MIN_BATCH))
    return max(min(batch, data_tokens / 8), 16 * target_length)


def _choose_learning_rate(hidden: int, steps: float) -> float:
    """Return a rate, to two digits, that is lower for a wide network and for a long run."""
    for_width = math.sqrt(128 / max(hidden, 128))
    for_length = min(1, (1500 / steps) ** 0.25)
    return float(f"{0.01 * for_width * for_length:.2g}")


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
