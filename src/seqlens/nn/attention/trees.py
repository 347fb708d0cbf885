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
    """αᵢⱼ = p(j is the parent of i), where p(tree) ∝ exp Σᵢ a[i, parent of i]. αᵢᵢ stands for the root as parent."""

    def forward(
        self, logits: Float[Tensor, "batch head query key"], lookup: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        # Every token has one parent, so a shift of its row changes nothing, and keeps the sums small.
        logits = in_full_precision(logits)
        logits = logits - torch.where(lookup.mask, logits.detach(), -torch.inf).amax(dim=-1, keepdim=True)
        learning = logits.requires_grad
        # The marginals are the gradient of log Z, so autograd makes the outside pass, also during a search.
        with torch.inference_mode(False), torch.enable_grad():
            arcs = logits if learning else logits.clone().requires_grad_()
            lengths = lookup.mask.sum(dim=-1).expand(*arcs.shape[:2], 1).clone()
            (marginals,) = torch.autograd.grad(_log_partition(arcs, lengths).sum(), arcs, create_graph=learning)
        return marginals, None


def _log_partition(
    logits: Float[Tensor, "batch head child child"], lengths: Int[Tensor, "batch head 1"]
) -> Float[Tensor, "batch head 1"]:
    """The inside pass of Eisner 1996, with the root before the first token.

    A chart is [..., width, span] and holds just what the next width needs. One that lists spans by their start has
    its widths rising, and one that lists them by their end has them falling, so that two parts of a span line up.
    """
    arcs = F.pad(torch.cat([logits.diagonal(dim1=2, dim2=3)[..., None], logits], dim=3), (0, 0, 1, 0))
    empty = arcs.new_zeros(*arcs.shape[:2], 1, arcs.shape[-1] - 1)
    # A complete span's head, at its left or right edge, takes no more children on that side. An open one has an arc.
    left_by_start = left_by_end = right_by_start = right_by_end = empty
    open_by_start = open_by_end = empty[:, :, :0]
    from_root = []
    for width in range(1, arcs.shape[-1]):
        halves = (left_by_start + right_by_end).logsumexp(dim=2, keepdim=True)
        open_by_start = torch.cat([open_by_start, halves + arcs.diagonal(-width, 2, 3)[:, :, None]], dim=2)
        open_by_end = torch.cat([halves + arcs.diagonal(width, 2, 3)[:, :, None], open_by_end], dim=2)
        left = (open_by_start + left_by_end).logsumexp(dim=2, keepdim=True)
        right = (right_by_start + open_by_end).logsumexp(dim=2, keepdim=True)
        from_root.append(left[..., 0])
        left_by_start, right_by_start = _by_start(left_by_start, left), _by_start(right_by_start, right)
        left_by_end, right_by_end = _by_end(left_by_end, left), _by_end(right_by_end, right)
        open_by_start, open_by_end = open_by_start[..., :-1], open_by_end[..., 1:]
    return torch.cat(from_root, dim=2).gather(2, lengths - 1)


def _by_start(chart: Tensor, widest: Tensor) -> Tensor:
    return torch.cat([chart, widest], dim=2)[..., :-1]


def _by_end(chart: Tensor, widest: Tensor) -> Tensor:
    return torch.cat([widest, chart], dim=2)[..., 1:]


class TreeConfig(WeightingConfig):
    """Each token attends to its likely parents in a dependency tree (Kim et al. 2017). Time is cubic in the length."""

    kind: str = "tree"
    sites: ClassVar[tuple[Site, ...]] = ("encoder",)
    why_not_elsewhere: ClassVar[str] = "a tree joins the tokens of one whole sequence to each other"

    def build(self, heads: int, query_width: int) -> Weighting:
        return DependencyTrees()
