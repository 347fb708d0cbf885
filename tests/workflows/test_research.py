"""Traces, terms, interventions, snapshots and `diff`, on networks that seqlens trained."""

import json
import random
import re

import numpy as np
import pytest
from compatibility.store import FOLDERS
from helpers import SMALL, reversal_pairs, write_pairs

import seqlens
from seqlens.core.examples import Example

PAIRS = reversal_pairs(400)
WORDS = [source for source, _ in PAIRS[:40]]
TINY = {"model.width": 32, "model.encoder.layers": 1, "model.decoder.layers": 1, "training.precision": "float32"}
NEED = re.compile(r"needs|is enough|are enough|misses|matters")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    settings = TINY | {"training.batch_tokens": 400, "training.learning_rate": 0.01, "model.dropout": 0.0}
    out = tmp_path_factory.mktemp("research") / "model"
    return seqlens.train(PAIRS, out=out, preset="transformer", settings=settings, steps=120, snapshots=4)


@pytest.fixture(scope="module")
def explanation(model):
    return seqlens.explain(model, PAIRS, held_out=40)


def test_a_trace_has_arrays_without_padding_that_agree_with_each_other(model):
    short, long = model.trace([("abc", "CBA"), "abcdef"])
    assert (short.source_tokens, short.target_tokens) == ([*"abc", "⟨end⟩"], [*"CBA", "⟨end⟩"])
    assert long.target == model.predict(["abcdef"])[0]
    assert short.log_probs.sum() == pytest.approx(model.score([("abc", "CBA")])[0], abs=1e-4)
    assert short.encoder_states.shape == short.decoder_states.shape == (4, 32)
    alone = model.trace(("abc", "CBA"))
    for name, head in short.items():
        assert isinstance(head.weights, np.ndarray) and head.weights.shape == (4, 4) and len(head.values) == 4
        np.testing.assert_allclose(head.queries @ head.keys.T + head.bias, head.scores, atol=1e-4)
        unnormalized = np.exp(head.scores - head.scores.max()) * head.mask
        np.testing.assert_allclose(unnormalized / unnormalized.sum(1, keepdims=True), head.weights, atol=1e-4)
        np.testing.assert_allclose(alone[name].weights, head.weights, atol=1e-4)


def test_terms_sum_to_the_scores_and_come_from_components_that_can_be_saved(model, explanation, tmp_path):
    loaded = seqlens.Components.load(explanation.components.save(tmp_path / "components.safetensors"))
    trace = model.trace(("abcdefgha", "AHGFEDCBA"))  # longer than any that was fitted
    terms = explanation.terms(trace)
    assert list(terms) == list(trace) == list(loaded)
    for name in terms:
        np.testing.assert_allclose(terms[name].sum((0, 1)), trace[name].scores, atol=1e-3)
        np.testing.assert_array_equal(loaded.terms(trace)[name], terms[name])
    is_fitted = terms.fitted("decoder.0.0")
    assert is_fitted[1:5, 1:5].all() and not is_fitted[-1].any()
    assert not terms["decoder.0.0"][2, :, -1].any()

    queries, keys = loaded["decoder.0.0"].queries, loaded["decoder.0.0"].keys
    of_token = queries.input[list(queries.token_ids).index(trace.decoder_ids[3])]
    assert terms["decoder.0.0"][1, 0, 3, 2] == pytest.approx(of_token @ keys.temporal[2], abs=1e-4)


def test_an_intervention_gives_another_model_and_leaves_the_first(model):
    before = model.predict(WORDS)
    lesioned = model.intervene("remove cross.0.0, cross.0.1,cross.0.2,cross.0.3")
    assert lesioned.evaluate(PAIRS[:40])["accuracy"] < 10 < 50 < model.evaluate(PAIRS[:40])["accuracy"]
    assert lesioned.predict(WORDS) == model.predict(WORDS, intervene="remove cross") != before == model.predict(WORDS)
    assert model.intervene("keep position,tokens,context", lambda point, tensor: None).predict(WORDS) == before

    def silence(point, tensor):
        return tensor * 0 if (point.site, point.name) == ("cross", "heads") else tensor

    assert model.intervene(silence).score(PAIRS[:9]) == pytest.approx(lesioned.score(PAIRS[:9]), abs=1e-4)
    stacked = model.intervene("remove cross.0.0").intervene(["remove cross.0.1", "remove cross.0.2,cross.0.3"])
    assert stacked.score(PAIRS[:9]) == pytest.approx(lesioned.score(PAIRS[:9]), abs=1e-4)


