"""Laws for decoders alone and encoders alone, against the same model with the library's own attention."""

import json
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pretrained.tiny import CAUSAL, MASKED, one_stack, sentences, transformers

import seqlens

TEXTS = sentences(60, 3)
ROTARY = [family for family in CAUSAL if family not in ("gpt2", "opt")]
every_family = pytest.mark.parametrize("family", CAUSAL + MASKED)


@cache
def case_of(family):
    stock, tokenizer = one_stack(family)
    model = seqlens.load(stock, tokenizer)
    site = "decoder" if family in CAUSAL else "encoder"
    explanation = cache(lambda: seqlens.explain(model, TEXTS, held_out=0))
    return SimpleNamespace(stock=stock, tokenizer=tokenizer, model=model, site=site, explanation=explanation)


def ids_of(case, text):
    return case.tokenizer(text, return_tensors="pt").input_ids


@every_family
def test_a_padded_trace_is_that_of_the_library_on_each_text_alone(family):
    case = case_of(family)
    for text, trace in zip(TEXTS[:5], case.model.trace(TEXTS[:5]), strict=True):
        ids = ids_of(case, text)
        own = case.stock(ids, output_attentions=True)
        assert len(trace) == 8
        for name, head in trace.items():
            _, layer, number = name.split(".")
            np.testing.assert_allclose(head.weights, own.attentions[int(layer)][0, int(number)], atol=1e-4)
            np.testing.assert_allclose(head.queries @ head.keys.T, head.scores, atol=1e-4)
        if family in CAUSAL:
            expected = own.logits[0, :-1].log_softmax(1).gather(1, ids.T[1:])[:, 0]
        else:
            masked = ids.expand(ids.shape[1], -1).masked_fill(
                torch.eye(ids.shape[1]).bool(), case.tokenizer.mask_token_id
            )
            expected = case.stock(masked).logits.log_softmax(2).diagonal().T.gather(1, ids.T)[1:-1, 0]
        np.testing.assert_allclose(trace.log_probs, expected, atol=1e-4)
        assert len(trace.target_tokens) == len(expected)
        assert len(getattr(trace, f"{case.site}_states")) == ids.shape[1]


@every_family
def test_the_terms_rebuild_every_head_and_the_report_has_no_bleu(family):
    case = case_of(family)
    summary = case.explanation().summary
    assert max(head["max_error"] for head in summary["heads"]) < 1e-4
    assert {head["site"] for head in summary["heads"]} == {case.site}
    assert {head["rotary"] for head in summary["heads"]} == {family in ROTARY}
    assert "perplexity" in summary["scores"] and "bleu" not in json.dumps(summary).lower()
    trace = case.model.trace("the dog runs over a hill.")
    for name, terms in case.explanation().terms(trace).items():
        np.testing.assert_allclose(terms.sum((0, 1)), trace[name].scores, atol=1e-4)


@pytest.mark.parametrize("family", ROTARY)
def test_rotary_positions_put_no_context_into_the_first_layer(family):
    heads = case_of(family).explanation().heads
    assert all(abs(head["lead"]["context"]) < 1e-3 for head in heads if head["layer"] == 0)
    assert any(head["lead"]["context"] > 0.02 for head in heads if head["layer"] == 1)


def heads_of(case, family, layer):
    """The module that reads a layer's heads, side by side."""
    ends = ("attn.c_proj", "attention.dense", "out_proj", "o_proj", "attention.output.dense", "out_lin")
    return [module for name, module in case.stock.named_modules() if name.endswith(ends)][layer]


@every_family
def test_patching_equals_plain_forward_hooks(family):
    case = case_of(family)
    end = " <mask> ." if family in MASKED else ""
    clean = [f"a man runs over the{end}", f"the green dog runs over a{end}"]
    corrupt = [f"a man court over the{end}", f"the green chien runs sur a{end}"]
    answers = [("hill", " colline"), (" man", "dog")]
    step = -3 if family in MASKED else -1

    def difference(text, pair):
        right, wrong = case.tokenizer.convert_tokens_to_ids([answer.strip() for answer in pair])
        logits = case.stock(ids_of(case, text)).logits[0, step]
        return float(logits[right] - logits[wrong])

    def effect(layer, head, text, other, pair):
        kept, module = [], heads_of(case, family, layer)
        with module.register_forward_pre_hook(lambda _, inputs: kept.append(inputs[0])):
            difference(other, pair)
        is_patched = torch.arange(32) // 8 == head
        with module.register_forward_pre_hook(lambda _, inputs: torch.where(is_patched, kept[0], inputs[0])):
            patched = difference(text, pair)
        return patched - difference(text, pair)

    expected = {
        f"{case.site}.{layer}.{head}": np.mean(
            [effect(layer, head, *each) for each in zip(clean, corrupt, answers, strict=True)]
        )
        for layer in range(2)
        for head in range(4)
    }
    assert seqlens.patch(case.model, clean, corrupt, answers) == pytest.approx(expected, abs=1e-4)
    assert max(map(abs, expected.values())) > 0.01


def test_an_answer_of_several_tokens_is_scored_whole():
    model = case_of("llama").model
    recorded = {}

    def record(point, tensor):
        if point.name == "heads" and point.layer == 0:
            recorded[tensor.shape[2]] = tensor

    def replace(point, tensor):
        if point.name == "heads" and point.layer == 0:
            tensor[:, 2] = recorded[tensor.shape[2]][:, 2]

    def difference(some_model, prompt):
        right, wrong = (some_model.trace((prompt, answer)).log_probs for answer in ("green hill", "dog"))
        assert (len(right), len(wrong)) == (2, 1)
        return right.sum() - wrong.sum()

    difference(model.intervene(record), "un man runs")
    expected = difference(model.intervene(replace), "a man runs") - difference(model, "a man runs")
    effects = seqlens.patch(model, "a man runs", "un man runs", ("green hill", "dog"))
    assert effects["decoder.0.2"] == pytest.approx(expected, abs=1e-4)


