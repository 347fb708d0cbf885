"""What is known of a network's training, for the advice in its report."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Fit:
    """How a trained network fits its data, measured on samples. config.json holds this.

    Attributes:
        train_loss: The mean loss of a target token in training pairs, without dropout or noise.
        valid_loss: The same in validation pairs.
        longest_source: The tokens that nearly all training sources are within, without the end token.
        longest_target: The same for the targets.
    """

    train_loss: float
    valid_loss: float
    longest_source: int | None = None
    longest_target: int | None = None


@dataclass(frozen=True)
class TrainingRecord:
    """How a network was trained, and on what.

    Attributes:
        folder: The name of its folder.
        files: The names of its training files, if those are known.
        preset: Its preset.
        budget: The flag of its budget with the value, such as "--minutes 2". It is empty if there was none.
        pairs: The number of its training pairs, or 0 if they were generated.
        seconds: How long it trained.
        epochs: How often it went through the pairs.
        ended_early: Whether it left minutes unused, because it had taken all the passes that can help.
        smoothing: Its label smoothing, which sets a floor under both losses.
        fit: What its losses and lengths were.
        max_extra: Its `search.max_extra`.
        attention: The kind of its weighting, or None if it has no attention of any kind.
        copies: Whether it can copy a token from the source.
        reads_text: Whether it turns texts into texts, and so could have any mechanism.
    """

    folder: str
    files: Sequence[str]
    preset: str
    budget: str
    pairs: int
    seconds: float
    epochs: float
    ended_early: bool
    smoothing: float
    fit: Fit
    max_extra: int
    attention: str | None
    copies: bool
    reads_text: bool
