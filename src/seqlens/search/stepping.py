"""A PyTorch model on one batch, as the `Decoding` that the search steps through."""

from typing import final

import numpy as np
import torch
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.constants import END
from seqlens.core.steppable import Steppable, Tree, map_tree
from seqlens.search.decoding import NextTokens


@final
class Stepping:
    """Holds the context and the state of a model during one search.

    Args:
        model: Anything with `start` and `step`, such as a `Network` in evaluation mode.
        batch: The sources, on the model's device.
    """

    @torch.inference_mode()
    def __init__(self, model: Steppable, batch: Batch) -> None:
        self._model = model
        self._device = batch.sources["source"].device
        self._context, self._state = model.start(batch)

    def step(self, tokens: np.ndarray, position: int) -> NextTokens:
        with torch.inference_mode():
            step = self._model.step(self._context, self._state, torch.from_numpy(tokens).to(self._device), position)
        self._state = step.state
        positions = None if step.attention is None else step.attention.argmax(dim=1).tolist()
        if step.log_probs.is_cpu:
            return NextTokens(step.log_probs.numpy(), positions)
        return _OnDevice(step.log_probs, positions)

    def keep_hypotheses(self, rows: np.ndarray) -> None:
        self._state = self._select(self._state, rows)

    def keep_examples(self, examples: np.ndarray) -> None:
        self._context = self._select(self._context, examples)

    def _select(self, tree: Tree, rows: np.ndarray) -> Tree:
        indices = torch.from_numpy(rows).to(self._device)
        return map_tree(lambda tensor: tensor.index_select(0, indices), tree)


@final
class _OnDevice(NextTokens):
    """Leaves the distribution on the GPU, and brings over only the few numbers that the search asks for."""

    log_probs: Tensor

    def of_ending(self) -> np.ndarray:
        return self.log_probs[:, END].cpu().numpy()

    def at(self, rows: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        return self.log_probs[self._index(rows), self._index(tokens)].cpu().numpy()

    @torch.inference_mode()
    def ban(self, rows: np.ndarray | slice, tokens: np.ndarray) -> None:
        self.log_probs[rows if isinstance(rows, slice) else self._index(rows), self._index(tokens)] = -torch.inf

    def best(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        values, tokens = self.log_probs.topk(count, dim=1)
        return values.cpu().numpy(), tokens.cpu().numpy()

    def _index(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.log_probs.device)
