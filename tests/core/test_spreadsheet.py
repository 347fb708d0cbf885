import csv
import json

import openpyxl
import pytest
from openpyxl.utils.escape import unescape

from seqlens import SeqlensError
from seqlens.core.spreadsheet import unguarded, write_spreadsheet

FORMULAS = ["=1+1", "+a", "-ing", "@x", " =1", "\tx", "'=1"]
TEXTS = ["007", "-5", "#N/A", 'a "b"\tc,d', "two\nlines", "old\rmac", "ʃœ̃", "'tis"]


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t"), ("a", "\t")])
def test_only_what_would_run_as_a_formula_is_changed(name, separator, tmp_path):
    write_spreadsheet(tmp_path / name, ["text", "number"], [[text, -1.5] for text in FORMULAS + TEXTS])
    with (tmp_path / name).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter=separator))
    assert [row["text"] for row in rows] == [f"'{text}" for text in FORMULAS] + TEXTS
    assert {row["number"] for row in rows} == {"-1.5"}


def test_a_workbook_and_json_lines_keep_every_text(tmp_path):
    rows = [[text, 1] for text in FORMULAS + TEXTS]
    for name in ("a.xlsx", "a.jsonl"):
        write_spreadsheet(tmp_path / name, ["text", "number"], rows)
    _, *cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    shown = [[unescape(text.value), number.value] for text, number in cells]
    assert [row for row in shown if row not in rows] == [["''=1", 1]]
    assert [[unguarded(text, tmp_path / "a.xlsx"), number] for text, number in shown] == rows
    assert {text.data_type for text, _ in cells} == {"s"}
    assert [list(json.loads(line).values()) for line in (tmp_path / "a.jsonl").read_bytes().splitlines()] == rows


def test_a_text_too_long_for_a_workbook_is_refused(tmp_path):
    with pytest.raises(SeqlensError, match="32,767 characters"):
        write_spreadsheet(tmp_path / "a.xlsx", ["text"], [["a" * 40_000]])
    assert not list(tmp_path.iterdir())
