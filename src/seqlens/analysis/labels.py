"""One word for what a head does, by a fixed rule."""

from typing import Literal

from seqlens.analysis.habits import Habits
from seqlens.analysis.shares import Shares

Label = Literal["positional", "lexical", "contextual", "sink", "mixed"]

SINK_WEIGHT = 1 / 2
# Five of the nine terms hold a delta, so nine equal shares would already give the context more than half.
THRESHOLDS: dict[Label, tuple[str, float]] = {
    "positional": ("position", 1 / 2),
    "lexical": ("tokens", 1 / 2),
    "contextual": ("context", 2 / 3),
}


def group_of(query_component: str, key_component: str) -> str:
    """What one must know to compute a term: only the positions, the two tokens as well, or their context too."""
    components = {query_component, key_component}
    return "context" if "delta" in components else "tokens" if "input" in components else "position"


def grouped(shares: Shares, bias_share: float) -> dict[str, float]:
    groups = {"position": bias_share, "tokens": 0.0, "context": 0.0}
    for query_component, row in shares.items():
        for key_component, share in row.items():
            groups[group_of(query_component, key_component)] += share
    return groups


def label(groups: dict[str, float] | None, habits: Habits) -> Label | None:
    """None where the head is no sink and has no shares to judge by."""
    if max(habits.on_first or 0, habits.on_last or 0) > SINK_WEIGHT:
        return "sink"
    if groups is None:
        return None
    return next((name for name, (group, least) in THRESHOLDS.items() if groups[group] > least), "mixed")
