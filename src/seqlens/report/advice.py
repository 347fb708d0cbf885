"""What would help a model: more time, more data, cleaner data, or another mechanism. Each rests on a measurement."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Literal, NamedTuple

from seqlens.core.training_record import TrainingRecord
from seqlens.report.format import count, percent
from seqlens.report.outcomes import Outcome

Need = Literal["more time", "more data", "cleaner data", "another mechanism"]

_RELATIVE = "--set model.attention.weighting=relative"

_MIN_CASES = 3
_NEARLY_PERFECT = 0.005  # the share of wrong outputs
# The training loss over the validation loss, each without the floor that label smoothing sets.
_LEARNED_BY_HEART = 0.5
_LEARNED_IN_MANY_EPOCHS = 0.8
_NOISIER_TRAINING = 1.5
_MIN_LOSS_GAP = 0.1  # nats
_LARGE_LOSS_GAP = 0.6
_FEW_EPOCHS = 3
_MANY_EPOCHS = 20
_TOO_MANY_EPOCHS = 200
_TIME_FACTOR = 4

_MIN_LONG_SHARE = 0.05  # of the inputs
_LONG_ERROR_RATIO = 1.5
_MIN_LONG_ERROR = 0.03  # edits for each token
_MIN_SHARE_OF_WRONG = 0.1

# Of `Outcome.unlikeness`:
_FAR_OFF = 0.7
_GOOD_MEDIAN = 0.35
_MIN_FAR_OFF_SHARE = 0.01  # of the outputs
_MIN_TOKENS = 3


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


def advise(record: TrainingRecord, measured: Sequence[Measured], max_extra: int) -> list[Advice]:
    """Return what would help, the most specific first. `max_extra` is the model's `search.max_extra`."""
    wrong = [each for each in measured if each.outcome.edits]
    if len(wrong) <= _NEARLY_PERFECT * len(measured):
        return []
    advice = []
    if record.reads_text:
        advice += [_for_length(record, measured, max_extra), _for_attention(record), _for_copying(record, wrong)]
        advice.append(_for_noise(record, [each.outcome for each in measured]))
    if not (record.reads_text and advice[0] and _only_long_ones(record, wrong)):
        advice.append(_time_or_data(record))
    return [each for each in advice if each is not None]


def _time_or_data(record: TrainingRecord) -> Advice:
    """A network that does clearly better on its training pairs has used them up. Any other can learn more."""
    losses = _describe_losses(record)
    if _has_used_up_data(record):
        return Advice(
            "more data",
            "More data would help most.",
            f"It does clearly better on its {count(record.pairs, 'training pair')} than on new ones: {losses}. "
            "Add pairs and train again. Related pairs, such as those of a sister language, help too.",
            _train(record, "--also more-pairs.tsv", record.budget),
        )
    if record.pairs and record.epochs >= _TOO_MANY_EPOCHS:
        return Advice(
            "cleaner data",
            "It cannot fit even its training pairs.",
            f"After {record.epochs:.0f} passes, {losses}. The pairs may contradict each other, or lack what decides.",
            _audit(record),
        )
    minutes = max(1, math.ceil(_TIME_FACTOR * record.seconds / 60))
    return Advice(
        "more time",
        "It is undertrained, so more time would help most.",
        f"It does little better on its training pairs than on new ones: {losses}.",
        _train(record, f"--minutes {minutes}"),
    )


def _has_used_up_data(record: TrainingRecord) -> bool:
    if not record.pairs or record.epochs < _FEW_EPOCHS:  # a gap between the losses is then the chance of their samples
        return False
    if record.fit.valid_loss - record.fit.train_loss >= _LARGE_LOSS_GAP:
        return True
    if record.epochs >= _MANY_EPOCHS:
        return _loss_ratio(record) < _LEARNED_IN_MANY_EPOCHS
    return _loss_ratio(record) < _LEARNED_BY_HEART


def _loss_ratio(record: TrainingRecord) -> float:
    floor = -math.log1p(-record.smoothing)
    least = max(floor / 10, 1e-4)
    return max(record.fit.train_loss - floor, least) / max(record.fit.valid_loss - floor, least)


def _describe_losses(record: TrainingRecord) -> str:
    fit = record.fit
    return f"the loss is {fit.train_loss:.3f} in training and {fit.valid_loss:.3f} in validation"


def _is_long(record: TrainingRecord, each: Measured) -> bool:
    fit = record.fit
    return each.source_tokens > (fit.longest_source or math.inf) or each.target_tokens > (
        fit.longest_target or math.inf
    )


def _only_long_ones(record: TrainingRecord, wrong: Sequence[Measured]) -> bool:
    return fmean(not _is_long(record, each) for each in wrong) < _MIN_SHARE_OF_WRONG


