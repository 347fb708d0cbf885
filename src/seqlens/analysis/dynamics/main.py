"""Every analysis of hidden states that applies to a model."""

from collections.abc import Sequence

from seqlens.analysis.decomposition.paths import shared_plane
from seqlens.analysis.dynamics.autonomy import autonomy, blinding
from seqlens.analysis.dynamics.readouts import clouds, implied_dictionary, two_readouts
from seqlens.analysis.dynamics.results import Dynamics, Map, Paths
from seqlens.analysis.dynamics.shifts import shifts
from seqlens.analysis.dynamics.states import Looking, Observation, Text, observe
from seqlens.analysis.dynamics.tree import tree
from seqlens.core.examples import Example
from seqlens.core.predictor import Traceable, Units
from seqlens.core.trace import Readouts


def survey_dynamics(
    model: Traceable,
    followed: Sequence[Example],
    judged: Sequence[Example],
    readouts: Readouts | None,
    units: Units,
    reads_forwards: bool,
    head: int = 0,
) -> Dynamics:
    """States are taken along the targets of `followed`, and outputs are scored against those of `judged`.

    The model must report its embeddings and states to a probe. If it `reads_forwards`, each encoder state follows from
    the tokens up to it, so the states may form a tree.
    """
    seen = observe(model.trace(followed), head)
    looking = seen.looking
    dictionary = implied_dictionary(looking.values, readouts) if looking and readouts else []
    return Dynamics(
        examples=len(seen.outputs.starts),
        head=head if looking and looking.heads > 1 else None,
        exact_readouts=readouts is not None and readouts.exact,
        paths=_paths(seen),
        example=_first_map(looking, seen.outputs) if looking else None,
        on_last_state=seen.outputs.step_means(looking.on_last).tolist() if looking else [],
        dictionary=dictionary,
        clouds=clouds(seen, readouts, dictionary) if readouts else None,
        side_clouds=clouds(seen, readouts, dictionary, from_side=True) if readouts else None,
        autonomy=autonomy(model, followed, seen),
        blinding=blinding(model, judged, units) if judged else None,
        two_readouts=two_readouts(seen, readouts) if readouts else None,
        tree=tree(seen) if reads_forwards and not looking else None,
        shifts=shifts(looking, seen.outputs) if looking else [],
    )


def _paths(seen: Observation) -> Paths | None:
    looking = seen.looking
    queries, keys = (looking.queries.path, looking.keys.path) if looking else (seen.decoder.path, seen.encoder.path)
    if queries.shape[1] != keys.shape[1]:
        return None
    decoder, encoder, variance = shared_plane(queries, keys)
    attention = (queries @ keys.T).softmax(1).tolist() if looking and looking.decomposes else None
    return Paths(encoder=encoder.tolist(), decoder=decoder.tolist(), variance=variance, attention=attention)


def _first_map(looking: Looking, outputs: Text) -> Map:
    source, written = (
        [text.labels[word] for word in text.ids[: text.lengths[0]].tolist()] for text in (looking.keys.text, outputs)
    )
    return Map(source=source, outputs=written, weights=looking.first_map.tolist())
