"""What the analyses of hidden states find, as plain numbers. The fields are the keys under `states` in summary.json.

A state is h = μ + χ + Δ: its temporal, input and delta components. Sections are those of Aitken et al. 2021.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Points = list[list[float]]  # rows of two coordinates
Grid = list[list[float]]  # attention weights, with a row for each decoder step and a column for each source position
ShiftWay = Literal["to", "past"]


class Result(BaseModel):
    """The base of the results: an immutable record that JSON can hold."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Paths(Result):
    """The temporal components in their first two principal components: of keys and queries, or else of the states."""

    encoder: Points
    decoder: Points
    variance: float  # the fraction that the two principal components explain
    attention: Grid | None  # softmax(μ_q · μ_k), for plain dot-product attention


class ExampleAttention(Result):
    """The attention weights of one example, with the labels of its tokens."""

    source: list[str]
    outputs: list[str]
    weights: Grid


class DictionaryEntry(Result):
    """One source token in the dictionary that a model's input components and readouts imply."""

    word: str
    count: int  # how often it occurs in the sample
    translation: str  # the output whose logit its input component raises most
    nearest: str  # the output whose readout is at the least angle to its input component
    degrees: float  # that angle


class Cluster(Result):
    """The states at some occurrences of one token, without their temporal components, projected onto a plane."""

    word: str
    meaning: str  # the output that it stands for, or "" if none is known
    centre: list[float]  # χ
    points: Points  # χ + Δ


class Clouds(Result):
    """Input components, input-delta components and readouts in the plane of the encoder's input components."""

    encoder: list[Cluster]
    decoder: list[Cluster]  # empty where its states lie in another space
    readouts: dict[str, list[float]]  # by output token: of the context, or without attention of the decoder's state
    state_readouts: dict[str, list[float]]  # of the decoder's state, where a context is read out as well
    scatter: float  # ‖Δ‖ / ‖χ‖ of the encoder, in all dimensions


class Drift(Result):
    """How far the null states h⁰, which arise with all token embeddings zeroed, lie from the temporal components μ."""

    temporal: Points  # μ and h⁰ in their first two joint principal components
    null: Points
    by_step: list[float]  # ‖μ − h⁰‖ / ‖μ‖ at each position
    distance: float  # the mean of those
    state_distance: float  # the same with each state h in place of μ


class Autonomy(Result):
    """What the encoder and the decoder do without input (section B.2)."""

    encoder: Drift
    decoder: Drift


class Blinding(Result):
    """Token accuracy in percent, as usual and with the decoder's input embeddings zeroed."""

    usual: float
    without_decoder_inputs: float


class TwoReadouts(Result):
    """The readouts of the context against those of the decoder's state, for outputs that stand for text (section B.5).

    Angles and margins are means. A margin is the largest logit less the second largest, from that readout alone.
    """

    degrees_between: float | None  # between an output's two readouts; None if they differ in width
    degrees_among_context: float  # between the context readouts of two outputs
    degrees_among_state: float  # between the state readouts of two outputs
    context_margin: float
    state_margin: float


class Tree(Result):
    """The paths of a forward encoder's states over the first source tokens, which branch like a tree (section B.6)."""

    prefixes: list[list[str]]  # the tokens of each path, sorted from their last word to their first
    paths: list[Points]  # in the first two principal components of the states
    paths_in_time: list[Points]  # along the first principal component of μ, and the states' first at right angles to it
    own_step: float  # the fraction of these states whose nearest temporal component is that of their own position
    # By the number of shared words, from 1: how far apart states stay, as a fraction of the distance of unrelated ones.
    encoder_spread: list[float]  # after sources that end alike
    decoder_spread: list[float]  # before outputs that end alike


class Shift(Result):
    """The steps at which attention goes to a source word, or past it, against what μ_q · μ_k alone predicts."""

    word: str
    way: ShiftWay  # attention went "to" this word, or it was predicted on this word and went "past"
    per_occurrence: float  # the number of such steps for each time that the word occurs
    writing: str  # the commonest output at these steps
    terms: dict[str, float]  # each term's mean part in the lead of the attended key over the predicted one

    @property
    def movers(self) -> list[tuple[str, float]]:
        """The terms and their parts, starting with the one that does most to move the attention."""
        return sorted(self.terms.items(), key=lambda item: -item[1])


class Dynamics(Result):
    """The results of all analyses of hidden states. None, or an empty list, stands for one that does not apply."""

    examples: int  # how many were traced
    head: int | None  # the analysed head of the top cross-attention, where that has several
    exact_readouts: bool  # false where the readouts only approximate a non-linear output layer
    paths: Paths | None
    example: ExampleAttention | None
    on_last_state: list[float]  # the mean weight on the last encoder state, at each step
    dictionary: list[DictionaryEntry]
    clouds: Clouds | None
    side_clouds: Clouds | None  # the same from the side, where the readouts of the state stand out
    autonomy: Autonomy
    blinding: Blinding | None
    two_readouts: TwoReadouts | None
    tree: Tree | None
    shifts: list[Shift]
