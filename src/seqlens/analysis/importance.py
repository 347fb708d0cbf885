"""How much the loss depends on each head, from the gradient of a gate on its output.

Michel, Levy and Neubig 2019, "Are Sixteen Heads Really Better than One?": the mean over examples of |∂ loss / ∂ gate|.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from seqlens.analysis.heads import HeadId
from seqlens.core.examples import Example
from seqlens.core.predictor import Traceable
from seqlens.core.probe import Place, Point, Probe


def gate_gradients(model: Traceable, examples: Sequence[Example]) -> dict[HeadId, float]:
    """In nats a target token. Each example has gates of its own, so one backward pass serves a whole batch."""
    gates: dict[Place, Tensor] = {}

    def gated(point: Point, heads: Tensor) -> Tensor:
        if (place := (point.site, point.layer)) not in gates:
            gates[place] = heads.new_ones(*heads.shape[:2], 1, 1).requires_grad_()
        return heads * gates[place]

    sums: dict[HeadId, float] = defaultdict(float)
    tokens = 0
    with torch.enable_grad():
        for forced in model.force(examples, Probe(gated, names=["heads"])):
            gradients = torch.autograd.grad(forced.log_probs.sum(), list(gates.values()), materialize_grads=True)
            for place, gradient in zip(gates, gradients, strict=True):
                for head, size in enumerate(gradient.abs().sum(0).flatten().tolist()):
                    sums[HeadId(*place, head)] += size
            tokens += int(forced.scored.sum())
            gates.clear()
    return {head: total / tokens for head, total in sums.items()}
