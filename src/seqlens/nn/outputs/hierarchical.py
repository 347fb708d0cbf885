"""The hierarchical softmax (Morin and Bengio 2005) over a Huffman tree (Mikolov et al. 2013)."""

from collections.abc import Iterable
from typing import final

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.core.batch import Batch
from seqlens.nn.linear import in_full_precision, linear
from seqlens.nn.outputs.base import LargeVocabularyConfig, Loss, Output, OutputDims, Readout, count_targets

_UNSEEN_COUNT = 0.1  # with zero, the unseen tokens would form one long chain


@final
class Hierarchical(Output):
    """p(w) = Π σ(± (uₙ · h + bₙ)) over the forks n on the way from the root to w.

    Forks are numbered level by level, and branches 2n and 2n + 1 leave fork n. The tree is kept as the branch that
    leads to each token and to each fork, −1 for the root. Until `fit_to_data`, it is balanced.
    """

    token_branches: Tensor
    fork_branches: Tensor

    def __init__(self, size: int, width: int, sparse: bool) -> None:
        super().__init__()
        self.forks = nn.Embedding.from_pretrained(torch.zeros(size - 1, width), freeze=False, sparse=sparse)
        self.bias = nn.Parameter(torch.zeros(size - 1))
        self.register_buffer("fork_branches", torch.arange(size - 1) - 1)
        self.register_buffer("token_branches", torch.arange(size) + size - 2)

    def fit_to_data(self, batches: Iterable[Batch]) -> None:
        tokens, forks = huffman_tree(count_targets(batches, len(self.token_branches)).clamp(min=_UNSEEN_COUNT).numpy())
        self.token_branches.copy_(torch.from_numpy(tokens))
        self.fork_branches.copy_(torch.from_numpy(forks))

    def log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]:
        logits = in_full_precision(linear(readout.states, self.forks.weight, self.bias))
        first, reached, levels = 0, torch.zeros_like(logits[..., :1]), []
        while count := reached.shape[2]:
            level = logits[..., first : first + count]
            levels.append((reached[..., None] + F.logsigmoid(torch.stack([level, -level], dim=3))).flatten(2))
            below = self.fork_branches[first + count : first + 3 * count] - 2 * first
            first, reached = first + count, levels[-1].index_select(2, below[below < 2 * count])
        return torch.cat(levels, dim=2).index_select(2, self.token_branches)

    def target_log_probs(self, readout: Readout, target: Int[Tensor, "rows target"]) -> Float[Tensor, "rows target"]:
        owners, logits = self._decisions(readout.states.flatten(0, 1), target.flatten())
        return logits.new_zeros(target.numel()).index_add(0, owners, F.logsigmoid(logits)).view(target.shape)

    def loss(self, readout: Readout, batch: Batch, label_smoothing: float) -> Loss:
        """Smoothing over all tokens would visit the whole tree. Here a token's decisions share it out."""
        assert batch.target is not None and batch.real_targets is not None
        states = readout.states.flatten(0, 1).index_select(0, batch.real_targets)
        owners, logits = self._decisions(states, batch.target.flatten()[batch.real_targets])
        nll = -F.logsigmoid(logits).sum()
        smoothing = label_smoothing * (logits / owners.bincount()[owners]).sum() / 2  # as log σ(−x) = log σ(x) − x
        return Loss({"cross_entropy": nll + smoothing}, nll.detach())

    def _decisions(
        self, states: Float[Tensor, "tokens width"], tokens: Int[Tensor, " tokens"]
    ) -> tuple[Int[Tensor, " decisions"], Float[Tensor, " decisions"]]:
        """For every fork on the tokens' paths: whose path it is on, and the logit of the right branch."""
        steps = [self.token_branches[tokens]]
        while steps[-1].max() >= 2:
            steps.append(self.fork_branches[steps[-1].clamp(min=0) // 2])
        paths = torch.stack(steps, dim=1)
        owners, branches = (paths >= 0).nonzero()[:, 0], paths[paths >= 0]
        forks = branches // 2
        logits = (self.forks(forks) * states.index_select(0, owners)).sum(dim=1) + self.bias.index_select(0, forks)
        return owners, logits * (1 - 2 * (branches % 2))


def huffman_tree(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The branch of each token and of each fork. The two rarest nodes are joined again and again (Huffman 1952).

    Nodes are taken in order of rising weight, which is that of falling depth, so branches are counted backwards.
    """
    size, order = len(counts), np.argsort(counts, kind="stable")
    leaves, joined = [*counts[order].tolist(), np.inf], [np.inf] * size
    leaf_branches: list[int] = []
    fork_branches: list[int] = []
    for fork in range(size - 1):
        weight = 0.0
        for branch in (2 * (size - fork) - 3, 2 * (size - fork) - 4):
            leaf, earlier = leaves[len(leaf_branches)], joined[len(fork_branches)]
            (leaf_branches if leaf <= earlier else fork_branches).append(branch)
            weight += min(leaf, earlier)
        joined[fork] = weight
    return np.array(leaf_branches)[np.argsort(order)], np.array([-1, *reversed(fork_branches)])


class HierarchicalConfig(LargeVocabularyConfig):
    """Binary decisions down a tree in which common tokens are near the root (Morin and Bengio 2005)."""

    kind: str = "hierarchical"

    def build(self, table: nn.Embedding, around: OutputDims) -> Output:
        return Hierarchical(table.num_embeddings, table.embedding_dim, self.sparse)
