"""Whether a network lacks a mechanism: one for longer texts, attention, or copying."""

import math
from collections.abc import Sequence

from seqlens.core.training_record import TrainingRecord
from seqlens.core.wording import counted
from seqlens.report.advice.base import MIN_CASES, Advice, Measured, train_command
from seqlens.report.format import percent

_RELATIVE = "--set model.attention.weighting=relative"
_MIN_LONG_SHARE = 0.05  # of the inputs
_LONG_ERROR_RATIO = 1.5
_MIN_LONG_ERROR = 0.03  # edits for each token
_MIN_COPYING_SHARE = 0.1  # of the wrong outputs


def is_long(record: TrainingRecord, each: Measured) -> bool:
    """Return whether a side of a pair is longer than those of training, if their lengths are known."""
    has_long_source = each.source_tokens > (record.fit.longest_source or math.inf)
    return has_long_source or each.target_tokens > (record.fit.longest_target or math.inf)


def for_length(record: TrainingRecord, measured: Sequence[Measured]) -> Advice | None:
    """Name the cure if many pairs are longer than those of training, and have more errors for each token."""
    long = [each for each in measured if is_long(record, each)]
    others = [each for each in measured if not is_long(record, each)]
    if len(long) < max(MIN_CASES, _MIN_LONG_SHARE * len(measured)):
        return None
    if _edit_rate(long) < max(_MIN_LONG_ERROR, _LONG_ERROR_RATIO * _edit_rate(others)):
        return None

    side, longest, lengths = _longer_side(record, long)
    headline = f"It fails on {side} that are longer than those of training."
    comparison = f", against {percent(_edit_rate(others))} on the others" if others else ""
    sentences = [
        f"Training had {side} of up to {longest} tokens, and {len(lengths):,} of these {len(measured):,} are longer, "
        f"up to {max(lengths)}.",
        f"The edit error on long pairs is {percent(_edit_rate(long))}{comparison}.",
    ]
    more_room = ""
    missing = max(each.beyond_limit for each in long)
    if missing > 0:
        sentences.append("Some references are longer than the search allows.")
        more_room = f"--set search.max_extra={record.max_extra + 2 * missing}"

    if side == "inputs" and record.attention != "relative":
        sentences.append(
            "Attention that moves on from where it last looked carries over to longer inputs, above all if the output "
            "follows the input forwards or backwards. Training on longer pairs helps too."
        )
        command = train_command(record, _RELATIVE, more_room, record.budget, preset="auto")
        return Advice("another mechanism", headline, " ".join(sentences), command)
    # Where only the targets grow, as in SCAN, the decoder has to count, and relative attention does not help with that.
    sentences.append("It needs longer pairs to train on. Add some to the data, or give them in a file of their own.")
    attention = _RELATIVE if record.attention == "relative" else ""
    command = train_command(record, "--also longer-pairs.tsv", attention, more_room)
    return Advice("more data", headline, " ".join(sentences), command)


def _longer_side(record: TrainingRecord, long: Sequence[Measured]) -> tuple[str, int, list[int]]:
    """Return the side to blame, the bound of training, and the lengths beyond it. Long inputs bring long targets."""
    longest_source = record.fit.longest_source or 0
    longest_target = record.fit.longest_target or 0
    sources = [each.source_tokens for each in long if each.source_tokens > longest_source]
    targets = [each.target_tokens for each in long if each.target_tokens > longest_target]
    if 2 * len(sources) >= len(targets):
        return "inputs", longest_source, sources
    return "targets", longest_target, targets


def _edit_rate(measured: Sequence[Measured]) -> float:
    tokens = sum(len(each.outcome.reference_tokens) for each in measured)
    return sum(len(each.outcome.edits) for each in measured) / max(tokens, 1)


def for_attention(record: TrainingRecord) -> Advice | None:
    if record.attention is not None:
        return None
    return Advice(
        "another mechanism",
        "Attention would help.",
        "This decoder sees the whole input as one vector. The default model can look back at each token.",
        train_command(record, record.budget, preset="auto"),
    )


def for_copying(record: TrainingRecord, wrong: Sequence[Measured]) -> Advice | None:
    cases = sum(each.needs_copying for each in wrong)
    if record.copies or cases < max(MIN_CASES, _MIN_COPYING_SHARE * len(wrong)):
        return None
    return Advice(
        "another mechanism",
        "Copying would help.",
        f"Of the {counted(len(wrong), 'wrong output')}, {cases:,} need a token that the model cannot write, though it "
        "stands in the input.",
        train_command(record, record.budget, preset="pointer-generator"),
    )
