"""`seqlens clean`, and the way back from a review: the tables that a person edits, as spreadsheets save them."""

import csv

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