def test_kept_terms_and_mean_outputs_are_what_the_components_say(model, explanation):
    pair = PAIRS[0]
    kept = model.intervene("keep position in encoder.0.1", components=explanation.components).trace(pair)
    position = np.exp(explanation.terms(model.trace(pair))["encoder.0.1"][0, 0])
    np.testing.assert_allclose(kept["encoder.0.1"].weights, position / position.sum(1, keepdims=True), atol=1e-4)

    outputs = []

    def record(point, tensor):
        if (point.site, point.name) == ("encoder", "heads"):
            outputs.append(tensor[0, 1].numpy())

    model.intervene("mean encoder.0.1", record, data=PAIRS[:30]).score([pair])
    heads = [trace["encoder.0.1"] for trace in model.trace(PAIRS[:30])]
    mean = np.concatenate([head.weights @ head.values for head in heads]).mean(0)
    np.testing.assert_allclose(outputs[0], np.broadcast_to(mean, outputs[0].shape), atol=1e-4)


def test_a_head_whose_scores_are_edited_gets_no_lead(model, explanation):
    edited = model.intervene("keep position in cross.0.1", components=explanation.components)
    heads = seqlens.explain(edited, PAIRS[:60], held_out=0).heads
    (without_lead,) = [head for head in heads if head["lead"] is None]
    assert (without_lead["site"], without_lead["head"]) == ("cross", 1) and "intervention" in without_lead["note"]


def test_a_diff_without_targets_compares_no_loss(model):
    difference = seqlens.diff(model.intervene("remove cross"), model, WORDS)
    assert difference.summary["after"]["loss"] is None and "loss" not in str(difference)


def test_the_commands_take_interventions(model, cli, tmp_path):
    pairs = write_pairs(tmp_path / "pairs.tsv", PAIRS[:40])
    (tmp_path / "words.txt").write_text("\n".join(WORDS))
    copy = model.save(tmp_path / "copy")  # it has no held-out examples, so the inputs are measured
    expected = model.intervene("keep position", data=WORDS).predict(WORDS)
    assert cli("predict", copy, tmp_path / "words.txt", "--intervene", "keep position")[1].splitlines() == expected
    assert json.loads(cli("evaluate", model.path, pairs, "--json", "--intervene", "mean cross")[1])["accuracy"] < 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.trace("abc")["cross.7.0"], "The heads are: cross.0.0 to cross.0.3"),
        (lambda model: model.trace(["abc", ""]), "Input 2 is empty"),
        (lambda model: model.intervene("remove cross.7"), "no such head"),
        (lambda model: model.intervene(3), "is not text"),
        (lambda model: model.intervene("remove induction"), "no head of this model has that label"),
        (lambda model: model.intervene("keep position", data=PAIRS[:3]), "only 3 distinct examples"),
        (lambda model: model.intervene(lambda point, tensor: tensor[0]).predict(["abc"]), "Return a tensor of that"),
        (lambda model: model.intervene("remove cross").save(model.path / "lesioned"), "under an intervention"),
        (lambda model: model.save(model.path, overwrite=True), "own folder"),
        (lambda model: seqlens.Components.load(model.path / "model.safetensors"), "holds no components"),
        (lambda model: seqlens.load(model.path / "snapshots" / "step-9999.safetensors"), "steps that were kept are: 0"),
        (lambda model: seqlens.load([model.path]), "A list is no model"),
        (lambda model: seqlens.diff(model, FOLDERS / "1-lstm", PAIRS), "different heads"),
        (lambda model: seqlens.load(FOLDERS / "1-phrase-based").trace("a"), "no attention heads"),
    ],
)
def test_a_mistake_is_named(model, call, message):
    with pytest.raises(seqlens.SeqlensError, match=message):
        call(model)