def test_one_pair_of_answers_serves_all_inputs():
    model = case_of("gpt2").model
    clean, corrupt = ["a man runs", "a dog"], ["un man runs", "a chien"]
    answers = ("hill", "dog")
    assert seqlens.patch(model, clean, corrupt, answers) == seqlens.patch(model, clean, corrupt, [answers] * 2)


def test_a_continuation_is_scored_after_its_prompt():
    model = case_of("gpt2").model
    items = [("a man", "runs"), ("a man", "runs over a hill"), "a man"]
    prompt, *whole = model.score(["a man", "a man runs", "a man runs over a hill"])
    assert model.score(items) == pytest.approx([whole[0] - prompt, whole[1] - prompt, prompt], abs=1e-4)
    assert model.score(iter(items)) == pytest.approx([trace.log_probs.sum() for trace in model.trace(items)], abs=1e-4)
    assert model.score([("a " * 65, "man")]) == [None]


def test_a_text_of_one_token_is_not_called_certain(caplog):
    assert case_of("gpt2").model.score(["man", "dog", "a dog"])[:2] == [None, None]
    assert "too short" in caplog.text


def test_a_second_part_that_is_not_read_is_mentioned(caplog):
    case_of("gpt2").model.evaluate([(text, text) for text in TEXTS[:3]])
    assert "ignored" not in caplog.text
    case_of("bert").model.score([("a man", "runs"), ("a man", "dog"), ("a", "dog")])
    assert "ignored the second part" in caplog.text


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize("beam", [1, 3])
def test_a_text_is_continued_as_the_library_continues_it(family, beam):
    case = case_of(family)
    prompts = ["a man", "the dog runs", "un chien"]
    for prompt, output in zip(prompts, case.model.predict(prompts, beam=beam), strict=True):
        [ids] = case.stock.generate(ids_of(case, prompt), max_new_tokens=32, num_beams=beam)
        assert output.replace(" ", "") == case.tokenizer.decode(ids, skip_special_tokens=True).replace(" ", "")
    lesioned = case.model.intervene("keep position", data=TEXTS)
    assert lesioned.predict(prompts, beam=beam) != case.model.predict(prompts, beam=beam)


def test_a_mask_is_filled_with_the_likeliest_token():
    case = case_of("bert")
    best = case.stock(ids_of(case, "a <mask> runs")).logits[0, 2].argmax()
    assert case.model.predict(["a <mask> runs", "a man"]) == [f"a {case.tokenizer.decode([best])} runs", "a man"]


@pytest.mark.parametrize("family", ["gpt2", "roberta"])
def test_the_command_explains_a_folder_with_interventions(family, tmp_path, cli):
    folder = case_of(family).model.save(tmp_path / "model")
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    arguments = ["--out", tmp_path / "report", "--held-out", 10, "--text", "a dog", "--intervene", "mean all"]
    assert cli("explain", folder, tmp_path / "texts.txt", *arguments)[0] == 0
    summary = json.loads((tmp_path / "report" / "summary.json").read_text())
    assert summary["interventions"][0]["loss_change"] != 0 and summary["interventions"][0]["outputs_changed"] is None
    assert summary["findings"][1].startswith("It cannot do its task.")
    assert "BLEU" not in (tmp_path / "report" / "report.html").read_text()


def test_a_classifier_is_traced_and_explained_but_has_no_loss(tmp_path):
    case = case_of("bert")
    classifier = transformers.AutoModelForSequenceClassification.from_config(case.stock.config)
    classifier.save_pretrained(tmp_path)
    case.tokenizer.save_pretrained(tmp_path)
    for explanation in (seqlens.explain(classifier, TEXTS, tokenizer=case.tokenizer), seqlens.explain(tmp_path, TEXTS)):
        assert len(explanation.heads) == 8 and explanation.summary["interventions"] == []
        explanation.save(tmp_path / "report")
    with pytest.raises(seqlens.SeqlensError, match="no layer that predicts tokens"):
        seqlens.load(tmp_path).predict(["a <mask>"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gpt2, bert: seqlens.load(gpt2.stock), "needs its tokenizer"),
        (lambda gpt2, bert: seqlens.load(torch.nn.Linear(1, 1), gpt2.tokenizer), "seqlens.wrap"),
        (lambda gpt2, bert: gpt2.model.trace("a " * 65), "reads up to 64"),
        (lambda gpt2, bert: bert.model.trace(("a man", "a dog")), "no decoder"),
        (lambda gpt2, bert: seqlens.patch(gpt2.model, "a man", "a green man", ("a", "un")), "has 1 more of"),
        (lambda gpt2, bert: seqlens.patch(gpt2.model, ["a", "un"], ["a", "un"], [("a", "un")]), "`answers` has 1"),
        (lambda gpt2, bert: seqlens.patch(bert.model, "a man", "a dog", ("a", "un")), "must hold <mask> once"),
        (lambda gpt2, bert: seqlens.patch(bert.model, "a <mask>", "un <mask>", ("a man", "un")), "not one token"),
        (lambda gpt2, bert: gpt2.model.intervene("keep position"), "Give at least 20 as `data`"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(seqlens.SeqlensError, match=message):
        call(case_of("gpt2"), case_of("bert"))
