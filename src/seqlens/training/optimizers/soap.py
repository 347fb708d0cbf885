"""SOAP (Vyas et al. 2025): Adam in the eigenbasis of the gradients' row and column covariances."""

from typing import final

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.training.optimizers.adam import fused_adam
from seqlens.training.optimizers.base import UpdateRule

_BLOCK = 128
_COVARIANCE_RATE = 0.05
_COVARIANCE_EVERY = 2
_BASIS_EVERY = 20


def _block_side(side: int) -> int:
    """The largest divisor that keeps the rotations cheap. A side without a fair one stays whole."""
    return next((size for size in range(min(side, _BLOCK), _BLOCK // 4, -1) if side % size == 0), side)


@final
class Soap(UpdateRule):
    """Large matrices are cut into blocks, and blocks of one shape go as one batch."""

    @staticmethod
    def batch_key(weight: Tensor) -> tuple[int, ...]:
        return tuple(map(_block_side, weight.shape))

    def _first_state(self) -> dict[str, Tensor]:
        like = self.weights[0]
        rows, columns = self._shape = self.batch_key(like)
        self._counts = [weight.numel() // (rows * columns) for weight in self.weights]
        count = sum(self._counts)
        state = {name: like.new_zeros(count, rows, columns) for name in ("mean", "square")}
        for side, size in (("row", rows), ("column", columns)):
            state[f"{side}_covariance"] = like.new_zeros(count, size, size)
            state[f"{side}_basis"] = torch.eye(size, dtype=self.compute_type, device=like.device).repeat(count, 1, 1)
        return state | {"steps": like.new_zeros(())}

    def update(self, gradients: list[Tensor], step: int, learning_rate: float) -> None:
        state = self.state
        blocks = torch.empty_like(state["mean"], dtype=self.compute_type)
        for part, gradient in zip(blocks.split(self._counts), gradients, strict=True):
            tiles = self._tiles(gradient)
            part.view(tiles.shape).copy_(tiles)
        if step % _COVARIANCE_EVERY == 0:
            state["row_covariance"].lerp_((blocks @ blocks.mT).float(), _COVARIANCE_RATE)
            state["column_covariance"].lerp_((blocks.mT @ blocks).float(), _COVARIANCE_RATE)
        if step % _BASIS_EVERY == 0 or step == _BASIS_EVERY // 4:
            self._renew_bases()

        left, right = state["row_basis"], state["column_basis"]
        rotated = (left.mT @ blocks @ right).float()
        change = torch.zeros_like(rotated)
        fused_adam(
            [change], [rotated], [state["mean"]], [state["square"]], [state["steps"]], self.config, learning_rate
        )
        change = (left @ change.to(self.compute_type) @ right.mT).float()
        for part, weight in zip(change.split(self._counts), self.weights, strict=True):
            tiles = self._tiles(weight)
            tiles.add_(part.view(tiles.shape))

    def _tiles(self, matrix: Float[Tensor, "height width"]) -> Float[Tensor, "down across rows columns"]:
        rows, columns = self._shape
        return matrix.view(-1, rows, matrix.shape[1] // columns, columns).transpose(1, 2)

    def _renew_bases(self) -> None:
        """Adam's moments move with the bases: the means exactly, the squares as if entries were independent."""
        state, turns = self.state, []
        for side in ("row", "column"):
            covariance, basis = state[f"{side}_covariance"].nan_to_num(), state[f"{side}_basis"]
            fresh = torch.linalg.eigh(covariance.cpu()).eigenvectors.to(basis)  # far quicker than on a GPU
            turns.append(basis.mT @ fresh)
            basis.copy_(fresh)
        left, right = turns
        state["mean"].copy_(left.mT @ state["mean"].to(left.dtype) @ right)
        state["square"].copy_(left.mT.square() @ state["square"].to(left.dtype) @ right.square())
