"""A piece of advice, the outputs that it rests on, and the commands that it gives."""

import shlex
from dataclasses import dataclass
from typing import Literal, NamedTuple

from seqlens.core.training_record import TrainingRecord
from seqlens.report.outcomes import Outcome

Need = Literal["more time", "more data", "cleaner data", "another mechanism"]

MIN_CASES = 3  # outputs, for a fault to be named


class Advice(NamedTuple):
    """One thing that would help, the evidence for it, and the command that does it."""

    need: Need
    headline: str
    evidence: str
    command: str


@dataclass(frozen=True)
class Measured:
    """One scored output, with what its model makes of the reference.

    Attributes:
        outcome: The output and the reference.
        source_tokens: The length of the input in the model's tokens.
        target_tokens: That of the reference.
        beyond_limit: By how many tokens the reference is longer than the search lets an output be.
        needs_copying: Whether the reference has a token that the model cannot write, but that stands in the source.
    """

    outcome: Outcome
    source_tokens: int
    target_tokens: int
    beyond_limit: int
    needs_copying: bool


def train_command(record: TrainingRecord, *flags: str, preset: str | None = None) -> str:
    """Return the command that trains anew with these flags. By default the preset stays."""
    if preset is None:
        preset = record.preset
    words = ["seqlens train", _data(record), f"--out {shlex.quote(f'{record.folder}-2')}"]
    if preset != "auto":
        words.append(f"--preset {preset}")
    return " ".join(filter(None, [*words, *flags]))


def audit_command(record: TrainingRecord) -> str:
    return f"seqlens audit {_data(record)} --out audit"


def _data(record: TrainingRecord) -> str:
    return shlex.join(record.files) or "DATA"
