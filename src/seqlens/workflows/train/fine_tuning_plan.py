"""Settling the configuration of a fine-tuning run. One that will not fit is refused before any weight is loaded."""

from typing import NamedTuple

import numpy as np
import torch

from seqlens.core.device import memory_of, useful_flops
from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import option, setting
from seqlens.data.batching import like_length_batches
from seqlens.data.corpus import Corpus
from seqlens.metrics.scoring import Scoring
from seqlens.presets import auto_fine_tuning as auto
from seqlens.pretrained.finetuning.base_model import load_tokenizer
from seqlens.pretrained.finetuning.memory import ModelSize
from seqlens.pretrained.finetuning.network import PretrainedNetwork
from seqlens.pretrained.hf.quiet import quietly
from seqlens.training.config import BUDGET_KEYS
from seqlens.training.updater import compute_type
from seqlens.workflows.config import Table, resolve_as
from seqlens.workflows.fine_tuning_config import FineTuningConfig, TunedTrainingConfig
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.options import TrainOptions

_GIGABYTE = 1e9
_MEASURED_PAIRS = 2000
_TRAINING_SHARE = 0.75  # of a budget in minutes
_FLOPS_A_PARAMETER = 6  # for one token, forward and backward
_LARGE_PRODUCTS_SPEED = 1.7  # beside those of our own small networks
_LOSS_BATCHES = 3  # on which the starting loss is measured
_LOSS_TOKENS = 200  # of each
_SMALLEST_RUN = {"batch_tokens": 100, "length": 30, "distinct_tokens": 1000}


class _DataSize(NamedTuple):
    """The training data in the model's tokens, estimated from a sample."""

    tokens: int  # on the longer side of each pair
    longest: int
    distinct_tokens: int


def choose_config(name: str, options: TrainOptions, data: TrainData, given: Table) -> FineTuningConfig:
    """Return the configuration of a new run, but for `with_schedule`. `given` is what the user has asked for."""
    asked = resolve_as(FineTuningConfig, given)
    device = options.distributed.device
    size = ModelSize.read(name)
    data_size = _measure(name, data, asked.training.max_tokens)

    def needed_bytes(lora: int, batch_tokens: int) -> float:
        return size.training_bytes(lora, batch_tokens, data_size.longest, data_size.distinct_tokens)

    request = auto.Request(
        tokens=0 if asked.training.steps else _tokens_of_run(asked.training, size, data_size.tokens, options),
        has_budget=any(getattr(asked.training, key) for key in BUDGET_KEYS),
        lora=asked.model.lora,
        memory=memory_of(device).free / options.distributed.sharing_memory,
        needed_bytes=needed_bytes,
    )
    metric = {"training": {"metric": Scoring(data.splits.valid, "words").main_metric}}
    config = resolve_as(FineTuningConfig, auto.choose(request), metric, given)

    lora = config.model.lora or 0
    memory = memory_of(device).total / options.distributed.sharing_memory
    needed = needed_bytes(lora, config.training.batch_tokens)
    if needed > memory:
        remedies = []
        if not lora and needed_bytes(auto.LORA_RANK, config.training.batch_tokens) <= memory:
            remedies.append(option("lora", auto.LORA_RANK))
        if needed_bytes(lora, 1) <= memory:
            remedies.append(f"a lower {setting('training.batch_tokens', 100)}")
        elif size.training_bytes(lora, **_SMALLEST_RUN) <= memory:
            remedies.append(f"shorter pairs, as with {setting('training.max_tokens', 100)}")
        raise _too_large(name, size, needed, memory, device, remedies)
    return config


