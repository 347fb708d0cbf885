"""Asking `auto` for its choices, and fitting them to the preset and the settings that the user gave."""

from dataclasses import replace
from typing import NamedTuple

from seqlens.core.device import useful_flops
from seqlens.core.errors import SeqlensError
from seqlens.data.splits import DataStatistics
from seqlens.models.config import ModelConfig
from seqlens.nn.kernels.library import prepare_for_training
from seqlens.presets import auto
from seqlens.presets.architectures import FULL_SIZES, FullSize
from seqlens.presets.auto_edits import choose_edits, suits_edits
from seqlens.training.updater import compute_type
from seqlens.workflows.config import Config, Table, combine, flatten, look_up, preset_layer, resolve
from seqlens.workflows.folder.spec import build_network
from seqlens.workflows.folder.summary import count_parameters
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.ensemble import count_cores
from seqlens.workflows.train.options import TrainOptions
from seqlens.workflows.train.tokens import without_changes_to_symbols

_WIDTH_KEYS = (".hidden", ".output_width", ".feed_forward", "model.width", "_vectors")
_TINY_VOCABULARY = 8


class Defaults(NamedTuple):
    """What `auto` has chosen for a run.

    Attributes:
        layer: What lies beneath the preset.
        options: The run's options. Widths that `auto` has scaled are among their overrides, since beneath those they
            would be lost wherever the user changes a stack's kind.
    """

    layer: Table
    options: TrainOptions


def measure(data: TrainData) -> DataStatistics:
    """Return the statistics of the data. The numbers of a generated task are only the names of its symbols."""
    profile = data.splits.statistics()
    if data.generator is None:
        return profile
    return replace(profile, target=replace(profile.target, varied_numbers=0))


def choose_defaults(options: TrainOptions, profile: DataStatistics, is_new: bool) -> Defaults:
    """Return the choices for this data, budget and machine.

    Args:
        options: What the user asked for.
        profile: The statistics of the data.
        is_new: Whether the whole network is to be chosen. Otherwise another model gives it, or its encoder.
    """
    request = _request(options, profile)
    if options.preset == "auto":
        return Defaults(_for_auto(options, request, is_new), options)
    if options.preset not in FULL_SIZES:
        return Defaults(_for_preset(options, auto.choose_soft(request)), options)

    full = FULL_SIZES[options.preset]
    widths = _widths(resolve(preset_layer(options.preset)).model, full.width, full.hidden)
    widths["training"] = {"learning_rate": full.learning_rate}
    defaults = Defaults(combine(_for_preset(options, auto.choose_soft(request)), widths), options)
    if not is_new or any(key.endswith(_WIDTH_KEYS) for key, _ in flatten(options.overrides)):
        return defaults
    return _scaled(defaults, request, full)


def _request(options: TrainOptions, profile: DataStatistics) -> auto.Request:
    device = options.distributed.device
    training = options.training_config({"training": {"batch_tokens": auto.USUAL_BATCH}})
    dtype = compute_type(training, device)
    flops = options.distributed.size * useful_flops(device, dtype, prepare_for_training(device, dtype))
    machine = auto.Machine(gpu=device.type != "cpu", flops=flops, cores=count_cores(options.distributed))
    # A step takes the batches of all the processes.
    training = training.model_copy(update={"accumulate": training.accumulate * options.distributed.size})
    return auto.Request(profile, training, machine, options.task)


def _for_auto(options: TrainOptions, request: auto.Request, is_new: bool) -> Table:
    if is_new and _leaves_network_open(options) and suits_edits(request):
        layer = _with_asked_symbols(options, choose_edits(request))
        if look_up(options.overrides, "training", "patience") is not None:
            layer["training"].pop("steps", None)  # the user wants validation to end the run
        return layer
    layer = _with_asked_symbols(options, auto.choose_soft(request))
    if "output" in layer["model"] and not (is_new and _allows_copying(options, layer)):
        del layer["model"]["output"]
    return layer


def _leaves_network_open(options: TrainOptions) -> bool:
    """Return whether the user's settings would suit any network. Most are meant for the usual one."""
    keys = [key for key, _ in flatten(options.overrides) if key != "model.dropout"]
    return not any(key.startswith(("model", "tokens")) or key.endswith("_vectors") for key in keys)


def _allows_copying(options: TrainOptions, layer: Table) -> bool:
    """Return whether the user's settings go with the copying that `auto` chose, which needs equal tokens."""
    if not options.is_valid_over(layer):
        return False
    tokens = options.resolve(layer).tokens
    return tokens.source == tokens.target


def _for_preset(options: TrainOptions, layer: Table) -> Table:
    """Leave the network to a preset that describes its own."""
    return _with_asked_symbols(options, layer) | {"model": {"dropout": layer["model"]["dropout"]}}


def _with_asked_symbols(options: TrainOptions, layer: Table) -> Table:
    return layer | {"tokens": without_changes_to_symbols(options, layer["tokens"])}


def _scaled(at_full_size: Defaults, request: auto.Request, full: FullSize) -> Defaults:
    """Scale all the widths of a preset by one factor."""
    options = at_full_size.options
    config = options.resolve(at_full_size.layer)
    hidden, layer = auto.choose_scaled(request, full, _count_parameters(config))
    widths = _widths(config.model, hidden * full.width // full.hidden, hidden)
    scaled = Defaults(_for_preset(options, layer), options.with_overrides(widths))
    try:
        _count_parameters(scaled.options.resolve(scaled.layer))
    except SeqlensError:  # as with more heads than these widths have room for
        return at_full_size
    return scaled


def _widths(model: ModelConfig, width: int, hidden: int) -> Table:
    table: Table = {"width": width}
    for name in ("encoder", "decoder"):
        stack = getattr(model, name)
        if hasattr(stack, "hidden"):
            table[name] = {"kind": stack.kind, "hidden": hidden}
    return {"model": table}


def _count_parameters(config: Config) -> int:
    return count_parameters(build_network(config, _TINY_VOCABULARY, _TINY_VOCABULARY))
