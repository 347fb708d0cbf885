"""Laws for every supported family, against the same model with the library's own attention."""

import warnings
from types import SimpleNamespace

import pytest
import torch
from pretrained.tiny import FAMILIES, LANGUAGES, auto_class, sentences, transformers, write_sounds
from torch.testing import assert_close

import seqlens
from seqlens.analysis.heads.measure import measure_heads
from seqlens.analysis.interventions.hooks import intervention_hooks
from seqlens.analysis.interventions.spec import Intervention
from seqlens.core import fast_paths
from seqlens.core.examples import Example
from seqlens.core.hooks import NO_HOOKS
from seqlens.core.predictor import SearchOptions

CLOSE = {"atol": 1e-4, "rtol": 1e-4}


@pytest.fixture(scope="module", params=FAMILIES)
def case(request, tiny_folder, tmp_path_factory):
    family, folder = request.param, tiny_folder(request.param)
    source, target = LANGUAGES.get(family, (None, None))
    sources = write_sounds(tmp_path_factory.mktemp("sounds"), 6) if family == "whisper" else sentences(6, 1)
    examples = list(map(Example, sources, sentences(6, 2)))
    model = seqlens.load(folder, source_language=source, target_language=target).predictor
    stock = auto_class(family).from_pretrained(folder, attn_implementation="eager").eval().requires_grad_(False)
    measurements = measure_heads(list(model.trace(examples)))
    return SimpleNamespace(family=family, model=model, stock=stock, examples=examples, measurements=measurements)


def test_a_padded_trace_has_the_weights_and_probabilities_of_each_example_alone(case):
    log_probs = case.model.token_log_probs(case.examples)
    for trace in case.model.trace(case.examples):
        assert len(trace.attention) == 6 and not trace.source.mask.all()
        for row, index in enumerate(trace.indices):
            [alone] = case.model.batches([case.examples[index]])
            inputs = case.model.encoder_inputs(alone)
            own = case.stock(**inputs, decoder_input_ids=alone.decoder_inputs.ids, output_attentions=True)
            source, steps = alone.source.ids.shape[1], alone.outputs.ids.shape[1]
            for layer in trace.attention:
                corner = (
                    slice(source if layer.site == "encoder" else steps),
                    slice(steps if layer.site == "decoder" else source),
                )
                assert_close(
                    layer.weights[row, :, *corner], own[f"{layer.site}_attentions"][layer.layer][0, :, *corner], **CLOSE
                )
            expected = own.logits.log_softmax(-1).gather(2, alone.outputs.ids[..., None])[alone.scored]
            assert_close(torch.tensor(log_probs[index]), expected[:, 0], **CLOSE)


def test_the_terms_rebuild_the_weights_of_every_head(case):
    assert len(case.measurements.heads) == 12
    for head in case.measurements.heads:
        assert head.terms.max_error < 1e-4
        assert (head.terms.bias_share > 0) == ("t5" in case.family and head.site != "cross")


def test_a_constant_added_to_all_keys_moves_no_share(case):
    shifted = measure_heads(
        list(case.model.trace(case.examples, lambda at, tensor: tensor + 1 if at.name == "keys" else tensor))
    )
    for plain, moved in zip(case.measurements.heads, shifted.heads, strict=True):
        assert_close(moved.terms.shares, plain.terms.shares, atol=1e-4, rtol=0)


def test_each_token_of_an_output_has_its_confidence_and_its_source(case):
    for prediction in case.model.search(case.examples[:2], SearchOptions(beam=1)):
        [best] = prediction.candidates
        assert len(best.tokens) == len(best.confidences) == len(best.source_positions)


def hooks_of(case, text):
    intervention, measured = Intervention.parse(text), case.measurements
    return intervention_hooks(intervention, intervention.heads(measured.tags), measured.fits, measured.mean_outputs)


@torch.no_grad()
def test_an_edit_is_the_same_step_by_step_as_in_one_pass(case):
    hooks = hooks_of(case, "keep position,input.input")
    batch, stepped = next(case.model.batches(case.examples[:1])), []
    with case.model.model.get_output_embeddings().register_forward_hook(lambda _, __, logits: stepped.append(logits)):
        found = case.model.generate(batch, torch.full((1,), 4), SearchOptions(1, 1, 1.0), hooks)
        written = case.model._make_batch(batch.indices, batch.source, [best.target for [best] in found], batch.extra)
        case.model.run(written, hooks, written.outputs.mask)
        case.model.run(written, NO_HOOKS, written.outputs.mask)
    *steps, whole, untouched = stepped
    assert_close(torch.cat(steps, dim=1)[:, : whole.shape[1]], whole, atol=1e-3, rtol=1e-3)
    assert not torch.allclose(whole, untouched, atol=1e-2)


