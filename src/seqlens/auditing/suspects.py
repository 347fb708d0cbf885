"""Ranking the rows, and giving each suspect a reason and a suggestion."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from jaxtyping import Float64
from rapidfuzz.distance import Levenshtein

from seqlens.auditing.conflicts import Conflict, find_conflicts
from seqlens.auditing.features import Pair
from seqlens.auditing.judge import Judge
from seqlens.auditing.planting import Fault
from seqlens.core.examples import Example

_LISTED_SHARE = 0.1  # of the rows are listed whatever their scores, within these two bounds
_MIN_LISTED = 100
_MAX_LISTED = 5000
_LISTED_SCORE = 0.2  # a row with this score is always listed
_COMMON_SHARE = 0.005  # of the rows, for one target
_MIN_SWAPPED_LOG_ODDS = -2.0
_SHIFTS = (1, -1, 2, -2)


class Reason(StrEnum):
    """What seems to be wrong with a row."""

    SWAPPED = "swapped columns"
    SHIFTED = "shifted rows"
    UNRELATED = "unrelated target"
    ODD_TOKEN = "odd token"
    CONFLICT = "conflicting duplicates"
    COPY = "untranslated copy"


_REASONS = {
    Fault.ODD_TOKEN: Reason.ODD_TOKEN,
    Fault.MOVED: Reason.UNRELATED,
    Fault.REPEATED: Reason.UNRELATED,
    Fault.REPEATED_NEARBY: Reason.UNRELATED,
    Fault.SWAPPED: Reason.SWAPPED,
    Fault.COPY: Reason.COPY,
}


@dataclass(frozen=True)
class Suspect:
    """A row that may be wrong.

    Attributes:
        example: The row.
        score: The estimated chance that it is wrong.
        reason: How, if it is.
        suggestion: A better target. For swapped columns that is the source, whose place the target then takes.
        odd_unit: With an odd token, that token, or an empty string if the target ends too soon.
        other: The row that it conflicts with, or the one that its target was shifted from.
    """

    example: Example
    score: float
    reason: Reason
    suggestion: str = ""
    odd_unit: str = ""
    other: Example | None = None


def find_suspects(rows: Sequence[Pair], judge: Judge) -> list[Suspect]:
    """Return the suspects, from the most suspect down."""
    suspicion = judge.of_rows.suspicion
    conflicts = find_conflicts(rows, suspicion)
    odds = np.exp(suspicion.clip(max=30))
    for row, conflict in conflicts.items():
        odds[row] += conflict.chance / (1 - conflict.chance)
    scores = odds / (1 + odds)

    usual = min(max(int(_LISTED_SHARE * len(rows)), _MIN_LISTED), _MAX_LISTED)
    listed = np.argsort(-odds, kind="stable")[: max(usual, int((scores >= _LISTED_SCORE).sum()))].tolist()
    suspects = {row: _accuse(rows, row, float(scores[row]), judge, conflicts.get(row)) for row in listed}
    suspects |= _shifted(rows, suspects, judge)
    suspects |= _with_suggestions(rows, suspects, judge)
    return list(suspects.values())


def _accuse(rows: Sequence[Pair], row: int, score: float, judge: Judge, conflict: Conflict | None) -> Suspect:
    example = rows[row].example
    reason = _likeliest_reason(judge.of_rows.log_odds[row])
    if reason is Reason.SWAPPED:
        return Suspect(example, score, reason, suggestion=example.source)
    if (
        conflict is not None
        and reason is not Reason.COPY
        and (not conflict.is_likeliest or 2 * conflict.chance > score)
    ):
        rival = rows[conflict.rival].example
        return Suspect(example, score, Reason.CONFLICT, suggestion=rival.target or "", other=rival)
    return Suspect(example, score, reason)


def _likeliest_reason(log_odds: Float64[np.ndarray, " fault"]) -> Reason:
    """Swapped columns are plain to see, so they are never named merely for want of a likelier fault."""
    faults = [fault for fault in Fault if fault is not Fault.SWAPPED or log_odds[fault] >= _MIN_SWAPPED_LOG_ODDS]
    return _REASONS[max(faults, key=log_odds.__getitem__)]


def _shifted(rows: Sequence[Pair], suspects: dict[int, Suspect], judge: Judge) -> dict[int, Suspect]:
    """Find the unrelated targets that belong to a row nearby. Where a run of rows is shifted, theirs is nearby too."""
    unrelated = [row for row, suspect in suspects.items() if suspect.reason is Reason.UNRELATED]
    # A label or another common target would fit some neighbour by chance.
    times = Counter(row.example.target for row in rows)
    unrelated = [row for row in unrelated if times[rows[row].example.target] <= max(2, _COMMON_SHARE * len(rows))]
    nearby = [(row, row + shift) for row in unrelated for shift in _SHIFTS if 0 <= row + shift < len(rows)]
    tried = [(row, other) for row, other in nearby if rows[row].example.input != rows[other].example.input]
    affinities = judge.affinities([_with_target(rows[other], rows[row].example.target) for row, other in tried])
    ranked = sorted(zip(affinities, tried, strict=True))  # the best fit of a row comes last
    # The sound row that a target was copied from fits its own source best.
    own = dict(zip(unrelated, judge.affinities([rows[row] for row in unrelated]), strict=True))
    owners = {row: other for affinity, (row, other) in ranked if affinity >= max(judge.min_affinity, own[row])}
    found = {
        row: replace(suspects[row], reason=Reason.SHIFTED, other=rows[owner].example) for row, owner in owners.items()
    }
    for holder, row in owners.items():
        if row in found and rows[holder].example.target != rows[row].example.target:
            found[row] = replace(found[row], suggestion=rows[holder].example.target or "")
    return found


def _with_suggestions(rows: Sequence[Pair], suspects: dict[int, Suspect], judge: Judge) -> dict[int, Suspect]:
    """Suggest what a network writes. With an odd token, only that place is changed, in the way that fits best."""
    lacking = [row for row, suspect in suspects.items() if not suspect.suggestion]
    completed = {}
    tried: list[tuple[int, str]] = []
    for row, outputs in zip(lacking, judge.networks.outputs([rows[row] for row in lacking]), strict=True):
        suspect = suspects[row]
        target = suspect.example.target or ""
        suggestion = next((output for output in outputs if output != target), target)
        completed[row] = replace(suspect, suggestion=suggestion)
        if suspect.reason is Reason.ODD_TOKEN:
            place = int(judge.of_rows.odd_units[row])
            completed[row] = replace(completed[row], odd_unit=[*judge.units.split(target), ""][place])
            tried += [(row, repair) for repair in _repairs(target, place, outputs, judge)]

    suspicion = judge.verdicts([_with_target(rows[row], repair) for row, repair in tried]).suspicion
    for index in np.argsort(-suspicion, kind="stable"):  # the best repair of a row comes last
        row, repair = tried[index]
        completed[row] = replace(completed[row], suggestion=repair)
    return completed


def _repairs(target: str, place: int, outputs: Sequence[str], judge: Judge) -> list[str]:
    """Return the target with what each output has at this place."""
    units = judge.units
    own = units.split(target)
    edits: list[tuple[int, int, list[str]]] = []
    for output in outputs:
        written = units.split(output)
        for edit in Levenshtein.editops(own, written):
            new = written[edit.dest_pos : edit.dest_pos + 1]
            if edit.tag == "insert" and edit.src_pos in (place, place + 1):
                edits.append((edit.src_pos, edit.src_pos, new))
            elif edit.tag != "insert" and edit.src_pos == place:
                edits.append((place, place + 1, new if edit.tag == "replace" else []))
    repairs = dict.fromkeys(units.edited(target, *edit) for edit in edits)
    return [repair for repair in repairs if repair != target]


def _with_target(pair: Pair, target: str | None) -> Pair:
    return Pair(replace(pair.example, target=target), pair.block)
