"""One training step: from batches to new weights."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from seqlens.core.batch import Batch, LocalVocabulary
from seqlens.core.device import has_fast_bfloat16
from seqlens.data.corpus import Corpus
from seqlens.models.network import Network
from seqlens.training.config import TrainingConfig
from seqlens.training.distributed import Distributed
from seqlens.training.optimizers import Optimizer
from seqlens.training.optimizers.adam import sparse_weights


def compute_type(config: TrainingConfig, device: torch.device) -> torch.dtype:
    mixed = has_fast_bfloat16(device) if config.precision == "auto" else config.precision == "bfloat16"
    return torch.bfloat16 if mixed else torch.float32


class Updater:
    """Holds all the tensors of a run. Nothing in `update` waits for a GPU."""

    def __init__(self, network: Network, corpus: Corpus, config: TrainingConfig, distributed: Distributed) -> None:
        self.network, self._corpus, self._config, self._team = network, corpus, config, distributed
        # Copied on the host and then moved, which lays recurrent weights out as cuDNN wants them.
        # Sparse tables are shared and not copied, since averaging them would touch every row at every step.
        self._shared = sparse_weights(network)
        self.averaged = (copy.deepcopy(network, dict(self._shared)) if config.average else network).to(
            distributed.device
        )
        network.to(distributed.device)
        self._weights: list[Tensor] = [each for each in network.parameters() if id(each) not in self._shared]
        self._averages: list[Tensor] = [each for each in self.averaged.parameters() if id(each) not in self._shared]
        self._compute_type = compute_type(config, distributed.device)
        self._optimizer = Optimizer(network, config, self._compute_type)
        if distributed.size > 1 or distributed.device.type == "mps":  # neither NCCL nor MPS has sparse gradients
            for table in (module for module in network.modules() if isinstance(module, nn.Embedding)):
                table.sparse = False
        self._parallel = nn.parallel.DistributedDataParallel(network) if distributed.size > 1 else None
        self.loss_sums: dict[str, Tensor] = {}
        self._tokens = 0

    def update(
        self,
        batches: Sequence[np.ndarray],
        step: int,
        learning_rate: float,
        vocabularies: Sequence[LocalVocabulary] = (),
        progress: float = 1.0,
    ) -> int:
        """Learn from the rows of the whole team's batches for step `step`, from 1. Returns their target tokens."""
        if not self.network.training:
            self.network.train()
        lengths = [self._corpus.target_lengths[rows] for rows in batches]
        tokens = [int(each.sum()) for each in lengths]
        padded = self._config.mean_over == "padded"
        places = sum(len(each) * int(each.max()) for each in lengths) if padded else sum(tokens)

        def batch(index: int, size: int | None = None) -> Batch:
            return replace(
                self._corpus.batch(batches[index][:size]), vocabulary=vocabularies[index] if vocabularies else None
            )

        own = range(self._team.rank, len(batches), self._team.size)
        for index in own:
            self._seed_noise(step, index)
            self._tokens += tokens[index]
            # DistributedDataParallel divides by the number of processes; the loss is a mean over all their tokens.
            self._backward(batch(index), self._team.size / places, progress, last=index == own[-1])
        if not own:  # the end of an epoch may leave a process idle, yet it must join the exchange
            self._backward(batch(0, 1), 0.0, progress, last=True)
        self._optimizer.step(step, learning_rate)
        if self._config.average:
            with torch.no_grad():
                torch._foreach_lerp_(self._averages, self._weights, 1 / max(1, self._config.average * step))
        return sum(tokens)

    def take_losses(self) -> tuple[dict[str, float], int]:
        """The sum of each loss since the last call, and the tokens that they cover."""
        taken = {name: total.item() for name, total in self.loss_sums.items()}, self._tokens
        self.loss_sums, self._tokens = {}, 0
        return taken

    def is_finite(self) -> bool:
        return bool(torch.stack([weight.isfinite().all() for weight in self.network.parameters()]).all())

    def tensors(self) -> dict[str, Tensor]:
        """Live tensors: save them to make a checkpoint, and copy into them to restore one."""
        groups: dict[str, Mapping[str, Tensor]] = {"optimizer": self._optimizer.state}
        groups["weights"] = self.network.named_tensors()
        if self._config.average:
            groups["averaged"] = {n: t for n, t in self.averaged.named_tensors().items() if id(t) not in self._shared}
        return {f"{group}/{name}": tensor.data for group, named in groups.items() for name, tensor in named.items()}

    def _backward(self, batch: Batch, scale: float, progress: float, last: bool) -> None:
        batch = batch.to(self._team.device)
        mixed = self._compute_type != torch.float32
        with nullcontext() if last or self._parallel is None else self._parallel.no_sync():
            with torch.autocast(self._team.device.type, self._compute_type) if mixed else nullcontext():
                loss = (self._parallel or self.network)(batch, self._config.label_smoothing, progress)
            (torch.stack(list(loss.terms.values())).sum() * scale).backward()
        if scale:
            for name, value in {"nll": loss.nll, **loss.terms}.items():
                self.loss_sums[name] = self.loss_sums.get(name, 0) + value.detach()

    def _seed_noise(self, step: int, index: int) -> None:
        """Noise depends on the seed, the step and the batch alone, so resuming or adding processes changes none."""
        seed = int(np.random.SeedSequence([self._config.seed, step, index]).generate_state(1)[0])
        device = self._team.device
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)
        torch.default_generator.manual_seed(seed)
