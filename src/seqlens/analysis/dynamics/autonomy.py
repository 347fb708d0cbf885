"""What a model does without input: its autonomous dynamics (Aitken et al. 2021, section B.2).

The null state h⁰(t) is the state at position t when every token embedding is zero. If it stays close to the temporal
component μ(t), the network makes that component by itself, and does not get it from the tokens.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.analysis.dynamics.activations import Activations, collect_activations
from seqlens.analysis.dynamics.results import Autonomy, Blinding, Drift
from seqlens.analysis.dynamics.states import FlatStates
from seqlens.analysis.geometry import EPSILON, principal_plane
from seqlens.core.examples import Example
from seqlens.core.hooks import HookPoint, Hooks
from seqlens.core.predictor import Traceable, Units
from seqlens.metrics.scores import TokenAccuracy
from seqlens.metrics.units import error_units


def measure_autonomy(model: Traceable, examples: Sequence[Example], activations: Activations) -> Autonomy:
    """Run the model on `examples` with zeroed embeddings, and compare that with its `activations` on them.

    Each null pass has the lengths of its example. So where the decoder starts from the encoder's last state, its null
    path is a mean over the source's lengths, as μ is.
    """
    null = collect_activations(model.trace(examples, _zero_embeddings, sites=("encoder", "decoder")))
    return Autonomy(
        encoder=_drift(activations.encoder, null.encoder),
        decoder=_drift(activations.decoder, null.decoder),
    )


def measure_blinding(model: Traceable, examples: Sequence[Example], units: Units) -> Blinding:
    """Decode with and without the decoder's input embeddings, and score both against the examples' targets."""
    targets = [example.target or "" for example in examples]
    references = [[target] for target in targets]
    token_accuracy = TokenAccuracy(error_units(targets, units))
    blind_outputs = model.decode(examples, Hooks(_zero_embeddings, sites={"decoder"}, names={"embeddings"}))
    usual_outputs = model.decode(examples)
    return Blinding(
        usual=token_accuracy(usual_outputs, references),
        without_decoder_inputs=token_accuracy(blind_outputs, references),
    )


def _zero_embeddings(point: HookPoint, tensor: Tensor) -> Tensor:
    """A hook that zeroes the token embeddings. Positions are added afterwards, so they remain (equation 19)."""
    if point.name == "embeddings":
        return torch.zeros_like(tensor)
    return tensor


def _drift(states: FlatStates, null_states: FlatStates) -> Drift:
    both_paths = torch.cat([states.temporal_path, null_states.temporal_path])
    temporal_points, null_points = principal_plane(both_paths).points.chunk(2)
    path_distances = _relative_distance(states.temporal_path, null_states.temporal_path)
    state_distances = _relative_distance(states.vectors, null_states.vectors)
    return Drift(
        temporal=temporal_points.tolist(),
        null=null_points.tolist(),
        by_step=path_distances.tolist(),
        distance=float(path_distances.mean()),
        state_distance=float(states.tokens.mean_by_position(state_distances).mean()),
    )


def _relative_distance(
    vectors: Float[Tensor, "row width"], null_vectors: Float[Tensor, "row width"]
) -> Float[Tensor, " row"]:
    """Return ‖h − h⁰‖ / ‖h‖ for each row."""
    return (vectors - null_vectors).norm(dim=1) / vectors.norm(dim=1).clamp(min=EPSILON)
