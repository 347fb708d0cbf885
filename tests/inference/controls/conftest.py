import pytest
from scripted import toy_pairs, train_toy


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A network that translates the toy language. Tests must not change its folder."""
    return train_toy(tmp_path_factory.mktemp("models") / "toy", toy_pairs())
