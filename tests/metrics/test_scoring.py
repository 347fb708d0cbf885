import math

import pytest
from metrics.sentences import Lookup

from seqlens.core.examples import Example
from seqlens.core.predictor import SearchOptions
from seqlens.metrics.evaluation import evaluate
from seqlens.metrics.presplit import subword_mark
from seqlens.metrics.significance import resample
from seqlens.metrics.units import error_units

YAML = "server:\n  ports:\n    - 80"


def evaluation_of(rows, answers, units="words"):
    examples = [Example(*row, line=line) for line, row in enumerate(rows, 1)]
    return evaluate(Lookup(answers, units), examples, SearchOptions())


@pytest.mark.parametrize("units", ["words", "symbols", "characters"])
@pytest.mark.parametrize("output", ["server:\n ports:\n - 80", "server: ports: - 80", "server:\n\tports:\n\t\t- 80"])
def test_lost_indentation_is_an_error(output, units, caplog):
    scores = evaluation_of([("a", YAML), ("b", YAML)], {"a": output, "b": YAML}, units).scores
    assert scores["accuracy"] == 50 and scores["edit_error"] > 0 and scores["token_accuracy"] < 100
    assert "only in their white space, such as indentation: 1." in caplog.text


@pytest.mark.parametrize(
    ("reference", "output", "accuracy"),
    [("x = 1\n", "x = 1\n", 100), ("    pass", "    pass", 100), ("    pass", "pass", 50), ("pass", "  pass", 50)],
)
def test_a_single_line_keeps_its_white_space_among_references_with_layout(reference, output, accuracy):
    scores = evaluation_of([("a", reference), ("b", YAML)], {"a": output, "b": YAML}).scores
    assert scores["accuracy"] == accuracy
    assert (scores["edit_error"] == 0) == (accuracy == 100)


def test_spaces_within_a_line_count_too():
    assert evaluation_of([("a", "x = 1  # one")], {"a": "x = 1 # one"}).scores["accuracy"] == 0


@pytest.mark.parametrize("output", [" k a f \u00e9 ", "k a f e\u0301"])
def test_an_output_is_not_wrong_for_what_reading_takes_from_a_reference(output, caplog):
    scores = evaluation_of([("café", "k a f \u00e9")], {"café": output}, "symbols").scores
    assert scores["accuracy"] == 100 and scores["edit_error"] == 0 and not caplog.text


def test_row_accuracy_scores_each_row_against_its_own_target():
    rows = [("vnd", "und")] * 6 + [("in", "in"), ("in", "ihn"), ("in", "ihnen"), ("jar", "jahr")]
    scores = evaluation_of(rows, {"vnd": "und", "in": "ihn", "jar": "gar"}, "characters").as_json()
    assert scores["accuracy"] == pytest.approx(200 / 3) and scores["row_accuracy"] == 70 and scores["examples"] == 3


def test_the_references_of_one_row_are_not_repeats():
    examples = [Example("a", "x", line=1), Example("a", "y", line=1), Example("b", "z", line=2)]
    model = Lookup({"a": "y", "b": "w"})
    assert "row_accuracy" not in evaluate(model, examples, SearchOptions()).scores
    examples.append(Example("a", "y", line=3))
    assert evaluate(model, examples, SearchOptions()).scores["row_accuracy"] == pytest.approx(200 / 3)


def test_rows_of_a_file_of_one_line_are_told_apart():
    examples = [Example("a", "x", line=1), Example("a", "y", line=1), Example("b", "z", line=1)]
    scores = evaluate(Lookup({"a": "y", "b": "z"}), examples, SearchOptions()).scores
    assert scores["row_accuracy"] == pytest.approx(200 / 3)


@pytest.mark.parametrize("units", ["words", "symbols", "characters"])
def test_an_empty_reference_is_an_answer_in_every_metric(units, caplog):
    rows = [("um", ""), ("uh", ""), ("we go there at once", "we go there at once")]
    right = evaluation_of(rows, dict(rows), units)
    assert right.scores == pytest.approx(
        {"accuracy": 100, "token_accuracy": 100, "edit_error": 0, "bleu": 100, "chrf": 100}
    )
    assert set(right.by_length[0]) == {"min_length", "max_length", "examples", "accuracy", "token_accuracy"}

    answers = dict(rows) | {"uh": "uh"}
    wrong = evaluation_of(rows, answers, units)
    assert wrong.scores["accuracy"] == pytest.approx(200 / 3)
    assert wrong.scores["edit_error"] > 0 and wrong.scores["token_accuracy"] < 100 and wrong.scores["bleu"] < 100
    assert caplog.messages == ["Outputs that should have been empty, which chrF does not count: 1."]
    for metric in wrong.scores:
        assert all(map(math.isfinite, resample(wrong.scoring, metric, list(answers.values())).samples))


def test_a_set_of_only_empty_references_has_no_score_that_divides_by_their_length():
    evaluation = evaluation_of([("um", ""), ("uh", "")], {"um": "", "uh": "oh"})
    assert evaluation.scores == {"accuracy": 50, "token_accuracy": 50}


@pytest.mark.parametrize(
    ("texts", "token_units", "units"),
    [
        (["他们明天要坐火车去北京。"], "words", "characters"),
        (["他们 明天 要 坐 火车"], "symbols", "symbols"),
        (["the poet 李白 wrote it", ""], "words", "words"),
        (["K AE T", "D AO G"], "symbols", "symbols"),
        (["168", "2024-03-05"], "words", "characters"),
        (["yes", "no", "yes"], "symbols", "symbols"),
        (["国际体育新闻报道"], "labels", "labels"),
    ],
)
def test_errors_are_counted_in_units_of_which_a_text_has_several(texts, token_units, units):
    assert error_units(texts, token_units) == units


@pytest.mark.parametrize(
    ("text", "mark"),
    [
        ("un@@ break@@ able glass", "@@"),
        ("▁un break able ▁glass", "▁"),
        ("un ##break ##able glass", "##"),
        ("un￭ break￭ able glass", "￭"),
        ("@@ -1,3 +1,4 @@ def main():", None),
        ("## Title\n\ntext ## more", None),
        ("SELECT @@version, @@rowcount", None),
        ("sales ▁▂▃▅▇ ▁▁▂", None),
    ],
)
def test_subword_marks_are_told_from_their_other_uses(text, mark):
    assert subword_mark([text, "plain words", text]) == mark


def test_one_odd_line_does_not_make_a_set_split():
    assert subword_mark(["un@@ break@@ able", *["plain words"] * 50]) is None


def test_references_or_outputs_in_subwords_get_one_warning(caplog):
    pieces = "an un@@ break@@ able glass"
    evaluation_of([("a", pieces)], {"a": pieces})
    assert ["targets are already split" in message for message in caplog.messages] == [True]

    caplog.clear()
    evaluation_of([("a", "an unbreakable glass")], {"a": pieces})
    assert ["outputs are split" in message for message in caplog.messages] == [True]
