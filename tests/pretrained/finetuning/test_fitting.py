"""What is fitted to the data before the first step: the tokenizer, the generation settings and the memory."""

import json

import pytest
import torch
from pretrained.tiny import LANGUAGES, TEXT_FAMILIES, sentences, transformers

import seqlens
from seqlens.core.device import DeviceMemory
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.presets import auto_fine_tuning as auto
from seqlens.pretrained.finetuning.base_model import fit_characters, load_base
from seqlens.pretrained.finetuning.generation import fit_generation
from seqlens.pretrained.finetuning.memory import ModelSize
from seqlens.training.config import TrainingConfig
from seqlens.workflows.train import fine_tuning_plan

FOREIGN = "un chieñ ßur 猫犬 {colline}."
PAIRS = list(zip(sentences(30, 1), sentences(30, 2), strict=True))


def fitted(folder, family, target, add=True):
    start = load_base(str(folder), LANGUAGES.get(family, (None, None)))
    examples = [Example("a dog.", target)]
    return start, fit_characters(start, examples, examples, add)


@pytest.mark.parametrize("family", [family for family in TEXT_FAMILIES if family != "m2m_100"])
def test_new_characters_come_back_inside_their_words_and_old_tokens_keep_their_ids(
    tiny_folder, family, tmp_path, caplog
):
    start, model = fitted(tiny_folder(family), family, FOREIGN)
    model.tokenizer.save_pretrained(tmp_path)
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path)
    ids = saved(text_target=FOREIGN)["input_ids"]
    assert saved.decode(ids, skip_special_tokens=True) == FOREIGN
    assert max(ids) < model.model.get_output_embeddings().weight.shape[0]
    examples = [Example(*pair) for pair in PAIRS]
    assert model.pair_ids(examples) == start.pair_ids(examples)
    assert "cannot write" not in caplog.text


@pytest.mark.parametrize(("family", "add"), [("m2m_100", True), ("t5", False)])
def test_characters_that_are_not_added_are_named_with_their_counts(tiny_folder, family, add, caplog):
    fitted(tiny_folder(family), family, "un chieñ ñ", add)
    assert "cannot write 1 of 1 targets" in caplog.text and "ñ (2)" in caplog.text


def test_white_space_that_the_tokenizer_drops_is_named(tiny_folder, caplog):
    fitted(tiny_folder("t5"), "t5", "un\n    chien")
    assert "extra space (3), line break (1)" in caplog.text


@pytest.mark.parametrize("family", ["t5", "marian"])
@pytest.mark.parametrize("target", ["un chien ?", "un chieñ ?"])
def test_a_space_before_punctuation_is_kept_if_the_targets_have_it(tiny_folder, family, target, tmp_path, caplog):
    base = load_base(str(tiny_folder(family)), (None, None))
    base.tokenizer.clean_up_tokenization_spaces = True  # as in the published T5
    examples = [Example("a dog.", target)]
    fit_characters(base, examples, examples, add=True).tokenizer.save_pretrained(tmp_path)
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert saved.decode(saved(text_target=target)["input_ids"], skip_special_tokens=True) == target
    assert base.tokenizer.clean_up_tokenization_spaces and "cannot write" not in caplog.text


def test_a_special_token_that_a_target_spells_is_named_whole(tiny_folder, caplog):
    fitted(tiny_folder("bart"), "bart", "un <s>chien</s>")
    assert "<s> (1), </s> (1)." in caplog.text and "every character" not in caplog.text


def test_only_the_rules_that_the_targets_break_are_dropped():
    config = transformers.GenerationConfig(min_length=3, no_repeat_ngram_size=2, max_length=20, suppress_tokens=[9])
    assert fit_generation(config, [[1, 2, 1, 2, 5]], longest=200, max_tokens=1024) == ["no_repeat_ngram_size"]
    assert (config.min_length, config.max_new_tokens, config.suppress_tokens) == (3, 400, [9])
    assert fit_generation(config, [[9, 5]], longest=2, max_tokens=64) == ["min_length", "suppress_tokens"]
    assert config.max_new_tokens == 62


