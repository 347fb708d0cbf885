"""Running every analysis of hidden states that applies to a model."""

from collections.abc import Sequence

from seqlens.analysis.decomposition.paths import shared_plane
from seqlens.analysis.dynamics.activations import Activations, CrossAttention, collect_activations
from seqlens.analysis.dynamics.autonomy import measure_autonomy, measure_blinding
from seqlens.analysis.dynamics.clouds import project_clouds
from seqlens.analysis.dynamics.readouts import compare_readouts, implied_dictionary
from seqlens.analysis.dynamics.results import Dynamics, ExampleAttention, Paths
from seqlens.analysis.dynamics.shifts import find_shifts
from seqlens.analysis.dynamics.states import FlatTokens
from seqlens.analysis.dynamics.tree import measure_tree
from seqlens.core.examples import Example
from seqlens.core.predictor import Traceable, Units
from seqlens.core.trace import Readouts


def analyze_dynamics(
    model: Traceable,
    to_trace: Sequence[Example],
    to_score: Sequence[Example],
    readouts: Readouts | None,
    units: Units,
    has_forward_encoder: bool,
    head: int = 0,
) -> Dynamics:
    """Analyse the hidden states of a model.

    Args:
        model: It must pass its embeddings and states to hooks.
        to_trace: The states are taken along the targets of these examples.
        to_score: These examples are decoded with and without the decoder's inputs, and scored against their targets.
        readouts: The vectors that turn states and contexts into logits, if the model has such.
        units: What token accuracy is counted in.
        has_forward_encoder: Each encoder state follows from the tokens up to it, so the states may form a tree.
        head: Which head of the top cross-attention to analyse.
    """
    activations = collect_activations(model.trace(to_trace), head)
    attention = activations.attention
    outputs = activations.outputs

    shown_head = None
    example = None
    on_last_state = []
    shifts = []
    tree = None
    if attention is not None:
        if attention.num_heads > 1:
            shown_head = head
        example = _first_example(attention, outputs)
        on_last_state = outputs.mean_by_position(attention.weight_on_last).tolist()
        shifts = find_shifts(attention, outputs)
    elif has_forward_encoder:
        tree = measure_tree(activations)

    dictionary = []
    clouds = None
    side_clouds = None
    two_readouts = None
    if readouts is not None:
        if attention is not None:
            dictionary = implied_dictionary(attention.values, readouts)
        clouds = project_clouds(activations, readouts, dictionary)
        side_clouds = project_clouds(activations, readouts, dictionary, from_side=True)
        two_readouts = compare_readouts(activations, readouts)

    autonomy = measure_autonomy(model, to_trace, activations)
    blinding = None
    if to_score:
        blinding = measure_blinding(model, to_score, units)

    return Dynamics(
        examples=len(outputs.starts),
        head=shown_head,
        exact_readouts=readouts is not None and readouts.exact,
        paths=_temporal_paths(activations),
        example=example,
        on_last_state=on_last_state,
        dictionary=dictionary,
        clouds=clouds,
        side_clouds=side_clouds,
        autonomy=autonomy,
        blinding=blinding,
        two_readouts=two_readouts,
        tree=tree,
        shifts=shifts,
    )


def _temporal_paths(activations: Activations) -> Paths | None:
    """Project μ of the queries and keys, or without attention that of the states. None if they differ in width."""
    attention = activations.attention
    if attention is None:
        decoder_path = activations.decoder.temporal_path
        encoder_path = activations.encoder.temporal_path
    else:
        decoder_path = attention.queries.temporal_path
        encoder_path = attention.keys.temporal_path
    if decoder_path.shape[1] != encoder_path.shape[1]:
        return None
    decoder_points, encoder_points, variance = shared_plane(decoder_path, encoder_path)
    weights = None
    if attention is not None and attention.is_dot_product:
        weights = (decoder_path @ encoder_path.T).softmax(1).tolist()
    return Paths(encoder=encoder_points.tolist(), decoder=decoder_points.tolist(), variance=variance, attention=weights)


def _first_example(attention: CrossAttention, outputs: FlatTokens) -> ExampleAttention:
    source = attention.keys.tokens
    return ExampleAttention(
        source=source.labels_of(source.ids[: source.lengths[0]]),
        outputs=outputs.labels_of(outputs.ids[: outputs.lengths[0]]),
        weights=attention.first_example_weights.tolist(),
    )
