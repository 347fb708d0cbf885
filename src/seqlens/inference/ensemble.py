"""Several networks as one predictor."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.inference.generate import GeneratingPredictor
from seqlens.inference.predictor import NeuralPredictor
from seqlens.search.ensemble import Ensemble


class EnsemblePredictor(GeneratingPredictor):
    """Averages the probabilities of its members. It has no attention of its own, so it cannot be traced.

    Args:
        members: Predictors with equal tokenizers, on one device. The first gives the defaults of the search.
    """

    def __init__(self, members: Sequence[NeuralPredictor]) -> None:
        first = members[0]
        model = Ensemble([member.network for member in members])
        super().__init__(model, first.tokenizers, first.config, first.device)
        self.members = list(members)

    @property
    def has_encoder(self) -> bool:
        return all(member.has_encoder for member in self.members)

    @property
    def reads_spellings(self) -> bool:
        return any(member.reads_spellings for member in self.members)

    def target_log_probs(self, batch: Batch) -> Float[Tensor, "batch target"]:
        log_probs = torch.stack([member.target_log_probs(batch) for member in self.members])
        return log_probs.logsumexp(dim=0) - math.log(len(self.members))

    def source_vectors(self, batch: Batch) -> Float[Tensor, "batch width"]:
        """Return the members' vectors, concatenated."""
        return torch.cat([member.source_vectors(batch) for member in self.members], dim=1)