def test_components_of_another_model_are_refused(explanation):
    other = seqlens.load(FOLDERS / "1-lstm")
    with pytest.raises(seqlens.SeqlensError, match="of another model"):
        other.intervene("keep position", components=explanation.components)
    with pytest.raises(seqlens.SeqlensError, match="of another model"):
        explanation.terms(other.trace("abc"))


@pytest.mark.parametrize("name", ["1-lstm", "1-phrase-based", "1-language-model"])
def test_a_saved_copy_predicts_alike_and_holds_no_examples(name, tmp_path):
    model = seqlens.load(FOLDERS / name)
    copy = model.save(tmp_path / "copy")
    assert seqlens.load(copy).search(["the cat"]) == model.search(["the cat"])
    assert not {"checkpoint", "report", "held-out.jsonl", "metrics.jsonl"} & {file.name for file in copy.iterdir()}
    with pytest.raises(seqlens.SeqlensError, match="holds a model already"):
        model.save(copy)
    model.save(copy, overwrite=True)
    assert "<iframe" in model.show("the cat")._repr_html_()


def test_an_ensemble_is_saved_whole_and_edited_in_every_member(tmp_path):
    model = seqlens.train(
        PAIRS, out=tmp_path / "two", preset="lstm", settings=SMALL, steps=150, ensemble=2, report=False
    )
    assert seqlens.load(model.save(tmp_path / "copy")).search(WORDS) == model.search(WORDS)
    unedited = model.intervene(lambda point, tensor: tensor)
    assert unedited.score(PAIRS[:9]) == pytest.approx(model.score(PAIRS[:9]), abs=1e-3)
    assert sum(model.intervene("remove cross").score(PAIRS[:9])) < sum(model.score(PAIRS[:9])) - 9


def test_snapshots_are_charted_and_compared_head_by_head(model, cli, tmp_path):
    summary = json.loads(model.report.with_name("summary.json").read_text())
    steps = [snapshot["step"] for snapshot in summary["snapshots"]]
    assert len(steps) == 4 and (steps[0], steps[-1]) == (0, 120) and steps[1] < 40 < 2 * steps[2]
    assert (model.report.parent / "figures" / "learning-cross-0.svg").exists()

    first = model.path / "snapshots" / "step-0.safetensors"
    status, printed, _ = cli(
        "diff", first, model.path, write_pairs(tmp_path / "pairs.tsv", PAIRS), "--out", tmp_path / "diff"
    )
    difference = json.loads((tmp_path / "diff" / "diff.json").read_text())
    assert status == 0 and "changed most" in printed
    assert difference["after"]["loss"] < difference["before"]["loss"] / 2

    [entry] = [head for head in difference["heads"] if (head["site"], head["head"]) == ("cross", 1)]
    old, new = (
        [trace["cross.0.1"].weights for trace in seqlens.load(path).trace(PAIRS)] for path in (first, model.path)
    )
    assert entry["moved"] == pytest.approx(
        np.concatenate([abs(a - b).sum(1) / 2 for a, b in zip(old, new, strict=True)]).mean(), abs=1e-4
    )
    assert "No head's attention changed" in str(seqlens.diff(model, model, PAIRS[:20]))


@pytest.mark.parametrize("preset", ["auto", "transformer", "lstm", "pointer-generator", "bahdanau"])
def test_an_untrained_network_is_said_to_need_nothing(preset, tmp_path):
    settings = {"training.learning_rate": 1e-9, "model.width": 16}
    if preset == "transformer":
        settings = TINY | settings
    model = seqlens.train(PAIRS, out=tmp_path, preset=preset, settings=settings, steps=1, report=False)
    summary = seqlens.explain(model, PAIRS[:40]).summary
    assert summary["findings"][1].startswith("It cannot do its task.")
    assert not NEED.search(" ".join(summary["findings"]))
    assert {head["verdict"] for head in summary["heads"]} <= {"unsure", None}
    without_references = seqlens.explain(model, WORDS).summary["findings"]
    assert any(finding.startswith("It cannot do its task.") for finding in without_references)
    assert not NEED.search(" ".join(without_references))


