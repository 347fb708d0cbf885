"""Writing and reading checkpoints and weights. Both are safetensors files, so that opening one runs no code."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from safetensors import safe_open
from torch import Tensor

from seqlens.core.files import write_bytes
from seqlens.models.network import Network
from seqlens.training.state import TrainState

_STATE_KEY = "progress"  # in the checkpoint's metadata


def save_checkpoint(path: Path, state: TrainState, tensors: Mapping[str, Tensor]) -> None:
    """Write all that resuming needs.

    It is one file, so that no crash can leave the weights of one step with the optimiser of another.

    Args:
        path: The file to replace.
        state: The step, the position in the data and the history of validations.
        tensors: The weights, their average and the optimiser's state, from `Updater.tensors`.
    """
    write_bytes(path, _serialize(tensors, {_STATE_KEY: state.model_dump_json()}))


def load_checkpoint(path: Path, into: Mapping[str, Tensor]) -> TrainState:
    """Copy a checkpoint's tensors into the live tensors of the same names, and return its state."""
    with safe_open(path, "pt") as file:
        names = file.keys()
        _copy_into(into, {name: file.get_tensor(name) for name in names})
        return TrainState.model_validate_json(file.metadata()[_STATE_KEY])


def save_weights(path: Path, network: Network) -> None:
    """Write a network's parameters and buffers."""
    write_bytes(path, _serialize(_weights(network)))


def load_weights(path: Path, into: Network) -> None:
    """Copy saved parameters and buffers into a network of the same shape."""
    _copy_into(_weights(into), safetensors.torch.load(path.read_bytes()))


def _weights(network: Network) -> dict[str, Tensor]:
    return {name: tensor.data for name, tensor in network.named_tensors().items()}


def _serialize(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    on_host = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(on_host, metadata)


def _copy_into(live: Mapping[str, Tensor], saved: Mapping[str, Tensor]) -> None:
    for name in {**live, **saved}:
        if name not in live or name not in saved or live[name].shape != saved[name].shape:
            raise ValueError(f"{name} does not fit config.json and tokenizers.json")
        live[name].copy_(saved[name])