def with_schedule(
    config: FineTuningConfig, network: PretrainedNetwork, corpus: Corpus, size: ModelSize, options: TrainOptions
) -> FineTuningConfig:
    """Add the rate, the dropout and any limit on the passes. They depend on how well the model knows the task."""
    training = config.training
    batches = like_length_batches(corpus.source_lengths, corpus.target_lengths, training.batch_tokens, None, seed=[0])
    nll = 0.0
    tokens = 0
    for rows in batches[:_LOSS_BATCHES]:
        rows = rows[: max(1, _LOSS_TOKENS // int(corpus.target_lengths[rows].max()))]
        nll += network.nll(corpus.batch(rows))
        tokens += int(corpus.target_lengths[rows].sum())
    epoch_tokens = int(np.maximum(corpus.source_lengths, corpus.target_lengths).sum())
    epochs = _tokens_of_run(training, size, epoch_tokens, options) / epoch_tokens
    loss = auto.loss_to_learn(nll / tokens, training.metric)
    chosen: Table = {}
    useful_epochs = auto.useful_epochs(loss, len(batches) / training.accumulate / options.distributed.size)
    if training.minutes and (training.max_epochs or useful_epochs) < epochs:
        epochs = training.max_epochs or useful_epochs
        chosen["max_epochs"] = epochs
    chosen["learning_rate"] = auto.learning_rate(network.typical_size, loss, epochs)
    layer = {"training": chosen, "model": {"dropout": auto.dropout(epochs)}}
    return resolve_as(FineTuningConfig, config.model_dump(), layer, options.overrides)


def refuse_too_large(name: str, options: TrainOptions) -> None:
    """Refuse a model that no settings and no data would make fit."""
    size = ModelSize.read(name)
    smallest = size.training_bytes(lora=1, **_SMALLEST_RUN)
    closing = size.closing_bytes()
    for needed, device in ((max(smallest, closing), options.distributed.device), (closing, torch.device("cpu"))):
        memory = memory_of(device).total
        if needed > memory:
            raise _too_large(name, size, needed, memory, device, remedies=[])


def _too_large(
    name: str, size: ModelSize, needed: float, memory: float, device: torch.device, remedies: list[str]
) -> SeqlensError:
    where = "this machine" if device.type == "cpu" else f"the device {device}"
    if not remedies:
        least = max(size.training_bytes(auto.LORA_RANK, **_SMALLEST_RUN), size.closing_bytes())
        millions = float(f"{0.8 * size.parameters * min(1, memory / least) / 1e6:.2g}")
        remedies = [f"a model of up to about {millions:,.0f} million parameters, with LoRA"]
    return SeqlensError(
        f"{name} has {size.parameters / 1e6:,.0f} million parameters, and fine-tuning it would take about "
        f"{needed / _GIGABYTE:,.1f} GB of memory. There are {memory / _GIGABYTE:,.1f} GB on {where}. "
        f"What would fit: {', or '.join(remedies)}."
    )


def _measure(name: str, data: TrainData, max_tokens: int) -> _DataSize:
    tokenizer = load_tokenizer(name)
    sample = data.splits.sample
    longest = max(sample, key=lambda example: max(len(example.source), len(example.target or "")))
    examples = [*sample[:: len(sample) // _MEASURED_PAIRS + 1], longest]
    with quietly():
        # Both sides are cut as sources, which is near enough and needs no languages.
        sources = tokenizer([example.source for example in examples])["input_ids"]
        targets = tokenizer([example.target or "" for example in examples])["input_ids"]
    lengths = np.maximum(list(map(len, sources)), list(map(len, targets))).clip(max=max_tokens)
    distinct = len({token for ids in [*sources, *targets] for token in ids})
    # A vocabulary grows about as the square root of the text.
    distinct = min(len(tokenizer), int(distinct * (data.splits.size / len(examples)) ** 0.5))
    return _DataSize(int(lengths.mean() * data.splits.size), int(lengths.max()), distinct)


def _tokens_of_run(training: TunedTrainingConfig, size: ModelSize, epoch_tokens: int, options: TrainOptions) -> float:
    """Estimate how many tokens the budget allows. It is no timing, which would make the choices vary between runs."""
    processes = options.distributed.size
    if training.steps:
        return training.steps * training.batch_tokens * training.accumulate * processes
    if not training.minutes:
        return (training.epochs or auto.EPOCHS_WITHOUT_BUDGET) * epoch_tokens
    device = options.distributed.device
    dtype = compute_type(training.for_loop(), device)
    flops = _LARGE_PRODUCTS_SPEED * useful_flops(device, dtype, has_kernels=True) * processes
    return _TRAINING_SHARE * 60 * training.minutes * flops / (_FLOPS_A_PARAMETER * size.layer_parameters)
