"""The protocol of a PyTorch model that can be searched."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

from jaxtyping import Float, Int
from torch import Tensor

from seqlens.core.batch import Batch

# Batch-first tensors, nested in tuples, lists and dicts. None is an empty tree.
Tree = Any


def map_tree(function: Callable[[Tensor], Tensor], tree: Tree) -> Tree:
    """Apply a function to every tensor of a tree, and return a tree of the same structure."""
    if tree is None:
        return None
    if isinstance(tree, Tensor):
        return function(tree)
    if isinstance(tree, dict):
        return {key: map_tree(function, value) for key, value in tree.items()}
    branches = [map_tree(function, branch) for branch in tree]
    if hasattr(tree, "_make"):  # a named tuple
        return tree._make(branches)
    return type(tree)(branches)


class Step(NamedTuple):
    """The result of one decoding step: the distribution of the next token, the attention and the new state."""

    log_probs: Float[Tensor, "hypotheses vocabulary"]
    attention: Float[Tensor, "hypotheses source"] | None
    state: Tree


@runtime_checkable
class Steppable(Protocol):
    """A model that decodes one token at a time. The search reorders the rows of its trees without looking inside."""

    def start(self, batch: Batch) -> tuple[Tree, Tree]:
        """Encode a batch of sources.

        Returns:
            The context and the first state, each with one row for each example. The context never changes, and the
            hypotheses of an example share its row.
        """

    def step(self, context: Tree, state: Tree, tokens: Int[Tensor, " hypotheses"], position: int) -> Step:
        """Read one token for each hypothesis, and predict the next.

        Args:
            context: The context from `start`, with one row for each example.
            state: The state from the last step, with one row for each hypothesis. Each example has equally many
                hypotheses, in neighbouring rows.
            tokens: The last token of each hypothesis. At first that is the start token.
            position: The number of tokens read before these.
        """
