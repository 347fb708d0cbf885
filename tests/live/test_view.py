import json
import subprocess
import sys
from copy import copy

import numpy as np
import pytest
from compatibility.store import FOLDERS
from helpers import examples_of
from live.views import page_data, text_of, view_of, weights_of

import seqlens
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.inference.controls import Controls
from seqlens.inference.lexicon import Lexicon
from seqlens.live import LivePage
from seqlens.live.outputs import change_of

PRESETS = sorted(folder.name.removeprefix("1-") for folder in FOLDERS.glob("1-*"))
BYTE = 0.005  # the most that packing moves a weight


def first_input(model):
    return tuple(part for part in examples_of(model)[0].input if part is not None)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_kind_of_model_shows_its_own_answer(stored, preset):
    model = stored(preset)
    text = first_input(model)
    view = view_of(model, text, beam=3)
    (answer,) = model.search([text], beam=3, nbest=1)
    assert (view["text"], view["confidence"], view["ownText"]) == (answer.text, answer.confidence, None)
    assert text_of(view["candidates"][0]["spans"]) == answer.text
    assert [token["probability"] for token in view["tokens"]] == pytest.approx(answer.candidates[0].confidences)
    has_tree = preset != "phrase-based" and model.predictor.target_units != "labels"
    assert bool(view["tree"] and view["tree"]["hasOutput"]) == has_tree


@pytest.mark.parametrize("removed", [[], ["encoder.0.1", "cross.0.0"]])
def test_each_head_has_the_weights_of_its_trace(stored, removed):
    model = stored("transformer")
    view = view_of(model, "the cat sat", removed=removed)
    if removed:
        model = model.intervene(f"remove {','.join(removed)}")
    trace = model.trace("the cat sat")
    assert [head["id"] for head in view["attention"]["heads"]] == list(trace)
    for name in trace:
        np.testing.assert_allclose(weights_of(view, name), trace[name].weights, atol=BYTE)


def test_a_knock_out_gives_what_intervene_gives_and_leaves_the_model_whole(trained):
    heads = list(trained.trace("abcde"))
    view = view_of(trained, "abcde", removed=heads)
    (whole,) = trained.search(["abcde"])
    (damaged,) = trained.intervene("remove cross").search(["abcde"])
    assert view["text"] == damaged.text != whole.text
    change = view["change"]
    assert (text_of(change["before"]), text_of(change["after"]), change["isSame"]) == (whole.text, damaged.text, False)
    assert change["logProbs"] == pytest.approx([whole.candidates[0].log_prob, damaged.candidates[0].log_prob])
    assert view_of(trained, "abcde")["text"] == whole.text


def test_an_ensemble_loses_the_head_in_every_network_and_shows_the_probabilities_of_all(tmp_path):
    pairs = [(word, word + "s") for word in ("cat", "dog", "hen", "cow", "ant", "bee")] * 5
    model = seqlens.train(pairs, out=tmp_path, preset="pointer-generator", ensemble=2, steps=3)
    assert page_data(LivePage(model).html())["model"]["networks"] == 2
    view = view_of(model, "cat", removed=["cross.0.0"])
    best = model.intervene("remove cross.0.0").search(["cat"])[0].candidates[0]
    assert view["candidates"][0]["logProb"] == pytest.approx(best.log_prob)
    assert view["attention"]["map"]["confidences"][:-1] == pytest.approx(best.confidences)


@pytest.mark.parametrize("name", ["cross.9.0", "cross", "all", "sink", "cross.0.0,cross.0.1", "", "x" * 9000])
def test_only_a_head_can_be_knocked_out(trained, name):
    with pytest.raises(seqlens.SeqlensError, match=r"There is no head .{,42}\. The heads are: cross\.0\.0 to"):
        view_of(trained, "abc", removed=[name])


def test_a_model_without_heads_refuses_a_knock_out(stored):
    with pytest.raises(seqlens.SeqlensError, match="no heads"):
        view_of(stored("phrase-based"), "the cat", removed=["cross.0.0"])


def test_a_token_is_copied_only_if_the_source_has_it(copier, stored):
    view = view_of(copier, ("abc", "N;PL"))
    shares = {token["label"]: token["copied"] for token in view["tokens"]}
    assert shares["z"] == 0 and shares["a"] > 0.5
    assert {token["copied"] for token in view_of(stored("lstm"), "abc")["tokens"]} == {None}


def test_a_phrase_based_model_shows_which_token_each_comes_from(stored):
    model = stored("phrase-based")
    view = view_of(model, "the cat")
    assert view["attention"]["kind"] == "links" and not view["attention"]["canKnockOut"]
    assert weights_of(view).argmax(1).tolist() == model.search(["the cat"])[0].candidates[0].source_positions


def test_a_lexicon_gives_the_output_and_the_pictures_are_of_the_models_own(trained):
    view = view_of(trained, "abc", controls=Controls.of(trained, lexicon=[("abc", "other")]))
    plain = view_of(trained, "abc")
    assert (view["text"], view["ownText"]) == ("other", plain["text"])
    assert (view["tree"], view["attention"]) == (plain["tree"], plain["attention"])