EDITS = [
    "remove cross.1.0",
    "keep position in decoder",
    "remove encoder.1",
    "drop context",
    "remove decoder.0.1, cross.1",
]


@torch.no_grad()
def test_edits_that_share_their_work_give_what_each_gives_alone(case):
    edits = [hooks_of(case, text) for text in EDITS]
    together = zip(*case.model.force_each(case.examples, edits), strict=True)
    for hooks, batches in zip([NO_HOOKS, *edits], together, strict=True):
        for shared, alone in zip(batches, case.model.force(case.examples, hooks), strict=True):
            assert_close(shared.log_probs, alone.log_probs, **CLOSE)

    # A target sets how long an untrained model writes, so these make the rows end soon, and at different steps.
    examples = [Example(example.source, "a " * (row % 3) + "dog") for row, example in enumerate(case.examples)]
    outputs = case.model.decode_each(examples, edits)
    assert outputs == [case.model.decode(examples, hooks) for hooks in edits]
    of_all_heads = EDITS.index("drop context")
    assert outputs[of_all_heads] == [case.model.decode([example], edits[of_all_heads])[0] for example in examples]


def test_the_hooks_of_a_beam_search_see_the_tokens_of_each_hypothesis(case):
    edited, steps = case.model.edited([hooks_of(case, "keep tokens")]), []
    batch = next(edited.batches(case.examples[:1]))
    with torch.no_grad(), edited.model.get_output_embeddings().register_forward_hook(lambda *at: steps.append(at[2])):
        [[best]] = edited.generate(batch, torch.full((1,), 4), SearchOptions(3, 1, 1.0), NO_HOOKS)
        written = edited._make_batch(batch.indices, batch.source, [best.target], batch.extra)
        forced = edited.run(written, NO_HOOKS, written.outputs.mask)[steps[0].shape[1] - 1 :]
    for step, logits in zip(steps[:-1], forced[:3], strict=False):
        assert (step[:, -1] - logits).abs().amax(1).min() < 1e-3


def test_a_model_in_memory_gives_the_same_and_stays_as_it_was(case, tiny_folder):
    folder, (source, target) = tiny_folder(case.family), LANGUAGES.get(case.family, (None, None))
    tokenizer = (
        transformers.WhisperProcessor if case.family == "whisper" else transformers.AutoTokenizer
    ).from_pretrained(folder)
    own = auto_class(case.family).from_pretrained(folder).train()
    implementation = own.config._attn_implementation
    model = seqlens.load(own, tokenizer, source_language=source, target_language=target)
    assert_close(model.predictor.token_log_probs(case.examples), case.model.token_log_probs(case.examples), **CLOSE)
    assert own.training and own.config._attn_implementation == implementation
    assert own.get_input_embeddings().weight.requires_grad
    assert model.info.parameters == own.num_parameters()


def test_packed_weights_give_what_plain_ones_do(case):
    with fast_paths.plain("packed-weights"):
        plain = case.model.token_log_probs(case.examples)
    assert_close(case.model.token_log_probs(case.examples), plain, **CLOSE)


@pytest.mark.parametrize("text", ["a man </s> a dog", "<pad> the hill", "</s>", "a <unk> dog<pad>"])
def test_a_text_that_spells_a_special_token_is_cut_as_the_library_cuts_it(case, text):
    if case.family == "whisper":
        pytest.skip("its sources are sounds")
    ids = [token.id for token in case.model.source_tokens(text)]
    language = ">>fra<< " if case.family == "marian-multi" else ""
    with warnings.catch_warnings(action="ignore"):  # ByT5 warns of a text that ends in its end token
        assert ids == case.model.tokenizer(language + text)["input_ids"]
    assert case.model.token_log_probs([Example(text, text)])[0]
    assert case.model.search([Example(text)], SearchOptions(beam=1))[0].candidates
