"""A pretrained model as a `Trainable`, against the library's own computations."""

import copy

import numpy as np
import pytest
import torch
from pretrained.tiny import LANGUAGES, TEXT_FAMILIES, sentences
from torch.testing import assert_close

from seqlens.core import fast_paths
from seqlens.core.examples import Example
from seqlens.pretrained.finetuning.base_model import load_base
from seqlens.pretrained.finetuning.corpus import PretrainedCorpus
from seqlens.pretrained.finetuning.layers import set_dropout
from seqlens.pretrained.finetuning.network import PretrainedNetwork
from seqlens.pretrained.hf.text import TextToText

EXAMPLES = [Example(*pair) for pair in zip(sentences(6, 1), sentences(6, 2), strict=True)]


def prepare(folder, family, lora=0, dropout=0.0):
    start = load_base(str(folder), LANGUAGES.get(family, (None, None)))
    corpus = PretrainedCorpus(EXAMPLES, start, 64)
    plain = copy.deepcopy(start.model)
    start_id = start.generation_settings()["decoder_start_token_id"]
    torch.manual_seed(0)
    network = PretrainedNetwork(start.model, start_id, torch.from_numpy(corpus.distinct_tokens()), 10**6, lora)
    if dropout is not None:
        set_dropout(network.model, dropout)
    return network, corpus.batch(np.arange(len(corpus))), TextToText(plain, start.tokenizer, None, None)


def shake(network):
    for weight in network.trained_weights():
        weight.data += 0.05 * torch.randn_like(weight)
    for rows in network.rows:
        rows.change.data[-1] = 0


def total_nll(predictor):
    return -sum(map(sum, predictor.token_log_probs(EXAMPLES)))


def gradients(network, batch, smoothing=0.0):
    network.zero_grad()
    loss = network(batch, smoothing).terms["cross_entropy"]
    loss.backward()
    return loss.detach(), {name: weight.grad for name, weight in network.named_tensors().items()}


@pytest.mark.parametrize("family", TEXT_FAMILIES)
def test_the_quick_ids_are_those_of_the_tokens(tiny_folder, family):
    start = load_base(str(tiny_folder(family)), LANGUAGES.get(family, (None, None)))
    examples = [*EXAMPLES, Example(">>spa<< a dog", "")]
    for example, (source, target) in zip(examples, start.pair_ids(examples), strict=True):
        assert source == [token.id for token in start.source_tokens(example.source)]
        assert target == [token.id for token in start.target_tokens(example).outputs]


@pytest.mark.parametrize("lora", [0, 2])
@pytest.mark.parametrize("family", TEXT_FAMILIES)
def test_training_validation_and_the_merged_weights_give_one_loss(tiny_folder, family, lora):
    network, batch, plain = prepare(tiny_folder(family), family, lora)
    before = total_nll(plain)
    shake(network)
    with fast_paths.plain("likely-rows"):
        in_training = network(batch).nll.item()
    validated = total_nll(TextToText(copy.deepcopy(network).eval().model, plain.tokenizer, None, None))
    plain.model.load_state_dict(network.published_tensors(), strict=False)
    merged = total_nll(TextToText(plain.model, plain.tokenizer, None, None))
    assert merged != pytest.approx(before, rel=1e-4)
    assert (in_training, validated) == pytest.approx((merged, merged), rel=1e-4)


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_the_gradients_are_the_librarys(tiny_folder, family):
    network, batch, plain = prepare(tiny_folder(family), family)
    with fast_paths.plain("likely-rows"):
        _, ours = gradients(network, batch, smoothing=0.1)

    model = plain.model.requires_grad_(True)
    texts = {"text": [each.source for each in EXAMPLES], "text_target": [each.target for each in EXAMPLES]}
    inputs = plain.tokenizer(**texts, padding=True, return_tensors="pt")
    inputs["labels"][inputs["labels"] == plain.tokenizer.pad_token_id] = -100
    logits = model(**inputs).logits.transpose(1, 2)
    torch.nn.functional.cross_entropy(logits, inputs["labels"], reduction="sum", label_smoothing=0.1).backward()

    (rows,) = network.rows
    table_gradient = model.get_input_embeddings().weight.grad
    assert_close(ours.pop("rows.0.change")[:-1], table_gradient[rows.tokens], atol=1e-3, rtol=1e-3)
    theirs = {name: model.get_parameter(name.removeprefix("model.")).grad for name in ours}
    assert_close(ours, theirs, atol=1e-3, rtol=1e-3)


def test_leaving_out_the_unlikely_rows_changes_next_to_nothing(tiny_folder):
    network, batch, _ = prepare(tiny_folder("bart"), "bart")
    (rows,) = network.rows
    unused = torch.ones(len(rows.table), dtype=torch.bool).index_fill(0, rows.tokens, False)
    network.model.final_logits_bias[0, unused.nonzero()[10:, 0]] = -20  # as in a model that has learned its language
    sizes = []
    likely_rows = rows._likely_rows
    rows._likely_rows = lambda *arguments: sizes.append(len(likely_rows(*arguments))) or likely_rows(*arguments)

    fast = gradients(network, batch)
    with fast_paths.plain("likely-rows"):
        plain = gradients(network, batch)
    assert sizes[0] < len(rows.table) / 3 and len(sizes) == 1
    assert_close(fast, plain, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_dropout_acts_in_training_at_the_rate_that_was_asked_for(tiny_folder, family):
    for dropout, is_random in ((None, True), (0.0, False)):
        network, batch, _ = prepare(tiny_folder(family), family, dropout=dropout)
        assert (network(batch).nll != network(batch).nll) == is_random


def test_lora_trains_few_weights_and_a_larger_matrix_gets_a_larger_rate(tiny_folder):
    full, _, _ = prepare(tiny_folder("t5"), "t5")
    adapted, _, _ = prepare(tiny_folder("t5"), "t5", lora=1)
    assert all("lora_" in name or name.startswith("rows.") for name in adapted.named_tensors())
    factors = dict(zip(full.named_tensors(), full.rate_factors(), strict=True))
    attention = "model.encoder.block.0.layer.0.SelfAttention"
    assert factors[f"{attention}.q.weight"] < factors[f"{attention}.k.weight"]
