"""What a model folder says of its model, apart from the weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import psutil
import torch
from torch.overrides import TorchFunctionMode

from seqlens.core import locks
from seqlens.core.entry import is_out_of_memory
from seqlens.core.errors import SeqlensError
from seqlens.core.installation import installed_version
from seqlens.core.media_shape import MediaShape
from seqlens.core.torch_state import seeded
from seqlens.core.training_record import Fit
from seqlens.data.readers import Columns
from seqlens.data.tokens import Tokenizers
from seqlens.inference.build import build_predictor
from seqlens.inference.predictor import NeuralPredictor
from seqlens.models.network import Network
from seqlens.training.config import TrainingConfig
from seqlens.workflows.config import Config

_GIGABYTE = 1e9


class Provenance(NamedTuple):
    """How a model of any method was made. config.json holds this beside the configuration."""

    preset: str
    columns: Columns  # those of the training data, which are the default for later data
    fingerprint: str  # a hash of the training and validation examples
    pairs: int  # the number of training examples, or 0 if a task generated them
    init: str | None = None  # the absolute path or the hub name of the model that training started from
    seqlens_version: str | None = installed_version()  # that started the run; seqlens 0.1 recorded none
    files: Sequence[str] = ()  # the absolute paths of the main training data, if it came from files
    fit: Fit | None = None  # of a network, once its training has ended


@dataclass(frozen=True)
class ModelSpec:
    """All of a neural model except its weights."""

    config: Config
    tokenizers: Tokenizers
    provenance: Provenance

    @property
    def training(self) -> TrainingConfig:
        return self.config.training

    def build(self, copies: int = 1) -> Network:
        """Build the network on the CPU with its initial weights, which depend on the seed alone.

        Args:
            copies: How many tensors as large as the weights must fit into the memory. A network for which they do
                not is refused before its weights are filled in.
        """
        tokenizers = self.tokenizers
        sizes = (tokenizers.source_size, tokenizers.target_size)
        return build_network(self.config, *sizes, tokenizers.media_shape, len(tokenizers.features), copies)

    def predictor(self, network: Network) -> NeuralPredictor:
        """Join a network that `build` made with the tokenizers and the search."""
        return build_predictor(network, self.tokenizers, self.config.search, self.config.task)


def build_network(
    config: Config,
    source_size: int,
    target_size: int,
    media_shape: MediaShape | None = None,
    feature_count: int = 0,
    copies: int = 1,
) -> Network:
    """Build a network as `ModelSpec.build` does, from the sizes that `Network` takes."""
    try:
        with (
            locks.model_building,
            seeded(config.training.seed, torch.device("cpu")),
            _AllocationLimit(total_memory() // copies),
        ):
            return Network(config.model, source_size, target_size, media_shape, feature_count)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise too_large(config) from None


def too_large(config: Config) -> SeqlensError:
    """Make the error for a network that does not fit into the memory."""
    return SeqlensError(
        f"The network is too large for this machine's {total_memory() / _GIGABYTE:.0f} GB of memory: "
        f"{config.model.describe()}. Choose a smaller width, fewer layers or a smaller vocabulary."
    )


def total_memory() -> int:
    """Return the bytes of this machine's memory, swap included."""
    return psutil.virtual_memory().total + psutil.swap_memory().total


class _AllocationLimit(TorchFunctionMode):
    """Raises a MemoryError once this thread has asked for too many bytes of empty tensors.

    The system lends more memory than it has, and kills the process when that is written to. Modules make their
    weights empty and fill them afterwards, so this is the last moment for a message.
    """

    def __init__(self, max_bytes: int) -> None:
        super().__init__()
        self._bytes_left = max_bytes

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if function is torch.empty:
            self._bytes_left -= result.nbytes
            if self._bytes_left < 0:
                raise MemoryError
        return result
