import itertools
import math

import pytest
from systems import SENTENCES, train_system

import seqlens
from seqlens import SeqlensError


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Models of one text, and so with one vocabulary."""
    tokens = {"tokens.source": "symbols", "tokens.target": "symbols", "tokens.source.min_count": 1}
    tokens["tokens.target.min_count"] = 1
    presets = ("language-model", "autoencoder", "vae")
    return {
        preset: train_system(preset, tmp_path_factory.mktemp(preset), tokens, steps=2)[0].path for preset in presets
    }


def test_models_of_different_kinds_form_no_ensemble_in_either_order(folders):
    for pair in [*itertools.permutations(folders.values(), 2), [folders["vae"]] * 2]:
        with pytest.raises(SeqlensError, match="forms an ensemble only with"):
            seqlens.load(*pair)


def test_an_ensemble_of_one_language_model_twice_is_that_model(folders):
    alone = seqlens.load(folders["language-model"])
    twice = seqlens.load(alone.path, alone.path)
    texts = SENTENCES[:5]
    assert math.isclose(twice.evaluate(texts)["perplexity"], alone.evaluate(texts)["perplexity"], rel_tol=1e-5)
    assert twice.generate(3, seed=1) == alone.generate(3, seed=1)
    assert seqlens.explain(twice, texts).heads == []


def test_an_ensemble_is_explained_by_its_first_network(trained, pairs_file):
    alone = seqlens.explain(trained, pairs_file, limit=40, held_out=0)
    twice = seqlens.explain(seqlens.load(trained.path, trained.path), pairs_file, limit=40, held_out=0)
    assert twice.heads == alone.heads
