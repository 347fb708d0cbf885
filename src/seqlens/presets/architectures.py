"""The presets that name only an architecture. `auto` scales their widths to the data and the budget."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FullSize:
    """The size that a preset has if the user sets any of its widths, so that `auto` sets none.

    Attributes:
        width: `model.width`.
        hidden: The width of the states in both stacks.
        learning_rate: The rate that suits these.
        rate_exponent: A network that is n times narrower gets a rate that is n ** rate_exponent times higher.
        dropout_share: Its part of the dropout that `auto` would choose for an LSTM.
    """

    width: int
    hidden: int
    learning_rate: float
    rate_exponent: float = 0.5
    dropout_share: float = 1.0


FULL_SIZES = {
    "bahdanau": FullSize(128, 128, 0.008),
    "copynet": FullSize(128, 128, 0.008),
    "lstm": FullSize(256, 256, 0.005),
    "luong": FullSize(128, 128, 0.008),
    "pointer-generator": FullSize(128, 128, 0.008),
    "sutskever": FullSize(128, 256, 0.005),
    "transformer": FullSize(256, 256, 0.003, rate_exponent=1, dropout_share=0.5),  # it drops out in every block
}