@pytest.mark.parametrize("family", ["t5", "bart", "nllb"])
def test_a_models_size_is_known_from_its_configuration(tiny_folder, family):
    model = load_base(str(tiny_folder(family)), LANGUAGES.get(family, (None, None))).model
    size = ModelSize.read(str(tiny_folder(family)))
    assert (size.parameters, size.heads) == (model.num_parameters(), 12)


def test_auto_turns_to_lora_and_then_to_smaller_batches_as_memory_shrinks():
    def choose(memory):
        request = auto.Request(
            tokens=10**8,
            has_budget=True,
            lora=None,
            memory=memory,
            needed_bytes=lambda lora, batch_tokens: batch_tokens + (1000 if lora else 10_000),
        )
        layer = auto.choose(request)
        return layer["model"]["lora"], layer["training"]["batch_tokens"], layer["training"]["accumulate"]

    assert [choose(memory) for memory in (10**6, 12_000, 3000)] == [(0, 8000, 1), (16, 8000, 1), (16, 1000, 8)]


def test_the_rate_follows_the_size_of_the_weights_the_loss_and_the_passes():
    rate = auto.learning_rate(0.4, loss=2, epochs=4)
    assert auto.learning_rate(0.04, loss=2, epochs=4) == pytest.approx(rate / 10)
    assert auto.learning_rate(0.4, loss=1, epochs=4) < rate < auto.learning_rate(0.4, loss=2, epochs=2)
    assert auto.loss_to_learn(4, "bleu") < auto.loss_to_learn(4, "accuracy") == 4
    assert auto.learning_rate(0.4, loss=0, epochs=100) > 0


def test_auto_chooses_a_rate_with_which_the_model_learns_and_resuming_keeps_it(tiny_folder, tmp_path):
    options = {"out": tmp_path, "report": False, "resume": True, "settings": {"training.precision": "float32"}}
    rates = []
    for steps in (20, 25):
        model = seqlens.train(PAIRS, init=tiny_folder("bart"), steps=steps, **options)
        rates.append(json.loads((tmp_path / "config.json").read_bytes())["seqlens"]["training"]["learning_rate"])
    losses = [row["valid_loss"] for row in model.info.history]
    assert losses == sorted(losses, reverse=True) and len(losses) == 3
    assert rates[0] == rates[1] != TrainingConfig().learning_rate


@pytest.fixture
def large_model(tiny_folder, tmp_path, monkeypatch):
    """A folder of 700 million parameters without their weights, so that loading it would fail in another way."""
    folder = tmp_path / "large"
    transformers.T5Config(d_model=1024, d_ff=4096, num_layers=24, num_heads=16).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(tiny_folder("t5")).save_pretrained(folder)

    def with_memory(gigabytes):
        memory = DeviceMemory(gigabytes * 10**9, gigabytes * 10**9)
        monkeypatch.setattr(fine_tuning_plan, "memory_of", lambda device: memory)
        return folder

    return with_memory


def test_a_model_that_will_not_fit_is_refused_before_it_is_loaded_with_what_would_fit(large_model, tmp_path):
    options = {"out": tmp_path / "run", "steps": 1, "device": torch.device("cpu")}
    with pytest.raises(SeqlensError, match=r"738 million parameters.*4\.0 GB.*What would fit: a model of up to"):
        seqlens.train(PAIRS, init=large_model(4), **options)
    with pytest.raises(SeqlensError, match="What would fit: `lora=16`"):
        seqlens.train(PAIRS, init=large_model(12), lora=0, **options)
    with pytest.raises(SeqlensError, match="cannot be loaded"):
        seqlens.train(PAIRS, init=large_model(12), **options)
    assert not (tmp_path / "run").exists()
