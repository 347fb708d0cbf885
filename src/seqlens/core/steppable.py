"""What a search asks of a model."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

from jaxtyping import Float, Int
from torch import Tensor

from seqlens.core.batch import Batch

# Batch-first tensors, nested in tuples, lists and dicts. None is an empty tree.
Tree = Any


def map_tree(function: Callable[[Tensor], Tensor], tree: Tree) -> Tree:
    if tree is None:
        return None
    if isinstance(tree, Tensor):
        return function(tree)
    if isinstance(tree, dict):
        return {key: map_tree(function, value) for key, value in tree.items()}
    branches = [map_tree(function, branch) for branch in tree]
    return tree._make(branches) if hasattr(tree, "_make") else type(tree)(branches)


class Step(NamedTuple):
    log_probs: Float[Tensor, "hypotheses vocabulary"]
    attention: Float[Tensor, "hypotheses source"] | None
    state: Tree


@runtime_checkable
class Steppable(Protocol):
    def start(self, batch: Batch) -> tuple[Tree, Tree]:
        """The context, which never changes and is shared by an example's hypotheses, and the first state."""

    def step(self, context: Tree, state: Tree, tokens: Int[Tensor, " hypotheses"], position: int) -> Step:
        """Read one token. Each example has equally many hypotheses, in neighbouring rows of `state` and `tokens`."""