def test_a_lexicon_does_not_hide_what_a_knock_out_does(trained):
    view = view_of(trained, "abc", removed=["cross.0.0"], controls=Controls.of(trained, lexicon=[("abc", "other")]))
    assert view["text"] == "other" and view["change"] == view_of(trained, "abc", removed=["cross.0.0"])["change"]


def test_sentences_that_are_answered_apart_are_not_called_too_long(trained):
    text = " ".join(["Abcde."] * 12)
    assert "Try one sentence at a time." in view_of(trained, text)["warnings"]
    view = view_of(trained, text, controls=Controls.of(trained, split_sentences=True))
    assert view["text"] == trained.predict([text], split_sentences=True)[0] != view["ownText"]
    assert not any("far longer" in warning for warning in view["warnings"])


def test_a_remembered_answer_is_not_passed_off_as_the_searchs(trained):
    model = copy(trained)
    model.predictor = copy(trained.predictor)
    model.predictor.lexicon = Lexicon({Example("abc").input: "AAAAAAA"})
    view = view_of(model, "abc")
    assert view["text"] == "AAAAAAA" and view["isRemembered"] and not view["tree"]["hasOutput"]
    assert view_of(model, "abc", removed=["cross.0.0"])["change"]["wasRemembered"]


def test_doubts_and_refusals_come_in_words(trained):
    assert view_of(trained, "ab中")["warnings"][0] == "Unknown to the model: “中”."
    assert "small letters" in view_of(trained, "ABC")["warnings"][0]
    assert "far longer than those in training" in view_of(trained, "abc" * 30)["warnings"][0]
    assert "the limit is" in view_of(trained, "a" * 100_000)["problem"]
    assert view_of(trained, " ")["text"] is None


def test_the_view_of_a_long_input_is_bounded(stored):
    view = view_of(stored("transformer"), "the cat " * 250, beam=10)
    assert {head["site"] for head in view["attention"]["heads"]} == {"cross"} and view["attention"]["note"]
    assert len(json.dumps(view)) < 2_500_000


@pytest.mark.parametrize(
    ("before", "after", "units", "marked"),
    [
        ("a red hat", "a blue hat", "words", ["blue"]),
        ("TH ER OW B R", "TH AO R OW B R", "symbols", ["AO R"]),
        ("a red hat", "a hat", "words", [""]),
        ("ba", "ba\u0303", "characters", ["a\u0303"]),
    ],
)
def test_what_changed_is_marked(before, after, units, marked):
    first, second = (Prediction([Candidate(text, 0, 0, [], [], None, False)]) for text in (before, after))
    change = change_of(first, second, units)
    assert (text_of(change["before"]), text_of(change["after"])) == (before, after)
    assert [text for text, differs in change["after"] if differs] == marked


def test_the_page_starts_with_held_out_inputs_and_names_no_folder(trained):
    html = LivePage(trained).html()
    examples = page_data(html)["examples"]
    assert len(examples) > 1 and {source for (source,) in examples} <= {each.source for each in trained.held_out()}
    assert str(trained.path.parent) not in html


@pytest.mark.parametrize(("family", "sites"), [("t5", 3), ("gpt2", 1), ("bert", 1)])
def test_a_pretrained_model_shows_its_heads_and_loses_them(pretrained, family, sites):
    model = pretrained(family)
    view = view_of(model, "a dog runs")
    assert view["text"] == model.predict(["a dog runs"])[0]
    heads = view["attention"]["heads"]
    assert len({head["site"] for head in heads}) == sites
    knocked = view_of(model, "a dog runs", removed=[heads[0]["id"]])
    assert knocked["text"] == model.predict(["a dog runs"], intervene=f"remove {heads[0]['id']}")[0]


_WITHOUT_TORCH = """
import json, sys
from seqlens import ExportedModel
from seqlens.core.predictor import SearchOptions
from seqlens.live import LivePage

model = ExportedModel(sys.argv[1])
page = LivePage(model)
view = page.view(model.parse([("abc", "N;PL")])[0], SearchOptions())
assert page.html() and not {"torch", "matplotlib", "jinja2", "regex"} & sys.modules.keys()
print(json.dumps(view))
"""


def test_an_export_shows_the_same_without_torch(copier, tmp_path):
    pytest.importorskip("onnxruntime")
    folder = seqlens.export(copier, format="onnx", out=tmp_path / "onnx")
    run = subprocess.run([sys.executable, "-c", _WITHOUT_TORCH, folder], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    exported = json.loads(run.stdout)
    view = view_of(copier, ("abc", "N;PL"))
    assert exported["text"] == view["text"] and not exported["attention"]["canKnockOut"]
    assert exported["tokens"] == [pytest.approx(token, abs=1e-4) for token in view["tokens"]]
    assert [node["label"] for node in exported["tree"]["nodes"]] == [node["label"] for node in view["tree"]["nodes"]]
    mean = np.mean([weights_of(view, head["id"]) for head in view["attention"]["heads"]], axis=0)
    np.testing.assert_allclose(weights_of(exported), mean, atol=2 * BYTE)
