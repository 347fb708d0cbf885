"""What the analyses find, as plain numbers that JSON can hold."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Points = list[list[float]]  # rows of two coordinates
Grid = list[list[float]]


class Result(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Paths(Result):
    """The temporal components in their first two principal components: of keys and queries, or else of states."""

    encoder: Points
    decoder: Points
    variance: float
    attention: Grid | None  # that these alone give


class Map(Result):
    source: list[str]
    outputs: list[str]
    weights: Grid


class Entry(Result):
    word: str
    count: int
    translation: str  # the output whose logit its input component raises most
    nearest: str  # the output whose readout is at the least angle to it
    degrees: float  # that angle


class Cluster(Result):
    word: str
    meaning: str  # the output that it stands for, if any
    centre: list[float]  # the input component
    points: Points  # input + delta


class Clouds(Result):
    """Input components, input-delta components and readouts in the plane of the encoder's input components."""

    encoder: list[Cluster]
    decoder: list[Cluster]  # empty where its states lie in another space
    readouts: dict[str, list[float]]
    state_readouts: dict[str, list[float]]  # of the decoder's state, where a context is read out as well
    scatter: float  # the size of the encoder's deltas over that of its input components, in all dimensions


class Drift(Result):
    """The states without input, h⁰, beside the temporal components μ."""

    temporal: Points
    null: Points
    by_step: list[float]  # ‖μ − h⁰‖ / ‖μ‖
    distance: float  # the mean of those
    state_distance: float  # the same with each state h in place of μ


class Autonomy(Result):
    encoder: Drift
    decoder: Drift


class Blinding(Result):
    """Token accuracy in percent, against the references."""

    usual: float
    without_decoder_inputs: float


class TwoReadouts(Result):
    """Over the outputs that stand for text. A margin is the largest logit less the second, in that readout alone."""

    degrees_between: float | None  # an output's two readouts; None if they differ in width
    degrees_among_context: float
    degrees_among_state: float
    context_margin: float
    state_margin: float


class Tree(Result):
    prefixes: list[list[str]]  # sorted from their last word to their first
    paths: list[Points]  # in the first two principal components of the states
    paths_in_time: list[Points]  # along the first one of their temporal components, and the first at right angles to it
    own_step: float  # the fraction of these steps' states that are nearest to their own temporal component
    # By the number of shared words, from 1: how far apart states stay, as a fraction of the distance of unrelated ones.
    encoder_spread: list[float]  # after sources that end alike
    decoder_spread: list[float]  # before outputs that end alike


class Shift(Result):
    """Steps at which attention goes elsewhere than the temporal components alone would send it."""

    word: str
    way: Literal["to", "past"]  # it went to this word, or they pointed at this word and it went past
    per_occurrence: float  # such steps for each time that the word occurs
    writing: str  # the commonest output at these steps
    terms: dict[str, float]  # the mean part of each term in the lead of the attended key over theirs

    @property
    def movers(self) -> list[tuple[str, float]]:
        """From the term that does most to move it."""
        return sorted(self.terms.items(), key=lambda item: -item[1])


class Dynamics(Result):
    """None, or an empty list, stands for an analysis that does not apply to the model."""

    examples: int
    head: int | None  # of the top cross-attention, where it has several
    exact_readouts: bool
    paths: Paths | None
    example: Map | None
    on_last_state: list[float]  # the mean weight on the last encoder state, at each step
    dictionary: list[Entry]
    clouds: Clouds | None
    side_clouds: Clouds | None  # the same from the side, where the readouts of the state stand out
    autonomy: Autonomy
    blinding: Blinding | None
    two_readouts: TwoReadouts | None
    tree: Tree | None
    shifts: list[Shift]
