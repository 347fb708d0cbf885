"""The parts as a user meets them: trained, resumed, loaded and explained."""

import random
import re
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import ROOT, SMALL, described, reversal_pairs
from networks import tiny_config
from torch.testing import assert_close

import seqlens
from seqlens.core.examples import Example
from seqlens.data.corpus import Corpus, write_corpus
from seqlens.data.partitions import Partitions
from seqlens.data.tokens import Tokenizers
from seqlens.data.tokens.config import TokensConfig
from seqlens.inference.predictor import NeuralPredictor
from seqlens.nn.attention import SCORES
from seqlens.workflows.model import Model

WORDS = {"tokens.source": "words", "tokens.target": "words"}
QUIET = {"report": False, "device": "cpu"}


def introductions(count):
    chance, names = random.Random(0), ["Ann", "Bob", "Cy", "Dee", "Eve", "Flo", "Gus", "Hal"]
    people = [(" ".join(chance.sample(names, chance.randint(1, 2))), chance.choice(names)) for _ in range(count)]
    return [(f"name {one} knows {other}", f"{other} met {one}") for one, other in people]


@pytest.mark.parametrize("preset", ["copynet", "pointer-generator"])
def test_a_model_copies_words_that_it_has_never_seen_as_typed(preset, tmp_path):
    settings = SMALL | WORDS | {"model.output.unknown_rate": 0.4, "training.validate_every": 100}
    seqlens.train(introductions(400), out=tmp_path, preset=preset, settings=settings, steps=100, **QUIET)
    model = seqlens.load(tmp_path, device="cpu")
    pairs = [("name Zoë McÅ knows 李", "李 met Zoë McÅ"), ("name Ann knows X_9", "X_9 met Ann")]
    assert model.predict([source for source, _ in pairs]) == [target for _, target in pairs]
    assert min(model.score(pairs)) > -3
    assert model.predictor.decode([Example(*pair) for pair in pairs]) == [target for _, target in pairs]


@pytest.mark.parametrize(
    "parts",
    [
        {"model.output": "hierarchical", "model.inputs": "characters", "model.attention.weighting": "hard"},
        {"model.output": {"kind": "sampled", "local": 30, "candidates": 20}, "model.attention.weighting": "monotonic"},
    ],
)
def test_resuming_keeps_what_was_studied_and_changes_nothing(parts, tmp_path):
    settings = SMALL | WORDS | parts | {"training.schedule": "constant", "training.batch_size": 8}
    settings |= {"training.weight_decay": 0.1, "training.validate_every": 99}  # or the budget would choose them
    for name, budgets in (("whole", [12]), ("parted", [5, 12])):
        for steps in budgets:
            options = {"preset": "lstm", "settings": settings, **QUIET}
            seqlens.train(reversal_pairs(80), out=tmp_path / name, steps=steps, resume=True, **options)
    whole, parted = (safetensors.torch.load_file(each / "checkpoint/state.safetensors") for each in tmp_path.iterdir())
    assert_close(parted, whole, atol=0, rtol=0)


def test_partitions_hold_their_targets_and_know_how_many_hold_each(tmp_path):
    examples = [Example("x", target) for target in ("ab", "b", "ac", "ad", "abcde", "e")]
    tokenizers = Tokenizers.fit(TokensConfig(), examples, examples, joint=False)
    write_corpus(tmp_path, examples, tokenizers, 10)
    partitions = Partitions(Corpus(tmp_path), np.arange(6)[:, None], 4, tokenizers.target_size)
    found = [partitions.vocabulary_of(batch) for batch in range(6)]
    letters = ["".join(sorted(tokenizers.target.decode(each.tokens[1:].tolist()))) for each in found]
    assert letters == ["abc"] * 3 + ["ad"] + ["abcde"] * 2
    assert_close(found[3].log_probs.exp(), torch.tensor([1, 1, 2 / 3]))  # the end token, a and d


def test_a_cnn_over_characters_inflects_words_that_it_has_never_seen(tmp_path):
    stems = [stem for stem, _ in reversal_pairs(300)]
    pairs = [(stem + ending, label) for stem in stems for ending, label in (("ing", "now"), ("ed", "then"))]
    settings = SMALL | WORDS | {"model.inputs": "characters", "training.validate_every": 40}
    seqlens.train(pairs[40:], out=tmp_path, preset="lstm", settings=settings, steps=40, **QUIET)
    assert seqlens.load(tmp_path, device="cpu").evaluate(pairs[:40])["accuracy"] == 100


def test_embeddings_start_from_a_file_that_the_model_does_not_need_afterwards(tmp_path):
    (vectors := tmp_path / "vectors.txt").write_text("ann 3 0\nBob 0 1\nbob 7 7\n")
    settings = (
        SMALL | WORDS | {"model.width": 2, "training.source_vectors": str(vectors), "training.learning_rate": 1e-9}
    )
    seqlens.train(introductions(50), out=tmp_path / "model", preset="lstm", settings=settings, steps=1, **QUIET)
    vectors.write_text("nobody 1 1\n")
    predictor = seqlens.load(tmp_path / "model", device="cpu").predictor
    rows = predictor.network.source_inputs.table.weight[predictor.tokenizers.source.encode("Ann Bob")]
    assert_close(rows, torch.tensor([[1.5, 0], [0, 0.5]]))
    with pytest.raises(seqlens.SeqlensError, match="none of the source's tokens"):
        seqlens.train(introductions(50), out=tmp_path / "model", preset="lstm", settings=settings, overwrite=True)
    assert (tmp_path / "model" / "model.safetensors").exists()


@pytest.mark.parametrize(
    ("preset", "settings", "places"),
    [
        ("sutskever", {"output": "marginal", "inputs": "characters"}, 1),
        ("bahdanau", {"attention.weighting": "monotonic", "attention.hops": 2, "output": "hierarchical"}, 2),
        ("pointer-generator", {"attention.score": "convolutional", "attention.weighting": "hard"}, 1),
        (
            "transformer",
            {"encoder.attention.weighting": "tree", "decoder.attention.weighting": "structured", "output": "copynet"}
            | {"attention.weighting": "local-p", "encoder.layers": 1, "decoder.layers": 1},
            3,
        ),
    ],
)
def test_explain_measures_and_changes_every_attention(preset, settings, places, trained):
    config, pairs = tiny_config(preset, settings), [(word, word[::-1]) for word, _ in reversal_pairs(12)]
    examples = [Example(*pair) for pair in pairs]
    tokenizers = Tokenizers.fit(config.tokens, examples, examples, True, config.model.output.copies)
    network = replace(described(trained), config=config, tokenizers=tokenizers).build().eval()
    predictor = NeuralPredictor(network, tokenizers, described(trained).config.search)
    explanation = seqlens.explain(
        Model(predictor, trained.info), [*pairs, ("axy", "yxa")], along="references", held_out=2
    )
    assert len({(head["site"], head["layer"]) for head in explanation.heads}) == places
    assert explanation.summary["interventions"]


def test_the_example_of_a_new_score_runs(tmp_path, monkeypatch):
    part, use = re.findall(
        "```python\n(.*?)```", (ROOT / "docs/development/extending.md").read_text(encoding="utf-8"), re.DOTALL
    )
    (tmp_path / "cosine.py").write_text(part, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(SCORES, "_kinds", dict(SCORES._kinds))
    exec(use, found := {})
    del sys.modules["cosine"]
    assert found["answer"] == "4321"
    assert all(head["max_error"] < 1e-4 for head in found["heads"])
