"""Which terms move attention away from where the temporal components alone would send it, and at which words."""

import torch
from jaxtyping import Int
from torch import Tensor

from seqlens.analysis.decomposition.terms import PRODUCT_TERMS
from seqlens.analysis.dynamics.activations import CrossAttention
from seqlens.analysis.dynamics.results import Shift, ShiftWay
from seqlens.analysis.dynamics.states import FlatTokens

_MAX_WORDS = 12
_MIN_STEPS = 10  # for a shift to be reported


def find_shifts(attention: CrossAttention, outputs: FlatTokens) -> list[Shift]:
    """Find the shifts to and past the commonest source words, from the most frequent per occurrence down.

    A shift is a step whose most attended key is not the one that μ_q · μ_k predicts. The attended key leads the
    predicted one by q · (k_attended − k_predicted), which splits into the nine terms.
    """
    if not attention.is_dot_product:
        return []
    predicted_positions = _predicted_positions(attention)
    steps = (predicted_positions != attention.top_positions).nonzero()[:, 0]
    if len(steps) < _MIN_STEPS:
        return []

    source = attention.keys.tokens
    source_starts = source.starts[attention.queries.tokens.example_of_token[steps]]
    attended_keys = source_starts + attention.top_positions[steps]
    predicted_keys = source_starts + predicted_positions[steps]
    key_differences = attention.keys.components(attended_keys) - attention.keys.components(predicted_keys)
    terms = (attention.queries.components(steps) @ key_differences.mT).flatten(1)

    keys_of_way: dict[ShiftWay, Tensor] = {"to": attended_keys, "past": predicted_keys}
    shifts = []
    for token, count in source.most_common[:_MAX_WORDS]:
        for way, keys in keys_of_way.items():
            mask = source.ids[keys] == token
            num_steps = int(mask.sum())
            if num_steps < _MIN_STEPS:
                continue
            commonest_output = int(outputs.ids[steps[mask]].mode().values)
            shift = Shift(
                word=source.labels[token],
                way=way,
                per_occurrence=num_steps / count,
                writing=outputs.labels[commonest_output],
                terms=dict(zip(PRODUCT_TERMS, terms[mask].mean(0).tolist(), strict=True)),
            )
            shifts.append(shift)
    return sorted(shifts, key=lambda shift: -shift.per_occurrence)


def _predicted_positions(attention: CrossAttention) -> Int[Tensor, " step"]:
    """Return, for each decoder step, the position in its source with the highest μ_q · μ_k."""
    steps = attention.queries.tokens
    scores = (attention.queries.temporal @ attention.keys.temporal.T)[steps.positions]
    source_lengths = attention.keys.tokens.lengths[steps.example_of_token]
    is_beyond_source = torch.arange(scores.shape[1]) >= source_lengths[:, None]
    return scores.masked_fill(is_beyond_source, -torch.inf).argmax(1)
