"""How long ago a target last matched its source, from the table of their longest common subsequences."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Int
from torch import Tensor

TARGET_GAPS = 10  # the last of these stands for all longer ones
SOURCE_GAPS = 5
GAP_KINDS = TARGET_GAPS + SOURCE_GAPS


class Matches(NamedTuple):
    """For each place in the source, how the text before it agrees with the target so far."""

    lengths: Int[Tensor, "rows place"]  # of the longest common subsequence
    target_gaps: Int[Tensor, "rows place"]  # the number of target tokens since that last grew


def follow_matches(
    source: Int[Tensor, "rows place"],
    is_text: Bool[Tensor, "rows place"],
    tokens: Int[Tensor, "rows target"],
    matches: Matches | None,
) -> tuple[Bool[Tensor, "rows target place kinds"], Matches]:
    """Add the target's next tokens to the table. Without earlier `matches`, the first is the start token.

    Returns:
        For each step and place, two one-hot vectors side by side: how many target tokens, and how many source tokens,
        have passed since the last match. Then the matches after the last step.
    """
    steps = []
    for is_match in ((tokens[..., None] == source[:, None]) & is_text[:, None]).unbind(1):
        if matches is None:
            matches = Matches(torch.zeros_like(source), torch.zeros_like(source))
        else:
            extended = F.pad(matches.lengths + is_match, (1, -1)).cummax(dim=1).values
            lengths = extended.maximum(matches.lengths)
            matches = Matches(lengths, (matches.target_gaps + 1) * (lengths == matches.lengths))
        steps.append(matches)
    lengths = torch.stack([step.lengths for step in steps], dim=1)
    target_gaps = torch.stack([step.target_gaps for step in steps], dim=1)

    places = torch.arange(source.shape[1], device=source.device)
    has_grown = lengths > F.pad(lengths, (1, -1))
    source_gaps = places - (places * has_grown).cummax(dim=2).values
    return torch.cat([_one_hot(target_gaps, TARGET_GAPS), _one_hot(source_gaps, SOURCE_GAPS)], dim=3), steps[-1]


def _one_hot(gaps: Tensor, kinds: int) -> Tensor:
    return gaps.clamp(max=kinds - 1)[..., None] == torch.arange(kinds, device=gaps.device)
