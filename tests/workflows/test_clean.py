"""`seqlens clean`, and the way back from a review: the tables that a person edits, as spreadsheets save them."""

import csv
import json

import pytest
from helpers import write_pairs

import seqlens
from seqlens import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.spreadsheet import write_spreadsheet

PAIRS = [("cat", "k a t"), ("d o g", "dog"), ("-ing", '"i" n'), ("owl", "x"), ("007", "=1"), ("hen", "h e n")]
SUSPECTS = ["line", "source", "target", "suggestion", "reason", "score"]
DECISIONS = ["line", "source", "target", "decision", "new_source", "new_target"]


@pytest.fixture
def data(tmp_path):
    write_spreadsheet(tmp_path / "pairs.csv", ["source", "target"], PAIRS, guard=False)
    return tmp_path / "pairs.csv"


@pytest.fixture
def suspects(tmp_path):
    rows = [
        [3, "d o g", "dog", "d o g", "swapped columns", 0.99],
        [4, "-ing", '"i" n', "i n", "odd token", 0.8],
        [5, "owl", "x", "o l", "unrelated target", 0.7],
        [7, "hen", "h e n", "h n", "odd token", 0.1],
    ]
    write_spreadsheet(tmp_path / "suspects.tsv", SUSPECTS, rows)
    return tmp_path / "suspects.tsv"


def pairs_of(examples):
    return [(example.source, example.target) for example in examples]


def fill_in(review, targets):
    """Write targets into a review, and save it as Excel does in much of Europe."""
    with review.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with review.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(row | {"target": target} for row, target in zip(rows, targets, strict=True))


def test_likely_suspects_are_removed_or_swapped_back(data, suspects):
    kept = [PAIRS[0], ("dog", "d o g"), PAIRS[4]]
    assert pairs_of(seqlens.clean(data, suspects)) == [*kept, PAIRS[5]]
    assert pairs_of(seqlens.clean(data, suspects, min_score=0.05)) == kept


@pytest.mark.parametrize("name", ["cleaned.tsv", "cleaned.csv", "cleaned.xlsx", "cleaned.jsonl"])
def test_decisions_overrule_the_audit_and_the_copy_reads_back_exactly(name, data, suspects, cli, tmp_path):
    decided = [[4, "-ing", '"i" n', "keep", "", ""], [5, "owl", "x", "change", "owl", "-o l"]]
    write_spreadsheet(tmp_path / "decisions.tsv", DECISIONS, decided)
    before = data.read_bytes()
    files = [tmp_path / "decisions.tsv", suspects]
    status, _, said = cli("clean", data, "--corrections", *files, "--out", tmp_path / name)
    assert status == 0 and "2 were changed and 0 removed" in said and data.read_bytes() == before
    wanted = [PAIRS[0], ("dog", "d o g"), PAIRS[2], ("owl", "-o l"), *PAIRS[4:]]
    assert pairs_of(seqlens.open_data(tmp_path / name)) == wanted


def test_a_decision_is_on_one_of_a_rows_references(tmp_path):
    rows = [Example("a", "x", "PL", line=1), Example("a", "y", "PL", line=1)]
    write_spreadsheet(tmp_path / "decisions.tsv", DECISIONS, [[1, "a", "y", "change", "a", "z"]])
    assert seqlens.clean(rows, tmp_path / "decisions.tsv") == [rows[0], Example("a", "z", "PL")]


def test_corrections_of_other_data_are_refused(data, suspects, tmp_path):
    shorter = write_pairs(tmp_path / "shorter.tsv", [("source", "target"), *PAIRS[1:]])
    with pytest.raises(SeqlensError, match="has no such pair there"):
        seqlens.clean(shorter, suspects)
    with pytest.raises(SeqlensError, match="lacks the columns"):
        seqlens.clean(data, shorter)
    with pytest.raises(SeqlensError, match="is an input file"):
        seqlens.clean(data, suspects, out=data)


