"""Whether each head counts position from the start, from the end or relative to length: whichever fits best."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.analysis.decomposition.components import ComponentSums
from seqlens.analysis.decomposition.terms import bias_of, key_mean
from seqlens.analysis.layers import COUNTINGS, FOLDS, Layer

MARGIN = 0.05  # of the variance. Counting from the start is the paper's way, so another must be clearly better
_EXAMPLES = 300
_SCORES_A_HEAD = 400  # of each example, about


class _Sample(NamedTuple):
    scores: Float[Tensor, "batch head query key"]
    bias: Float[Tensor, "batch head query key"] | None
    judged: Bool[Tensor, "batch #head query key"]
    query_positions: Int[Tensor, "counting batch query"]
    key_positions: Int[Tensor, "counting batch key"]
    folds: Int[Tensor, " batch"]


class CountingSample:
    """Some scores of the first examples, kept until the temporal components are known."""

    def __init__(self) -> None:
        self._samples: list[_Sample] = []

    def add(self, layer: Layer) -> None:
        rows = (layer.indices < _EXAMPLES).nonzero()[:, 0]
        if not len(rows) or not layer.attention.bilinear:
            return
        queries, keys = layer.attention.scores.shape[2:]
        stride = max(1, min(queries * keys // _SCORES_A_HEAD, queries // 3))
        steps, bias = slice(stride // 2, None, stride), bias_of(layer)
        # The end token has a fixed position from the end, and a prefix from the start. That must not decide.
        judged = layer.visible[:, :, steps][rows] & layer.key_tokens.ordinary[rows, None, None]
        self._samples.append(
            _Sample(
                torch.where(judged, layer.attention.scores[:, :, steps][rows], 0),
                None if bias is None else bias[:, :, steps][rows],
                judged,
                layer.query_places.select(rows, steps).positions,
                layer.key_places.select(rows).positions,
                layer.folds[rows],
            )
        )

    def explained(self, queries: ComponentSums, keys: ComponentSums) -> Float[Tensor, "counting head"] | None:
        """The fraction of the scores' variance that position predicts, with means from the other half."""
        if not self._samples:
            return None
        means = [torch.stack([side.temporal([1 - fold]) for fold in FOLDS]) for side in (queries, keys)]
        ways = torch.arange(len(COUNTINGS))[:, None, None]
        total = left = torch.zeros(())
        for sample in self._samples:
            query_means, key_means = (
                table[sample.folds[:, None], ways, positions.clamp(max=table.shape[2] - 1)].transpose(2, 3)
                for table, positions in zip(means, (sample.query_positions, sample.key_positions), strict=True)
            )
            predicted = query_means @ key_means.mT + (0 if sample.bias is None else sample.bias)
            total = total + _variance(sample.scores, sample.judged)
            left = left + _variance(sample.scores - predicted, sample.judged)
        return torch.where(total > 0, 1 - left / total, 0).clamp(min=0)


def best_counting(explained: Float[Tensor, "counting head"]) -> Int[Tensor, " head"]:
    return torch.cat([explained[:1] + MARGIN, explained[1:]]).argmax(0)


def _variance(scores: Tensor, judged: Tensor) -> Tensor:
    return ((scores - key_mean(scores, judged)) * judged).square().sum((-4, -2, -1))
