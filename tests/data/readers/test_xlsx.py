import sys
from datetime import date, datetime, time, timedelta

import pytest

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data.readers import ReadOptions, open_data

openpyxl = pytest.importorskip("openpyxl")


def save(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_table_under_a_title_on_a_later_sheet(tmp_path, pipe_in):
    rows = [["Phrases"], [], [None, "Source", "Target"], [None, " cafe\u0301 ", "007"], [None, "NA", "a_x000D_\nb"]]
    path = save(tmp_path / "a.xlsx", Notes=[["Read me"]], Pairs=rows, Old=[["a", "b"]])
    dataset = open_data(path)
    assert [(e.source, e.target, e.line) for e in dataset] == [("café", "007", 4), ("NA", "a\nb", 5)]
    assert any('read the sheet "Pairs", not "Notes", "Old"' in note for note in dataset.notes())
    for sheet in ("old", 3, "3"):
        assert list(open_data(path, ReadOptions(sheet=sheet))) == [Example("a", "b")]
    with pytest.raises(SeqlensError, match="Did you mean Pairs"):
        open_data(path, ReadOptions(sheet="Pair"))
    pipe_in(path.read_bytes())
    assert list(open_data("-")) == list(dataset)


SHOWN = [
    (7, "General", "7"),
    (7.0, "General", "7"),
    (0.1 + 0.2, "General", "0.3"),
    (123456789012, "General", "123456789012"),
    (True, "General", "TRUE"),
    (7, "000", "007"),
    (7, "@", "7"),
    (2.675, "0.00", "2.68"),
    (1.5, "0.0#", "1.5"),
    (-1234567.8, "#,##0", "-1,234,568"),
    (-5, "0;(0)", "(5)"),
    (0.125, "0.0%", "12.5%"),
    (100000, "0.00E+00", "1.00E+05"),
    (5, '"$"#,##0.00', "$5.00"),
    (5, "0\\ [$€-407]", "5 €"),
    (0.5, "# ?/?", "0.5"),
    (date(2024, 3, 5), "mm-dd-yy", "2024-03-05"),
    (date(2024, 3, 5), "dd/mm/yyyy", "05/03/2024"),
    (date(2024, 3, 5), "d-mmm-yy", "5-Mar-24"),
    (date(2024, 3, 5), "[$-409]dddd, mmmm d;@", "Tuesday, March 5"),
    (datetime(2024, 3, 5, 14, 7), "yyyy-mm-dd hh:mm:ss", "2024-03-05 14:07:00"),
    (time(14, 7), "h:mm AM/PM", "2:07 PM"),
    (timedelta(hours=30, minutes=5), "[h]:mm:ss", "30:05:00"),
]


def test_numbers_and_dates_come_out_as_shown(tmp_path):
    book = openpyxl.Workbook()
    for row, (value, number_format, _) in enumerate(SHOWN, 1):
        book.active.cell(row, 1, value).number_format = number_format
        book.active.cell(row, 2, "x")
    book.save(tmp_path / "a.xlsx")
    assert [example.source for example in open_data(tmp_path / "a.xlsx")] == [shown for _, _, shown in SHOWN]


def test_a_damaged_workbook(tmp_path, write):
    content = save(tmp_path / "a.xlsx", Pairs=[["a", "b"]]).read_bytes()
    with pytest.raises(SeqlensError, match="cannot be read as a workbook"):
        open_data(write(content[:-40], "b.xlsx"))


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    path = save(tmp_path / "a.xlsx", Pairs=[["a", "b"]])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(SeqlensError, match='"xlsx" extra'):
        open_data(path)
