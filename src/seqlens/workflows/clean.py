"""The function `seqlens.clean`, which applies an audit's findings and a person's corrections to a copy of the data."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from seqlens.core.arguments import check_between
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.core.spreadsheet import spreadsheet_path, write_spreadsheet
from seqlens.data.readers import Data, Dataset, ReadOptions, clean_text, input_parts, open_data
from seqlens.data.readers.own_tables import column_names, is_review, read_records, reviewed_pairs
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
        if not (names >= _OF_DECISIONS or names >= _OF_SUSPECTS):
            raise SeqlensError(
                f"{file} lacks the columns of a table of corrections. Give an audit's suspects.tsv, the decisions.tsv "
                "from its page, or a review of unsure outputs."
            )
        for line, cells in read_records(file):
            key = (cells["line"], cells["source"], cells["target"])
            where = f"{file}, line {line}"
            if names >= _OF_DECISIONS:
                of_person[key] = _as_decided(cells, where)
            else:
                of_audit[key] = _as_suspected(cells, where, min_score)
    return of_audit | of_person


def _as_decided(cells: dict[str, str], where: str) -> _Decision:
    action = cells["decision"].lower()
    if action == "keep":
        return _Decision(where, "keep")
    if action == "remove":
        return _Decision(where, "remove")
    if action == "change" and cells["new_source"]:
        return _Decision(where, "change", cells["new_source"], cells["new_target"])
    raise SeqlensError(f"{where}: the decision must be keep, remove, or change with a new_source and a new_target.")


def _as_suspected(cells: dict[str, str], where: str, min_score: float) -> _Decision:
    try:
        score = float(cells["score"].replace(",", "."))  # a spreadsheet may have saved a decimal comma
    except ValueError:
        raise SeqlensError(f"{where}: the score must be a number, not {cells['score']!r}.") from None
    if score < min_score:
        return _Decision(where, "keep")
    if cells["reason"] == "swapped columns" and cells["target"]:
        return _Decision(where, "change", source=cells["target"], target=cells["source"])
    return _Decision(where, "remove")  # a suggestion is a small model's guess, which another model should not learn


def _require_rows(decisions: dict[_Key, _Decision], examples: Sequence[Example], dataset: Dataset) -> None:
    """Refuse decisions on rows that the data does not have, since their lines may now be those of other rows."""
    rows = set(map(_key, examples))
    for key, decision in decisions.items():
        if key not in rows and decision.action != "keep":
            line, source, target = key
            raise SeqlensError(
                f'{decision.where} is about "{source}" and "{target}" at {dataset.unit} {line}, and {dataset.name} '
                "has no such pair there. Give the data as it was audited, read with the same options. In the table, "
                "leave the columns line, source and target as they were."
            )


def _decided(examples: Sequence[Example], decisions: dict[_Key, _Decision]) -> Iterator[Example]:
    for example in examples:
        decision = decisions.get(_key(example))
        if decision is None or decision.action == "keep":
            yield example
        elif decision.action == "change":
            yield replace(example, source=decision.source, target=decision.target)