@pytest.mark.parametrize(
    ("columns", "row", "message"),
    [
        (DECISIONS, [6, 7, "=1", "keep", "", ""], "has no such pair there"),  # it could not overrule the audit
        (DECISIONS, [5, "owl", "x", "change", "owl", ""], "and a new_target"),
        (SUSPECTS, [5, "owl", "x", "", "odd token", 123], "from 0 to 1"),
        ([*SUSPECTS, "decision"], [5, "owl", "x", "", "odd token", 0.9, "keep"], "also needs: new_source"),
        (["source", "target", "candidate_1", "target"], ["a", "b", "c", ""], 'several columns named "target"'),
        (["source", "answer", "candidate_1"], ["a", "b", "c"], 'lost its column "target"'),
        (["source", "target", "candidate_1"], ["", "b", "c"], "also needs the source"),
        (["source", "target", "candidate_1"], ["a", "#NAME?", "c"], "a spreadsheet's error"),
        (DECISIONS, [5, "owl", "x", "change", "owl", "#NAME?"], "a spreadsheet's error"),
    ],
)
def test_a_table_that_was_spoiled_by_editing_is_refused(columns, row, message, data, tmp_path):
    write_spreadsheet(tmp_path / "edited.csv", columns, [row])
    with pytest.raises(SeqlensError, match=message):
        seqlens.clean(data, tmp_path / "edited.csv")


def test_a_decision_that_fits_several_rows_of_a_line_is_refused(tmp_path):
    records = [{"source": "sheep", "target": "sheep", "features": tag} for tag in ("SG", "PST")]
    (tmp_path / "pairs.json").write_text(json.dumps(records))
    write_spreadsheet(tmp_path / "decisions.tsv", DECISIONS, [[1, "sheep", "sheep", "remove", "", ""]])
    with pytest.raises(SeqlensError, match="several such pairs"):
        seqlens.clean(tmp_path / "pairs.json", tmp_path / "decisions.tsv")


def test_a_review_may_lose_columns_and_be_saved_as_a_workbook(trained, data, tmp_path):
    review = tmp_path / "review.xlsx"
    write_spreadsheet(review, ["Candidate_2", "Target", "Source"], [["guess", "X", "'-abc"]], guard=False)
    assert pairs_of(seqlens.clean(data, review)) == [*PAIRS, ("-abc", "X")]
    assert trained.predict(["-abc"], lexicon=review) == ["X"]


def test_a_review_replaces_no_table_with_targets(trained, data):
    with pytest.raises(SeqlensError, match="someone filled in"):
        trained.predict(["abcd"], min_confidence=1, review=data)


def test_a_review_gives_only_what_a_person_filled_in(trained, data, tmp_path):
    inputs = ["-abc", "abcd", "hgf"]
    review = tmp_path / "review.csv"
    assert trained.predict(inputs, min_confidence=1, review=review) == ["", "", ""]
    assert trained.search(inputs, lexicon=review)[1].confidence < 1

    fill_in(review, ["'-X", "", "Y"])
    assert trained.predict(inputs, min_confidence=1, lexicon=review) == ["-X", "", "Y"]
    assert pairs_of(seqlens.clean(data, review)) == [*PAIRS, ("-abc", "-X"), ("hgf", "Y")]
    with pytest.raises(SeqlensError, match="someone filled in"):
        trained.predict(inputs, min_confidence=1, review=review)
    with pytest.raises(SeqlensError, match="same task"):
        seqlens.clean([("a", "b", "PL")], review)


@pytest.mark.parametrize("name", ["review.tsv", "review.xlsx", "review.jsonl"])
def test_a_review_that_nobody_filled_in_answers_nothing_and_may_be_written_again(name, trained, tmp_path):
    trained.predict(["abcd"], min_confidence=1, review=tmp_path / name)
    assert trained.predict(["abcd"], min_confidence=1, lexicon=tmp_path / name) == [""]
    trained.predict(["abcd"], min_confidence=1, review=tmp_path / name)