def test_removing_a_pointers_head_stops_it_from_copying(tmp_path):
    chance = random.Random(0)
    names = ["".join(chance.choices("bcdfgaeiou", k=7)) for _ in range(300)]
    pairs = [(f"my name is {name}", f"hello {name}") for name in names]
    tokens = {f"tokens.{side}": {"kind": "words", "min_count": 2} for side in ("source", "target")}
    model = seqlens.train(pairs, out=tmp_path, preset="pointer-generator", settings=SMALL | tokens, steps=60)
    assert model.predict(["my name is zebulon"]) == ["hello zebulon"]
    assert "zebulon" not in model.predict(["my name is zebulon"], intervene="remove cross")[0]

    explanation = seqlens.explain(model, pairs[:60])
    [head] = explanation.heads
    assert head["importance"]["removal"]["outputs_changed"] == 1 and head["importance"]["gradient"] > 0.1
    assert (head["label"], head["verdict"]) != ("sink", "confirmed")
    assert 0 < explanation.summary["copied"] <= 0.5
    page = model.show("my name is zebulon").save(tmp_path / "page.html").read_text()
    assert float(re.search(r'zebulon","probability":[0-9.]+,"copied":([0-9.]+)', page)[1]) > 0.9


def test_our_own_transformer_language_model_has_heads(tmp_path):
    texts = [f"{word} {word}" for word, _ in PAIRS]
    settings = {"model.encoder": {"kind": "none"}, "model.decoder": {"kind": "transformer", "layers": 1}}
    settings |= {"model.positions": {"kind": "rotary"}, "model.width": 32, "tokens.source": {"kind": "characters"}}
    model = seqlens.train(texts, out=tmp_path, preset="language-model", settings=settings, steps=20)
    assert {head["site"] for head in json.loads(model.report.with_name("summary.json").read_text())["heads"]} == {
        "decoder"
    }
    explanation = seqlens.explain(model, texts, held_out=10, texts=["abc abc"])
    assert all(abs(head["lead"]["context"]) < 1e-3 and head["importance"] for head in explanation.heads)
    assert model.trace(("abc", "ab")).target_tokens == ["a", "b", "⟨end⟩"]
    assert model.trace(("abc ", "ab")).target_tokens == model.trace(("abc", " ab")).target_tokens == [*" ab", "⟨end⟩"]
    effects = seqlens.patch(model, "abc a", "dbc a", ("b", "c"))
    assert list(effects) == list(model.trace("abc")) and any(effects.values())


def test_our_own_language_model_scores_the_first_text_of_a_pair_and_says_so(caplog):
    model = seqlens.load(FOLDERS / "1-language-model")
    assert model.score([("the cat", "label"), ("the dog sees", "other")]) == model.score(["the cat", "the dog sees"])
    assert "ignored the second part" in caplog.text


def test_our_own_language_model_scores_the_tokens_of_a_continuation_as_its_trace_does():
    model = seqlens.load(FOLDERS / "1-language-model")
    (log_probs,) = model.predictor.token_log_probs([Example("the cat", "dog sees")])
    assert log_probs == pytest.approx(model.trace(("the cat", "dog sees")).log_probs, abs=1e-4)


def test_the_report_shows_what_an_lstmn_recalls(tmp_path):
    cells = {f"model.{side}.cell": {"kind": "lstmn", "span": 2} for side in ("encoder", "decoder")}
    model = seqlens.train(PAIRS, out=tmp_path, preset="lstm", settings=SMALL | cells, steps=2)
    assert "What its cells recall" in model.report.read_text()
    page = model.show(("abc", "CBA")).save(tmp_path / "page.html").read_text()
    rows = re.findall(r"<tr>(.*?)</tr>", page[page.index("Decoder, layer 0") :], flags=re.DOTALL)[1:5]
    weights = np.array([re.findall(r'title="([0-9.]+)"', row) for row in rows], dtype=float)
    np.testing.assert_allclose(weights.sum(1), 1, atol=0.011)
    assert not np.triu(weights, 1).any() and not np.tril(weights, -2).any()
