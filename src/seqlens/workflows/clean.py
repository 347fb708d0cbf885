"""The function `seqlens.clean`, which applies an audit's findings and a person's corrections to a copy of the data."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from seqlens.core.arguments import check_between
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, InputKey
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.core.spreadsheet import spreadsheet_path, write_spreadsheet
from seqlens.data.readers import Data, Dataset, ReadOptions, clean_text, input_parts, open_data
from seqlens.data.readers.own_tables import check_typed, column_names, is_review, read_records, reviewed_pairs
from seqlens.workflows.inputs import as_list, warn_of

_OF_SUSPECTS = {"line", "source", "target", "reason", "score"}
_OF_DECISIONS = {"line", "source", "target", "decision", "new_source", "new_target"}

_Key = tuple[str, str, str]  # a row's line, source and target, as a table has them


class _Decision(NamedTuple):
    """What becomes of one row. `where` is the place that says so, and a change has the new source and target."""

    where: str
    action: Literal["keep", "change", "remove"]
    source: str = ""
    target: str = ""


@entry_point
def clean(
    data: Data,
    corrections: str | Path | Sequence[str | Path],
    *,
    out: str | Path | None = None,
    min_score: float = 0.5,
    reading: ReadOptions | None = None,
) -> list[Example]:
    """Return the pairs of some data with corrections applied. The data is only read.

    Args:
        data: The data as it was audited.
        corrections: One or more files. An audit's suspects.tsv removes the suspects, or swaps their columns back. The
            decisions.tsv from its page overrules that. A `review` from `predict` adds the pairs that were filled in.
        out: A file for the pairs: .tsv, .csv, .xlsx or .jsonl. Without it nothing is written.
        min_score: A row of suspects.tsv with a lower score is kept.
        reading: How to read the data, where that is not recognised.

    Returns:
        The examples, which `train` takes as data.
    """
    check_between("min_score", min_score, 0, 1)
    names = as_list(corrections)
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise SeqlensError(f"{option('corrections')} must be the path of a file, or a list of paths.")
    files = [Path(str(name)).expanduser() for name in names]
    table = None if out is None else spreadsheet_path(out, "out", [*as_list(data), *files])
    dataset = open_data(data, reading or ReadOptions())
    examples = list(dataset)
    warn_of(dataset)

    reviews = [file for file in files if is_review(file)]
    decisions = _read_decisions([file for file in files if file not in reviews], min_score)
    _require_rows(decisions, examples, dataset)
    cleaned = list(_decided(examples, decisions))
    answers = [pair for file in reviews for pair in reviewed_pairs(file, input_parts(dataset.columns))]
    known = set(cleaned)
    added = [pair for pair in dict.fromkeys(answers) if pair not in known]
    actions = Counter(decisions[key].action for key in map(_key, examples) if key in decisions)
    log.info(
        f"Of {len(examples):,} pairs, {actions['change']:,} were changed and {actions['remove']:,} removed. "
        f"Pairs added: {len(added):,}."
    )
    cleaned += added
    if table is not None:
        _write(table, cleaned, input_parts(dataset.columns))
    return cleaned


def _write(path: Path, examples: Sequence[Example], parts: list[str]) -> None:
    names = [*parts, "target"]
    if any(example.supports for example in examples):
        names.append("supports")
    write_spreadsheet(path, names, ([getattr(example, name) for name in names] for example in examples), guard=False)


def _key(example: Example) -> _Key:
    return str(example.line), clean_text(example.source), clean_text(example.target or "")


def _read_decisions(files: Sequence[Path], min_score: float) -> dict[_Key, _Decision]:
    """Return the decision on each row that the files list. A person's goes before the audit's."""
    of_audit: dict[_Key, _Decision] = {}
    of_person: dict[_Key, _Decision] = {}
    for file in files:
        names = set(column_names(file))
        is_of_person = "decision" in names
        if is_of_person and not names >= _OF_DECISIONS:
            raise SeqlensError(f"{file} has decisions, so it also needs: {', '.join(sorted(_OF_DECISIONS - names))}.")
        if not (is_of_person or names >= _OF_SUSPECTS):
            raise SeqlensError(
                f"{file} lacks the columns of a table of corrections. Give an audit's suspects.tsv, the decisions.tsv "
                "from its page, or a review of unsure outputs."
            )
        for line, cells in read_records(file):
            key = (cells["line"], cells["source"], cells["target"])
            where = f"{file}, line {line}"
            if is_of_person:
                of_person[key] = _as_decided(cells, where)
            elif _score(cells["score"], where) >= min_score:
                of_audit[key] = _as_suspected(cells, where)
    return of_audit | of_person


def _as_decided(cells: dict[str, str], where: str) -> _Decision:
    action = cells["decision"].lower()
    if action == "keep":
        return _Decision(where, "keep")
    if action == "remove":
        return _Decision(where, "remove")
    if action == "change" and cells["new_source"] and cells["new_target"]:
        for name in ("new_source", "new_target"):
            check_typed(cells[name], where)
        return _Decision(where, "change", cells["new_source"], cells["new_target"])
    raise SeqlensError(f"{where}: the decision must be keep, remove, or change with a new_source and a new_target.")


def _score(text: str, where: str) -> float:
    """Read a score. A spreadsheet may have saved a decimal comma, or taken the point for one between thousands."""
    with suppress(ValueError):
        score = float(text.replace(",", "."))
        if 0 <= score <= 1:
            return score
    raise SeqlensError(f"{where}: the score must be a number from 0 to 1, not {text!r}.")


def _as_suspected(cells: dict[str, str], where: str) -> _Decision:
    if cells["reason"] == "swapped columns" and cells["target"]:
        return _Decision(where, "change", source=cells["target"], target=cells["source"])
    return _Decision(where, "remove")  # a suggestion is a small model's guess, which another model should not learn


def _require_rows(decisions: dict[_Key, _Decision], examples: Sequence[Example], dataset: Dataset) -> None:
    """Refuse a decision that does not name one row. Even one to keep a row matters, since it may overrule the audit."""
    inputs: dict[_Key, set[InputKey]] = defaultdict(set)
    for example in examples:
        if _key(example) in decisions:
            inputs[_key(example)].add(example.input)
    for key, decision in decisions.items():
        line, source, target = key
        about = f'{decision.where} is about "{source}" and "{target}" at {dataset.unit} {line}, and {dataset.name}'
        if not inputs[key]:
            raise SeqlensError(
                f"{about} has no such pair there. Give the data as it was audited, read with the same options. In the "
                "table, leave the columns line, source and target as they were. A spreadsheet must open them as text."
            )
        if len(inputs[key]) > 1:
            raise SeqlensError(f"{about} has several such pairs there. Audit a file that has a line for each pair.")


def _decided(examples: Sequence[Example], decisions: dict[_Key, _Decision]) -> Iterator[Example]:
    for example in examples:
        decision = decisions.get(_key(example))
        if decision is None or decision.action == "keep":
            yield example
        elif decision.action == "change":
            yield replace(example, source=decision.source, target=decision.target)
