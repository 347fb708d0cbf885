"""Syntactic attention: the marginals of projective dependency trees (Kim et al. 2017, section 3.2)."""

from typing import ClassVar, final

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.core.hooks import Site
from seqlens.core.steppable import Tree
from seqlens.nn.attention.base import AttentionInputs, Weighting, WeightingConfig
from seqlens.nn.linear import in_full_precision


@final
class DependencyTrees(Weighting):
    """Weighs each token by the probability that it is the query's parent in a projective dependency tree.

    αᵢⱼ = p(j is the parent of i), where p(tree) ∝ exp Σᵢ a[i, parent of i]. αᵢᵢ stands for the root as parent.
    """

    def forward(
        self, logits: Float[Tensor, "batch head query key"], inputs: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        # Every token has one parent, so a shift of its row changes nothing, and keeps the sums small.
        logits = in_full_precision(logits)
        logits = logits - torch.where(inputs.mask, logits.detach(), -torch.inf).amax(dim=-1, keepdim=True)
        needs_grad = logits.requires_grad
        # The marginals are the gradient of log Z, so autograd makes the outside pass, also during a search.
        # Tensors from inference mode must be cloned before autograd can use them.
        with torch.inference_mode(False), torch.enable_grad():
            if not needs_grad:
                logits = logits.clone().requires_grad_()
            lengths = inputs.mask.sum(dim=-1).expand(*logits.shape[:2], 1).clone()
            log_partition = _log_partition(logits, lengths).sum()
            (marginals,) = torch.autograd.grad(log_partition, logits, create_graph=needs_grad)
        return marginals, None


def _log_partition(
    logits: Float[Tensor, "batch head child child"], lengths: Int[Tensor, "batch head 1"]
) -> Float[Tensor, "batch head 1"]:
    """Return log Z, the log of the sum over all trees, by the inside pass of Eisner 1996.

    A chart is [..., width, span] and holds just what the next width needs. One that lists spans by their start has
    its widths rising, and one that lists them by their end has them falling, so that two parts of a span line up.
    """
    # The root becomes position 0, before the first token. It is nobody's child, so its row is padding.
    root_logits = logits.diagonal(dim1=2, dim2=3)[..., None]
    arcs = F.pad(torch.cat([root_logits, logits], dim=3), (0, 0, 1, 0))

    # A complete span's head, at its left or right edge, takes no more children on that side. An open one has an arc.
    empty = arcs.new_zeros(*arcs.shape[:2], 1, arcs.shape[-1] - 1)
    left_by_start = left_by_end = right_by_start = right_by_end = empty
    open_by_start = open_by_end = empty[:, :, :0]
    log_partitions = []  # of the first 1, 2, 3... tokens
    for width in range(1, arcs.shape[-1]):
        # Two complete spans that face each other, and an arc between their heads, make an open span.
        halves = (left_by_start + right_by_end).logsumexp(dim=2, keepdim=True)
        open_rightward = halves + arcs.diagonal(-width, 2, 3)[:, :, None]
        open_by_start = torch.cat([open_by_start, open_rightward], dim=2)
        open_leftward = halves + arcs.diagonal(width, 2, 3)[:, :, None]
        open_by_end = torch.cat([open_leftward, open_by_end], dim=2)

        # An open span and a complete span of its child make a complete span.
        left = (open_by_start + left_by_end).logsumexp(dim=2, keepdim=True)
        right = (right_by_start + open_by_end).logsumexp(dim=2, keepdim=True)
        log_partitions.append(left[..., 0])

        left_by_start = _extend_by_start(left_by_start, left)
        right_by_start = _extend_by_start(right_by_start, right)
        left_by_end = _extend_by_end(left_by_end, left)
        right_by_end = _extend_by_end(right_by_end, right)
        open_by_start = open_by_start[..., :-1]
        open_by_end = open_by_end[..., 1:]
    return torch.cat(log_partitions, dim=2).gather(2, lengths - 1)


def _extend_by_start(chart: Tensor, widest: Tensor) -> Tensor:
    """Add the widest spans to a chart, and drop the last start, at which no wider span fits."""
    return torch.cat([chart, widest], dim=2)[..., :-1]


def _extend_by_end(chart: Tensor, widest: Tensor) -> Tensor:
    """Add the widest spans to a chart, and drop the first end, at which no wider span fits."""
    return torch.cat([widest, chart], dim=2)[..., 1:]


class TreeConfig(WeightingConfig):
    """Each token attends to its likely parents in a dependency tree (Kim et al. 2017). Time is cubic in the length."""

    kind: str = "tree"
    sites: ClassVar[tuple[Site, ...]] = ("encoder",)
    why_not_elsewhere: ClassVar[str] = "a tree joins the tokens of one whole sequence to each other"

    def build(self, heads: int, query_width: int) -> Weighting:
        return DependencyTrees()
