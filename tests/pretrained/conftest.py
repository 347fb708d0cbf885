from functools import cache

import pytest


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    from pretrained.tiny import save_tiny

    return cache(lambda family: save_tiny(family, tmp_path_factory.mktemp("tiny") / family))
