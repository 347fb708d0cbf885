from dataclasses import replace

import pytest
import torch
from helpers import SMALL, described, reversal_pairs
from networks import NEURAL_PRESETS, every_variant, tiny_config
from systems import SYSTEMS

import seqlens
from seqlens.core.examples import Example
from seqlens.core.predictor import SearchOptions
from seqlens.data.tokens import Tokenizers
from seqlens.inference.build import build_predictor
from seqlens.workflows.folder.layout import ModelFolder

PAIRS = reversal_pairs(1100)
FEWER_STEPS = {"auto": 200, "bahdanau": 220, "copynet": 150}
SHRUNK = {
    "auto": {},
    **dict.fromkeys(["lstm", "luong", "pointer-generator"], SMALL),
    **dict.fromkeys(["bahdanau", "copynet"], SMALL | {"training.validate_every": 1000}),
    "sutskever": SMALL | {"model.encoder.hidden": 48, "model.decoder.hidden": 48, "model.dropout": 0},
    "transformer": {"model.width": 32, "model.encoder.layers": 1, "model.decoder.layers": 2, "model.dropout": 0},
}


# The paper's presets are made for its one-to-one task, and attention alone cannot reverse words of several lengths.
NARROW = {"model.encoder.hidden": 32, "model.decoder.hidden": 32, "training.batch_size": 64}
SHORT = {"shortest": 2, "longest": 4}
OF_THE_PAPER = {"ved": (SHORT, NARROW, 300), "aed": (SHORT, NARROW, 400), "ao": ({}, {}, 250)}


@pytest.mark.parametrize("preset", OF_THE_PAPER)
def test_each_preset_of_the_paper_learns_one_to_one(preset, tmp_path):
    lengths, settings, steps = OF_THE_PAPER[preset]
    task = seqlens.task("one-to-one", lengths)
    model = seqlens.train(task, out=tmp_path, preset=preset, settings=settings, steps=steps, report=False)
    assert model.evaluate(list(task.pairs(100, seed=0)))["accuracy"] >= 90


@pytest.mark.parametrize("preset", [name for name in NEURAL_PRESETS if name not in OF_THE_PAPER | SYSTEMS])
def test_each_neural_preset_learns_to_reverse_unseen_words(preset, tmp_path):
    settings, steps = {"training.batch_tokens": 250} | SHRUNK[preset], FEWER_STEPS.get(preset, 300)
    model = seqlens.train(PAIRS[100:], out=tmp_path, preset=preset, settings=settings, steps=steps, report=False)
    assert model.evaluate(PAIRS[:100])["accuracy"] >= 90


@every_variant
def test_saving_and_loading_changes_nothing(variant, trained, tmp_path):
    config = tiny_config(*variant).model_copy(update={"search": described(trained).config.search})
    examples = [Example(*pair) for pair in PAIRS[:4]]
    if config.tokens.source.units == "files":  # tests/presets saves and loads these with real files
        config = config.model_copy(update={"tokens": described(trained).config.tokens})
    tokenizers = Tokenizers.fit(config.tokens, examples, examples, config.joint_vocabulary, config.model.output.copies)
    description = replace(described(trained), config=config, tokenizers=tokenizers)
    network = description.build().eval()
    with torch.no_grad():
        for weight in network.parameters():  # away from what loading starts with
            weight += 0.1 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    folder = ModelFolder(tmp_path / "saved")
    folder.save_spec(description)
    folder.save_weights(network)

    loaded = seqlens.load(folder.path.rename(tmp_path / "moved"), device="cpu")
    before = build_predictor(network, tokenizers, config.search, config.task)
    options = SearchOptions(beam=2)
    assert described(loaded).config == config
    assert loaded.predictor.token_log_probs(examples) == before.token_log_probs(examples)
    assert loaded.predictor.search(examples, options) == before.search(examples, options)
