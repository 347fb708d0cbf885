from functools import cache

import pytest
from systems import train_system


@pytest.fixture(scope="session")
def system(tmp_path_factory):
    """Gives a preset's trained model and data that it has not seen. Tests must not change its folder."""
    return cache(lambda preset: train_system(preset, tmp_path_factory.mktemp(preset)))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQLENS_CACHE", str(tmp_path / "cache"))
