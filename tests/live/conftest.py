from functools import cache

import pytest
from compatibility.store import FOLDERS
from helpers import SMALL, reversal_pairs

import seqlens


@pytest.fixture(scope="session")
def stored():
    """Loads the tiny stored model of a preset."""
    return cache(lambda preset: seqlens.load(FOLDERS / f"1-{preset}"))


@pytest.fixture(scope="session")
def copier(tmp_path_factory):
    """A model with features that copies a word and adds an ending."""
    endings = {"N;PL": "z", "N;SG": "y"}
    rows = [(word, word + ending, tags) for word, _ in reversal_pairs(200) for tags, ending in endings.items()]
    settings = SMALL | {"model.output": {"kind": "pointer-generator"}}
    return seqlens.train(
        rows, out=tmp_path_factory.mktemp("models") / "copier", preset="lstm", settings=settings, steps=150
    )


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    """Loads a tiny random model of a family."""
    pytest.importorskip("transformers")
    from pretrained.tiny import FAMILIES, one_stack, save_tiny

    @cache
    def load(family):
        folder = tmp_path_factory.mktemp("tiny") / family
        if family in FAMILIES:
            return seqlens.load(save_tiny(family, folder))
        for part in one_stack(family):
            part.save_pretrained(folder)
        return seqlens.load(folder)

    return load
