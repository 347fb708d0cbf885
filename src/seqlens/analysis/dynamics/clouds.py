"""The states of common tokens as clouds of points around their input components, drawn beside the readouts.

A point is an input-delta component, χ(x) + Δ: a state with its temporal component taken out.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.analysis.dynamics.activations import Activations
from seqlens.analysis.dynamics.readouts import centre_readouts
from seqlens.analysis.dynamics.results import Clouds, Cluster, DictionaryEntry
from seqlens.analysis.dynamics.states import FlatStates, FlatTokens
from seqlens.analysis.geometry import EPSILON, principal_plane
from seqlens.core.trace import Readouts

_TOKENS_DRAWN = 8
_POINTS_PER_TOKEN = 60


def project_clouds(
    activations: Activations, readouts: Readouts, dictionary: Sequence[DictionaryEntry], from_side: bool = False
) -> Clouds | None:
    """Project the commonest source tokens and the readouts onto the principal plane of those tokens' input components.

    With attention, the values are drawn against the readouts of the context. Without it, the encoder's states are drawn
    against the readouts of the decoder's state.

    Args:
        activations: The model's states on a sample.
        readouts: The model's readouts.
        dictionary: It says which output each source token stands for.
        from_side: Turn the plane, so that its second axis is the direction in which the state's readouts leave it.

    Returns:
        None if there is nothing to draw, or if the vectors do not lie in one space.
    """
    attention = activations.attention
    if attention is None:
        source_states = activations.encoder
        main_readouts = readouts.of_state
    else:
        source_states = attention.values
        main_readouts = readouts.of_context
    source = source_states.tokens
    drawn_tokens = [token for token, _ in source.most_common[:_TOKENS_DRAWN]]
    if main_readouts is None or main_readouts.shape[1] != source_states.width or len(drawn_tokens) < 2:
        return None
    drawn_tokens.sort(key=lambda token: source.labels[token])

    # The decoder can share the picture only if its states are as wide, and no projection lies before the values.
    is_unprojected = source_states.vectors.equal(activations.encoder.vectors)
    shares_space = activations.decoder.width == source_states.width and is_unprojected
    state_readouts = None
    if attention is not None and shares_space:
        state_readouts = readouts.of_state

    axes = principal_plane(source_states.input_components(drawn_tokens)).axes
    if from_side:
        if state_readouts is None:
            return None
        axes = _side_view(axes, centre_readouts(state_readouts)[readouts.ordinary].mean(0))

    translations = {entry.word: entry.translation for entry in dictionary}
    encoder_clusters = []
    for token in drawn_tokens:
        meaning = translations.get(source.labels[token], "")
        encoder_clusters.append(_cluster(source_states, token, axes, meaning))
    drawn_outputs = _outputs_to_draw(encoder_clusters, activations.outputs) & set(readouts.labels)
    decoder_clusters = []
    for token, label in activations.decoder.tokens.labels.items():
        if shares_space and label in drawn_outputs:
            decoder_clusters.append(_cluster(activations.decoder, token, axes, meaning=label))

    return Clouds(
        encoder=encoder_clusters,
        decoder=decoder_clusters,
        readouts=_project_readouts(main_readouts, readouts.labels, axes, drawn_outputs),
        state_readouts=_project_readouts(state_readouts, readouts.labels, axes, drawn_outputs),
        scatter=_scatter(source_states),
    )


def _side_view(axes: Float[Tensor, "width 2"], direction: Float[Tensor, " width"]) -> Float[Tensor, "width 2"]:
    """Keep the first axis, and replace the second with the part of `direction` that is orthogonal to the plane."""
    orthogonal = direction - axes @ (direction @ axes)
    return torch.stack([axes[:, 0], torch.nn.functional.normalize(orthogonal, dim=0)], dim=1)


def _outputs_to_draw(source_clusters: Sequence[Cluster], outputs: FlatTokens) -> set[str]:
    """Choose what the drawn source tokens stand for, and the commonest outputs if that is nothing or they are few."""
    labels = {cluster.meaning for cluster in source_clusters} - {""}
    if not labels or len(outputs.most_common) <= _TOKENS_DRAWN:
        labels |= {outputs.labels[token] for token, _ in outputs.most_common[:_TOKENS_DRAWN]}
    return labels


def _cluster(states: FlatStates, token: int, axes: Float[Tensor, "width 2"], meaning: str) -> Cluster:
    rows = (states.tokens.ids == token).nonzero()[:, 0]
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
    sampled_rows = rows[order[:_POINTS_PER_TOKEN]]
    _, input_components, deltas = (states.components(sampled_rows) @ axes).unbind(1)
    return Cluster(
        word=states.tokens.labels[token],
        meaning=meaning,
        centre=input_components[0].tolist(),
        points=(input_components + deltas).tolist(),
    )


def _project_readouts(
    vectors: Float[Tensor, "token width"] | None, labels: list[str], axes: Float[Tensor, "width 2"], drawn: set[str]
) -> dict[str, list[float]]:
    if vectors is None:
        return {}
    points = (centre_readouts(vectors) @ axes).tolist()
    return {label: point for label, point in sorted(zip(labels, points, strict=True)) if label in drawn}


def _scatter(states: FlatStates) -> float:
    """Return ‖Δ‖ / ‖χ‖, with the norms taken over all ordinary tokens together."""
    components = states.components(states.tokens.ordinary.nonzero()[:, 0])
    _, input_norm, delta_norm = components.square().sum((0, 2)).sqrt().tolist()
    return delta_norm / max(input_norm, EPSILON)
