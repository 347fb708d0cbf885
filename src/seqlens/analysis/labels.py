"""One word for what a head does, by a fixed rule."""

from typing import Literal, NamedTuple, get_args

from seqlens.analysis.habits import Habits

Label = Literal["positional", "lexical", "contextual", "sink", "mixed"]
LABELS: tuple[Label, ...] = get_args(Label)

# Many heads rest only while they have nothing to find. t5-small's best at linking words does so half of the time.
SINK_WEIGHT = 2 / 3
_LABEL_OF_GROUP: dict[str, Label] = {"position": "positional", "tokens": "lexical", "context": "contextual"}


class Rest(NamedTuple):
    """A fixed place, and how much of a head's weight it takes."""

    place: str
    weight: float
    by_norm: float | None = None  # its part of what the head passes on
    value_norm: float | None = None  # relative to that of ordinary tokens


def resting_place(habits: Habits) -> Rest:
    rests = [
        Rest("special tokens", habits.on_special or 0.0, habits.on_special_by_norm, habits.special_value_norm),
        Rest("the prefix", habits.on_prefix or 0.0, habits.on_prefix_by_norm, habits.prefix_value_norm),
        Rest("the padding", habits.on_padding or 0.0),
        Rest("the first position", habits.on_first or 0.0),
        Rest("the last position", habits.on_last or 0.0),
    ]
    # With some slack, so that the end token is named as a special token and not as the last position.
    return next(rest for rest in rests if rest.weight > max(other.weight for other in rests) - 0.01)


def label(lead: dict[str, float] | None, habits: Habits) -> Label | None:
    """None where the head is no sink and has no lead to judge by.

    Shares would not do: they count terms that cancel, and a prefix among the top keys makes any head look positional.
    """
    if resting_place(habits).weight > SINK_WEIGHT:
        return "sink"
    if lead is None:
        return None
    group = max(lead, key=lead.__getitem__)
    return _LABEL_OF_GROUP[group] if lead[group] > 1 / 2 else "mixed"
