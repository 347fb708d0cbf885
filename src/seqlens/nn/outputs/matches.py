"""Where a target last agreed with its source, from the table of their longest common subsequences."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Int
from torch import Tensor

_MAX_TARGET_GAP = 9
_MAX_SOURCE_GAP = 4
GAP_KINDS = (_MAX_TARGET_GAP + 1) + (_MAX_SOURCE_GAP + 1)


class Matches(NamedTuple):
    """For each source position, how the source before it agrees with the target so far."""

    lengths: Int[Tensor, "rows source"]  # of the longest common subsequence
    target_gaps: Int[Tensor, "rows source"]  # the target's tokens since that last grew


def follow_matches(
    source: Int[Tensor, "rows source"],
    is_text: Bool[Tensor, "rows source"],
    tokens: Int[Tensor, "rows target"],
    matches: Matches | None,
) -> tuple[tuple[Tensor, Tensor], Matches]:
    is_match = ((tokens[..., None] == source[:, None]) & is_text[:, None]).unbind(1)
    steps = []
    for step_matches in is_match:
        if matches is None:
            matches = Matches(torch.zeros_like(source), torch.zeros_like(source))
        else:
            extended = F.pad(matches.lengths + step_matches, (1, -1)).cummax(dim=1).values
            lengths = extended.maximum(matches.lengths)
            matches = Matches(lengths, (matches.target_gaps + 1) * (lengths == matches.lengths))
        steps.append(matches)
    assert matches is not None
    lengths = torch.stack([step.lengths for step in steps], dim=1)
    target_gaps = torch.stack([step.target_gaps for step in steps], dim=1)

    places = (is_text.cumsum(dim=1) - is_text.long())[:, None]  # the text before each position
    has_grown = lengths > F.pad(lengths, (1, -1))
    source_gaps = places - (places * has_grown).cummax(dim=2).values
    kinds = (target_gaps.clamp(max=_MAX_TARGET_GAP), _MAX_TARGET_GAP + 1 + source_gaps.clamp(max=_MAX_SOURCE_GAP))
    return kinds, matches
