"""What a model does without input (section B.2)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from seqlens.analysis.dynamics.results import Autonomy, Blinding, Drift
from seqlens.analysis.dynamics.states import TINY, Observation, States, observe
from seqlens.analysis.geometry import principal_plane
from seqlens.core.examples import Example
from seqlens.core.hooks import HookPoint, Hooks
from seqlens.core.predictor import Traceable, Units
from seqlens.metrics.scores import token_accuracy


def _silence(point: HookPoint, tensor: Tensor) -> Tensor:
    """Zeroes the tokens' vectors. Positions are added afterwards, so they remain (equation 19)."""
    return torch.zeros_like(tensor) if point.name == "embeddings" else tensor


def autonomy(model: Traceable, examples: Sequence[Example], seen: Observation) -> Autonomy:
    """`seen` is the model on these examples. Each null pass has its example's lengths, so where the decoder starts
    from the encoder's last state, its path is a mean over the source's lengths, as μ is."""
    null = observe(model.trace(examples, _silence, sites=("encoder", "decoder")))
    return Autonomy(encoder=_drift(seen.encoder, null.encoder), decoder=_drift(seen.decoder, null.decoder))


def blinding(model: Traceable, examples: Sequence[Example], units: Units) -> Blinding:
    """Decodes freely. The examples' targets are the references."""
    references = [[example.target or ""] for example in examples]
    blind = model.decode(examples, Hooks(_silence, sites={"decoder"}, names={"embeddings"}))
    return Blinding(
        usual=token_accuracy(model.decode(examples), references, units),
        without_decoder_inputs=token_accuracy(blind, references, units),
    )


def _drift(states: States, null: States) -> Drift:
    by_step, both = _distance(states.path, null.path), torch.cat([states.path, null.path])
    temporal, without = principal_plane(both).points.chunk(2)
    return Drift(
        temporal=temporal.tolist(),
        null=without.tolist(),
        by_step=by_step.tolist(),
        distance=float(by_step.mean()),
        state_distance=float(states.text.step_means(_distance(states.vectors, null.vectors)).mean()),
    )


def _distance(vectors: Tensor, others: Tensor) -> Tensor:
    return (vectors - others).norm(dim=1) / vectors.norm(dim=1).clamp(min=TINY)
