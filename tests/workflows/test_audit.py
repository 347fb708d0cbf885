"""`seqlens audit` from end to end. Its networks hardly train here, so the tests rest on what the counts find."""

import csv

import pytest
from auditing.spelling import lexicon
from helpers import write_pairs

import seqlens
from seqlens import SeqlensError

PAIRS = lexicon(200)


def test_the_command_lists_swapped_rows_first_and_leaves_the_file_alone(cli, tmp_path):
    rows = [("word", "sounds"), *PAIRS]
    rows[5] = rows[5][::-1]
    rows[90] = (rows[90][1], "=" + rows[90][0])
    rows[150] = ("a" * 1001, "ɑ")
    file = write_pairs(tmp_path / "pairs.tsv", rows)
    before = file.read_bytes()
    status, printed, said = cli("audit", file, "--header", "--out", tmp_path / "audit", "--minutes", 0.01)

    assert status == 0 and file.read_bytes() == before
    assert sorted(path.name for path in (tmp_path / "audit").iterdir()) == ["audit.html", "suspects.tsv"]
    assert "swapped columns (2)" in printed and "The first is at line 151" in said and "Network" not in said
    with (tmp_path / "audit" / "suspects.tsv").open(encoding="utf-8", newline="") as table:
        suspects = list(csv.DictReader(table, delimiter="\t"))
    assert list(suspects[0]) == ["line", "source", "target", "suggestion", "reason", "score"]
    assert {(row["line"], row["target"]) for row in suspects[:2]} == {("6", PAIRS[4][0]), ("91", f"'={PAIRS[89][0]}")}
    assert str(tmp_path) not in (tmp_path / "audit" / "audit.html").read_text(encoding="utf-8")


def test_features_are_a_part_of_the_input():
    rows = [(word, f"{word}{ending}", tag) for word, _ in PAIRS[:60] for ending, tag in [("s", "PL"), ("ed", "PST")]]
    result = seqlens.audit(rows, minutes=0.01, device="cpu")
    assert {row["features"] for row in result.suspects} == {"PL", "PST"}
    assert "conflicting duplicates" not in {row["reason"] for row in result.suspects}
    assert "<iframe" in result._repr_html_()


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [
        (PAIRS[:19] * 3, {}, "at least 20 different inputs"),
        (PAIRS, {"minutes": 0}, "must be a number above 0"),
        (PAIRS, {"minutes": float("nan")}, "must be a number above 0"),
        ([(f"{word}.png", target) for word, target in PAIRS], {}, "name files"),
    ],
)
def test_what_cannot_be_audited_is_refused(data, arguments, message):
    with pytest.raises(SeqlensError, match=message):
        seqlens.audit(data, **arguments)


def test_the_table_never_replaces_the_data(tmp_path):
    file = write_pairs(tmp_path / "suspects.tsv", PAIRS)
    with pytest.raises(SeqlensError, match="is an input file"):
        seqlens.audit(file, out=tmp_path)
