"""Where a head looks, read from its weights alone, so that it holds for any score."""

from dataclasses import dataclass

import torch

from seqlens.analysis.sites import Layer

# With one token and the end token, every weight falls on the first or the last key, and says nothing of a sink.
MIN_KEYS_FOR_SINK = 3


@dataclass(frozen=True)
class Habits:
    """Means over queries; None where there was no query to measure."""

    focus: float | None  # the largest weight
    on_first: float | None  # the weight on the first key
    on_last: float | None  # and on the last, which is the end token
    forward: float | None  # how often the most attended key moves on from one step to the next
    backward: float | None  # or back; otherwise it stays


class HabitSums:
    def __init__(self, heads: int) -> None:
        self._sums = torch.zeros(5, heads, dtype=torch.float64)
        self._counts = torch.zeros(5, heads, dtype=torch.float64)

    def add(self, layer: Layer) -> None:
        weights, keys = layer.weights, layer.visible.sum(-1)
        focus, attended = weights.max(-1)
        real_keys = layer.key_tokens.mask.int()
        first, last = real_keys.argmax(-1), real_keys.cumsum(-1).argmax(-1)
        examples = torch.arange(len(weights))
        has_choice, has_middle = keys > 1, keys >= MIN_KEYS_FOR_SINK
        moves, may_move = attended.diff(dim=-1), has_choice[..., 1:] & has_choice[..., :-1]
        in_order_of_habits = [
            (focus, has_choice),
            (weights[examples, :, :, first], has_middle),
            (weights[examples, :, :, last], has_middle),
            (moves > 0, may_move),
            (moves < 0, may_move),
        ]
        for row, (values, counted) in enumerate(in_order_of_habits):
            self._sums[row] += (values * counted).sum((0, 2))
            self._counts[row] += counted.sum((0, 2))

    def of_head(self, head: int) -> Habits:
        pairs = zip(self._sums[:, head].tolist(), self._counts[:, head].tolist(), strict=True)
        return Habits(*(total / count if count else None for total, count in pairs))
