import html
import json
import re
import warnings
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import pytest
from analysis.planted import noise, positional, sink
from compatibility.store import FOLDERS
from report.copier import HISTORY, HOSTILE, Copier, explain_copier, words

import seqlens
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.option_names import command_line
from seqlens.core.predictor import SearchOptions
from seqlens.metrics.evaluation import evaluate
from seqlens.workflows.explain.measure import ExplainOptions


def saved_page(explanation, folder):
    return explanation.save(folder).read_text(encoding="utf-8")


def page_data(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def svg_texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_saving_writes_the_page_the_summary_and_the_figures_and_deletes_nothing(tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / "mine.svg").write_text("mine")
    settings = dict(matplotlib.rcParams.copy())
    explanation = explain_copier(Copier(), words(120), history=HISTORY, facts={"Parameters": "12"})
    assert explanation.save(tmp_path) == tmp_path / "report.html"
    figures = {path.stem for path in (tmp_path / "figures").iterdir()}
    charts = {"loss", "validation-score", "score-by-length", "score-by-target-length", "reliability"}
    assert figures == {"mine", *charts, "heads", "shares", "paths", "attention"}
    assert "Saved model: 70.0% at step 500" in svg_texts(tmp_path / "figures" / "validation-score.svg")
    assert matplotlib.rcParams["svg.fonttype"] == settings["svg.fonttype"]

    summary = json.loads((tmp_path / "summary.json").read_text(encoding="utf-8"))
    assert summary == explanation.summary and summary["heads"] == explanation.heads
    assert [head["label"] for head in summary["heads"]] == ["positional", "lexical"]
    assert {"site", "layer", "head", "shares", "paper_shares", "bias_share", "max_error"} < set(summary["heads"][0])
    commonest = {(error["reference"], error["output"]) for error in summary["common_errors"][:2]}
    assert commonest == {("q", "x"), ("z", None)}

    frame = explanation._repr_html_()
    assert html.unescape(re.search(r'srcdoc="([^"]*)"', frame)[1]) == (tmp_path / "report.html").read_text("utf-8")


def test_a_report_takes_the_last_ones_figures_away_and_leaves_the_users(tmp_path):
    explain_copier(Copier(), words(30), history=HISTORY).save(tmp_path)
    loss, own = tmp_path / "figures" / "loss.svg", tmp_path / "figures" / "loss-for-my-talk.svg"
    own.write_bytes(loss.read_bytes())
    explain_copier(Copier(), words(30)).save(tmp_path)
    assert own.exists() and not loss.exists()


def test_the_findings_follow_the_measurements():
    examples = words(120)
    right = sum(not {"q", "z"} & set(example.source) for example in examples)
    quality, movement, reliance, *_ = explain_copier(Copier((positional,)), examples).summary["findings"]
    assert f"{100 * right / 120:.1f}% of 120 inputs exactly right" in quality
    assert "from start to end" in movement and "mostly from position" in reliance
    assert "rests on special tokens" in explain_copier(Copier((sink,)), examples).summary["findings"][1]


def test_the_model_is_traced_on_its_own_outputs_for_a_seeded_sample_of_distinct_inputs():
    first, second = Copier(), Copier()
    summary = explain_copier(first, words(60) * 2, limit=25).summary
    assert summary == explain_copier(second, words(60) * 2, limit=25).summary
    assert summary["traced_examples"] == summary["scores"]["examples"] == len(set(first.searched)) == 25
    assert first.searched == second.searched != words(60)[:25]
    assert any("q" in example.source for example in first.traced)
    assert not any("q" in example.target for example in first.traced)


def test_a_given_evaluation_is_not_decoded_again():
    model, examples = Copier(), words(40)
    evaluation = evaluate(Copier(), examples, SearchOptions())
    summary = explain_copier(model, examples, limit=10, evaluation=evaluation).summary
    assert model.searched == []
    assert (summary["scores"]["examples"], summary["traced_examples"]) == (40, 10)


@pytest.mark.parametrize(("ordinary", "traced"), [(10, 10), (1, 3)])
def test_runaway_outputs_are_measured_only_if_they_are_typical(ordinary, traced):
    summary = explain_copier(Copier(), [*words(ordinary), Example("a!", "a"), Example("b!", "b")]).summary
    assert summary["traced_examples"] == traced
    assert "2 outputs ran to the length limit." in summary["cautions"]


def test_the_users_texts_come_first_and_change_no_measurement(tmp_path):
    explanation = explain_copier(Copier(), words(20), texts=[Example("a" * 601), Example("my own")])
    assert explanation.heads == explain_copier(Copier(), words(20)).heads
    page = saved_page(explanation, tmp_path)
    too_long, own, *_ = page_data(page)["maps"]
    assert too_long is None and "The source is too long." in page
    assert own["source"]["labels"] == [*"my␣own", "⟨end⟩"]


@pytest.mark.parametrize(
    ("model", "examples", "expected"),
    [
        (Copier(), [Example("a", "a")], "fitted on other examples"),
        (Copier(), [Example("a", "a"), Example("z", "b")], "only 2 examples"),
        (Copier(), [Example("", ""), Example("ab"), Example("abc", "abc")], "100.0% of 2 inputs"),
        (Copier(), [replace(example, target=None) for example in words(9)], "Least confident"),
        (Copier(), [Example("a" * 601, "a")], "1 input got no output"),
        (Copier(), [*words(100), Example("a" * 99, "a")], "a few long outputs sway the shares"),
        (Copier(), [Example(f"dear {letter}.", f"dear {letter}.") for letter in "bcfghijklmnopstuvwxy"], "templates"),
        (Copier(heads=()), [Example("ab", "ab")], "no attention over the source"),
        (Copier(bilinear=False), [Example("ab", "ab"), Example("cd", "cd")], "not a product of query and key"),
    ],
)
def test_unusual_models_and_data_get_a_report_that_says_so(tmp_path, model, examples, expected):
    assert expected in saved_page(explain_copier(model, examples), tmp_path)


def test_varied_examples_are_not_taken_for_templates():
    assert not any("templates" in caution for caution in explain_copier(Copier(), words(100)).summary["cautions"])


def test_long_examples_keep_the_page_small(tmp_path):
    examples = [Example(text := "".join(each.source for each in words(80)[half::2])[:500], text) for half in (0, 1)]
    page = saved_page(
        explain_copier(Copier((noise, noise)), examples, plan=ExplainOptions(page_bytes=100_000)), tmp_path
    )
    for shown in page_data(page)["maps"]:
        assert 10 < shown["layers"]["cross.0"]["weights"]["rows"] < len(shown["outputs"]["labels"])
    assert len(page) < 350_000


def test_references_are_followed_on_request_and_few_inputs_are_decoded():
    model = Copier()
    summary = explain_copier(model, words(200), plan=ExplainOptions(along_references=True)).summary
    assert (summary["traced_along"], summary["traced_examples"], summary["scores"]["examples"]) == (
        "references",
        200,
        128,
    )
    assert any("q" in example.target for example in model.traced)


def test_hostile_text_stays_text(tmp_path):
    history = [{**row, "metric": HOSTILE[3] + "<b>", "valid_loss": float("nan")} for row in HISTORY]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        explanation = explain_copier(
            Copier(),
            [Example(text, HOSTILE[0]) for text in HOSTILE[:-1]],
            texts=[Example("$_\\<中ᄒمʃ \x00\udc80"), *map(Example, HOSTILE)],
            history=history,
            facts={HOSTILE[0]: HOSTILE[1]},
            title=HOSTILE[0],
        )
        page = saved_page(explanation, tmp_path)
    assert page.count("<script") == page.count("</script>") == 2
    assert "<img" not in page and "<!--" not in page
    assert "".join(page_data(page)["maps"][1]["source"]["labels"][:-1]) == HOSTILE[0]
    assert {*"$_\\<中ㅎمʃ␣", "‹0000›"} < set(svg_texts(tmp_path / "figures" / "attention.svg"))
    assert HOSTILE[3] + "<b>" in svg_texts(tmp_path / "figures" / "validation-score.svg")


@pytest.mark.parametrize(("examples", "limit", "message"), [([], 5, "nothing to explain"), (words(1), 0, "`limit`")])
def test_impossible_requests_are_refused(examples, limit, message):
    with pytest.raises(SeqlensError, match=message):
        explain_copier(Copier(), examples, limit=limit)


@pytest.mark.parametrize(
    ("arguments", "in_python", "on_command_line"),
    [
        ({"limit": 0}, "`limit` must be at least 1", "--limit must be at least 1"),
        ({"held_out": -1}, "`held_out` must be at least 0,", "--held-out must be at least 0,"),
        ({"held_out": 0, "all_heads": True}, "`held_out` must be at least 1 for", "--held-out must be at least 1 for"),
        ({"along": "both"}, "`along` must be", "--along must be"),
        ({"interventions": ["zero cross"]}, "The intervention 'zero cross'", "--intervene 'zero cross'"),
        ({"interventions": ["remove cross.7"]}, 'The intervention "remove cross.7"', '--intervene "remove cross.7"'),
    ],
)
def test_a_refusal_names_the_argument_as_the_caller_wrote_it(arguments, in_python, on_command_line):
    with pytest.raises(SeqlensError, match=in_python):
        seqlens.explain(FOLDERS / "1-lstm", [("abc", "CBA")], **arguments)
    with command_line(), pytest.raises(SeqlensError, match=on_command_line):
        seqlens.explain(FOLDERS / "1-lstm", [("abc", "CBA")], **arguments)
