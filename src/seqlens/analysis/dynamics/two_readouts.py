"""The readouts of the context against those of the decoder's state (section B.5)."""

import torch
from torch import Tensor

from seqlens.analysis.dynamics.observation import Observation
from seqlens.analysis.dynamics.results import TwoReadouts
from seqlens.analysis.dynamics.states import degrees
from seqlens.core.trace import Readouts

_COMPARED = 100  # outputs; the vocabulary starts with the commonest
_STEPS_AT_ONCE = 500


def two_readouts(seen: Observation, readouts: Readouts) -> TwoReadouts | None:
    if seen.looking is None or readouts.of_context is None or readouts.of_state is None:
        return None
    of_context, of_state = readouts.of_context[readouts.ordinary], readouts.of_state[readouts.ordinary]
    steps = seen.outputs.ordinary
    if len(of_context) < 2 or not steps.any():
        return None
    comparable = of_context.shape == of_state.shape
    return TwoReadouts(
        degrees_between=float(degrees(of_context, of_state)[:_COMPARED].mean()) if comparable else None,
        degrees_among_context=_mean_angle(of_context[:_COMPARED]),
        degrees_among_state=_mean_angle(of_state[:_COMPARED]),
        context_margin=_margin(seen.looking.contexts[steps], of_context),
        state_margin=_margin(seen.decoder.vectors[steps], of_state),
    )


def _mean_angle(vectors: Tensor) -> float:
    first, second = torch.triu_indices(len(vectors), len(vectors), 1)
    return float(degrees(vectors[first], vectors[second]).mean())


def _margin(vectors: Tensor, readouts: Tensor) -> float:
    tops = torch.cat([(some @ readouts.T).topk(2).values for some in vectors.split(_STEPS_AT_ONCE)])
    return float((tops[:, 0] - tops[:, 1]).mean())
