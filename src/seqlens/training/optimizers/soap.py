"""SOAP (Vyas et al. 2025), which runs Adam in the eigenbasis of the gradients' row and column covariances.

For a block of a weight with the gradient G:

    L ← a moving average of G Gᵀ, with the eigenvectors Q_L
    R ← a moving average of Gᵀ G, with the eigenvectors Q_R
    weight ← weight + Q_L · adam_step(Q_Lᵀ G Q_R) · Q_Rᵀ
"""

from typing import final

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.core.parallel import parallel_map
from seqlens.nn.kernels import soap as kernel
from seqlens.nn.kernels.library import suits_products
from seqlens.training.optimizers.adam import fused_adam
from seqlens.training.optimizers.base import UpdateRule

_MAX_BLOCK_SIDE = 128
_COVARIANCE_RATE = 0.05  # the weight of the newest gradient in the moving averages
_COVARIANCE_EVERY = 2  # steps
_FIRST_BASIS_INTERVAL = 5  # steps
_INTERVALS_BEFORE_DOUBLING = 2
_MAX_BASIS_INTERVAL = 80


@final
class Soap(UpdateRule):
    """SOAP for a group of matrices. They are cut into blocks of one shape, and all blocks are updated as one batch."""

    state_copies = 6  # two moments, and a covariance and a basis for each side

    @staticmethod
    def group_key(weight: Tensor) -> tuple[int, ...]:
        """Return the shape of the blocks that this matrix is cut into."""
        return tuple(_block_side(side) for side in weight.shape)

    def _initial_state(self) -> dict[str, Tensor]:
        first = self.weights[0]
        self._block_shape = self.group_key(first)
        rows, columns = self._block_shape
        self._block_counts = [weight.numel() // (rows * columns) for weight in self.weights]
        count = sum(self._block_counts)

        state = {"mean": first.new_zeros(count, rows, columns), "square": first.new_zeros(count, rows, columns)}
        for side, size in (("row", rows), ("column", columns)):
            identity = torch.eye(size, dtype=self.compute_type, device=first.device)
            state[f"{side}_covariance"] = first.new_zeros(count, size, size)
            state[f"{side}_basis"] = identity.repeat(count, 1, 1)
        by_weight = zip(*(tensor.split(self._block_counts) for tensor in state.values()), strict=True)
        self._weight_states = [dict(zip(state, views, strict=True)) for views in by_weight]
        state["steps"] = first.new_zeros(())
        return state

    def update(self, grads: list[Tensor], step: int, learning_rate: float) -> None:
        if suits_products("soap-kernel", self.state["mean"][0], self.compute_type):
            self._update_by_kernel(grads, step, learning_rate)
        else:
            self._update_as_batch(grads, step, learning_rate)

    def _update_as_batch(self, grads: list[Tensor], step: int, learning_rate: float) -> None:
        state = self.state
        grad_blocks = self._stack_blocks(grads)
        if step % _COVARIANCE_EVERY == 0:
            state["row_covariance"].lerp_((grad_blocks @ grad_blocks.mT).float(), _COVARIANCE_RATE)
            state["column_covariance"].lerp_((grad_blocks.mT @ grad_blocks).float(), _COVARIANCE_RATE)
        if _renews_bases(step):
            self._update_bases()

        row_basis = state["row_basis"]
        column_basis = state["column_basis"]
        rotated_grad = (row_basis.mT @ grad_blocks @ column_basis).float()
        # Adam moves a "weight" that starts at zero, which leaves just its step there.
        adam_step = torch.zeros_like(rotated_grad)
        fused_adam(
            [adam_step],
            [rotated_grad],
            [state["mean"]],
            [state["square"]],
            [state["steps"]],
            self.config,
            learning_rate,
        )
        update_blocks = (row_basis @ adam_step.to(self.compute_type) @ column_basis.mT).float()
        self._add_to_weights(update_blocks)

    def _update_by_kernel(self, grads: list[Tensor], step: int, learning_rate: float) -> None:
        """Do the same a block at a time, which on a CPU keeps each in the cache."""
        if step % _COVARIANCE_EVERY == 0:
            for grad, state in zip(grads, self._weight_states, strict=True):
                covariances = (state["row_covariance"], state["column_covariance"])
                kernel.update_covariances(grad, *covariances, _COVARIANCE_RATE, self.compute_type)
        if _renews_bases(step):
            self._update_bases()

        constants = (learning_rate, self.config.beta1, self.config.beta2, self.config.epsilon)
        for weight, grad, state in zip(self.weights, grads, self._weight_states, strict=True):
            moments = (state["mean"], state["square"])
            bases = (state["row_basis"], state["column_basis"])
            kernel.update_weight(weight, grad, moments, bases, step, constants)
        self.state["steps"] += 1

    def _update_bases(self) -> None:
        """Compute new eigenbases, and rotate Adam's moments into them.

        The means move exactly, and the squares as if their entries were independent.
        """
        row_rotation = self._update_basis("row")
        column_rotation = self._update_basis("column")
        mean = self.state["mean"]
        square = self.state["square"]
        mean.copy_(row_rotation.mT @ mean.to(self.compute_type) @ column_rotation)
        square.copy_(row_rotation.mT.square() @ square.to(self.compute_type) @ column_rotation.square())

    def _update_basis(self, side: str) -> Float[Tensor, "block size size"]:
        """Replace the basis of the rows or the columns, and return the rotation from the old one to the new."""
        basis = self.state[f"{side}_basis"]
        new_basis = _eigenvectors(self.state[f"{side}_covariance"]).to(basis)
        rotation = basis.mT @ new_basis
        basis.copy_(new_basis)
        return rotation

    def _stack_blocks(self, grads: list[Tensor]) -> Float[Tensor, "block rows columns"]:
        stacked = torch.empty_like(self.state["mean"], dtype=self.compute_type)
        for blocks, grad in zip(stacked.split(self._block_counts), grads, strict=True):
            grid = self._block_grid(grad)
            blocks.view(grid.shape).copy_(grid)
        return stacked

    def _add_to_weights(self, stacked: Float[Tensor, "block rows columns"]) -> None:
        for blocks, weight in zip(stacked.split(self._block_counts), self.weights, strict=True):
            grid = self._block_grid(weight)
            grid.add_(blocks.view(grid.shape))

    def _block_grid(self, matrix: Float[Tensor, "height width"]) -> Float[Tensor, "down across rows columns"]:
        """Return a view of a matrix as a grid of blocks."""
        rows, columns = self._block_shape
        return matrix.view(-1, rows, matrix.shape[1] // columns, columns).transpose(1, 2)


def _renews_bases(step: int) -> bool:
    """Return whether the bases are renewed at this step. The covariances change ever more slowly, and so do they."""
    interval = _FIRST_BASIS_INTERVAL
    while interval < _MAX_BASIS_INTERVAL and step > _INTERVALS_BEFORE_DOUBLING * interval:
        interval *= 2
    return step % interval == 0


def _eigenvectors(covariances: Float[Tensor, "block size size"]) -> Float[Tensor, "block size size"]:
    """Find them on the CPU, which is far quicker than a GPU, and a block on each core, since one uses two badly."""
    blocks = covariances.nan_to_num().cpu()
    return torch.stack(parallel_map(lambda block: torch.linalg.eigh(block).eigenvectors, list(blocks), blocks.device))


def _block_side(side: int) -> int:
    """Return the largest divisor of a matrix's side that keeps the rotations cheap, or the side if all are tiny."""
    for size in range(min(side, _MAX_BLOCK_SIDE), _MAX_BLOCK_SIDE // 4, -1):
        if side % size == 0:
            return size
    return side