def _for_length(record: TrainingRecord, measured: Sequence[Measured], max_extra: int) -> Advice | None:
    """Name the cure if many pairs are longer than those of training, and have more errors for each token."""
    long = [each for each in measured if _is_long(record, each)]
    others = [each for each in measured if not _is_long(record, each)]
    if len(long) < max(_MIN_CASES, _MIN_LONG_SHARE * len(measured)):
        return None
    long_error = _edit_rate([each.outcome for each in long])
    other_error = _edit_rate([each.outcome for each in others])
    if long_error < max(_MIN_LONG_ERROR, _LONG_ERROR_RATIO * other_error):
        return None

    sides = [
        ("inputs", record.fit.longest_source, [each.source_tokens for each in long]),
        ("targets", record.fit.longest_target, [each.target_tokens for each in long]),
    ]
    beyond = {
        name: [length for length in lengths if length > (longest or math.inf)] for name, longest, lengths in sides
    }
    side, longest, _ = max(sides, key=lambda side: len(beyond[side[0]]))
    evidence = (
        f"Training had {side} of up to {longest} tokens, and {len(beyond[side]):,} of these {len(measured):,} are "
        f"longer, up to {max(beyond[side])}. The edit error on long pairs is {percent(long_error)}"
    )
    evidence += f", against {percent(other_error)} on the others." if others else "."

    more_room = ""
    missing = max(each.beyond_limit for each in long)
    if missing > 0:
        more_room = f"--set search.max_extra={max_extra + 2 * missing}"
        evidence += " Some references are longer than the search allows."
    headline = f"It fails on {side} that are longer than those of training."
    if record.attention == "relative":
        evidence += " Its attention is relative already, so only longer pairs to train on will help."
        return Advice("more data", headline, evidence, _train(record, _RELATIVE, more_room, "--also longer.tsv"))
    evidence += (
        " Attention that moves on from where it last looked carries over to longer ones, above all if the output "
        "follows the input forwards or backwards. So does training on longer pairs."
    )
    return Advice(
        "another mechanism", headline, evidence, _train(record, _RELATIVE, more_room, record.budget, preset="")
    )


def _for_attention(record: TrainingRecord) -> Advice | None:
    if record.attention is not None:
        return None
    return Advice(
        "another mechanism",
        "Attention would help.",
        "This decoder sees the whole input as one vector. The default model can look back at each token.",
        _train(record, record.budget, preset=""),
    )


def _for_copying(record: TrainingRecord, wrong: Sequence[Measured]) -> Advice | None:
    cases = sum(each.needs_copying for each in wrong)
    if record.copies or cases < max(_MIN_CASES, _MIN_SHARE_OF_WRONG * len(wrong)):
        return None
    return Advice(
        "another mechanism",
        "Copying would help.",
        f"Of the {count(len(wrong), 'wrong output')}, {cases:,} need a token that the model cannot write, though it "
        "stands in the input.",
        _train(record, record.budget, preset="pointer-generator"),
    )


def _for_noise(record: TrainingRecord, outcomes: Sequence[Outcome]) -> Advice | None:
    """Suspect the data if sure outputs of a good model are far from their references, or training fits worst."""
    headline = "Some pairs look wrong, so cleaner data would help."
    ranked = sorted(outcomes, key=lambda outcome: -(outcome.prediction.confidence or 0))
    surest = [outcome for outcome in ranked[: len(ranked) // 2] if len(outcome.output_tokens) >= _MIN_TOKENS]
    distances = [outcome.unlikeness for outcome in surest]
    far_off = sum(distance >= _FAR_OFF for distance in distances)
    if far_off >= max(_MIN_CASES, _MIN_FAR_OFF_SHARE * len(surest)) and median(distances) <= _GOOD_MEDIAN:
        outputs = count(len(surest), "output")
        evidence = f"Of the {outputs} that it is surest of, {far_off:,} are nothing like their references."
        return Advice("cleaner data", headline, evidence, _audit(record))
    fit = record.fit
    includes_dropout = fit.longest_source is None
    fits_worse = _loss_ratio(record) > _NOISIER_TRAINING and fit.train_loss > fit.valid_loss + _MIN_LOSS_GAP
    if fits_worse and not includes_dropout:
        evidence = f"It fits its training pairs worse than new ones: {_describe_losses(record)}."
        return Advice("cleaner data", headline, evidence, _audit(record))
    return None


def _edit_rate(outcomes: Sequence[Outcome]) -> float:
    tokens = sum(len(outcome.reference_tokens) for outcome in outcomes)
    return sum(len(outcome.edits) for outcome in outcomes) / max(tokens, 1)


def _train(record: TrainingRecord, *flags: str, preset: str | None = None) -> str:
    """Return the command that trains anew with these flags. By default the preset stays, and an empty one is `auto`."""
    if preset is None:
        preset = record.preset
    words = ["seqlens train", _data(record), f"--out {shlex.quote(f'{record.folder}-2')}"]
    if preset not in ("", "auto"):
        words.append(f"--preset {preset}")
    return " ".join(filter(None, [*words, *flags]))


def _audit(record: TrainingRecord) -> str:
    return f"seqlens audit {_data(record)} --out audit"


def _data(record: TrainingRecord) -> str:
    return shlex.join(record.files) or "DATA"
