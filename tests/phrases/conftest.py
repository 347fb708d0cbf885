import pytest
from helpers import write_pairs
from phrases.toy import QUICK, sentence_pairs

import seqlens


@pytest.fixture(scope="session")
def toy_files(tmp_path_factory):
    folder, pairs = tmp_path_factory.mktemp("toy"), sentence_pairs(700)
    return write_pairs(folder / "train.tsv", pairs[100:]), write_pairs(folder / "test.tsv", pairs[:100])


@pytest.fixture(scope="session")
def translator(toy_files, tmp_path_factory):
    """Tests must not change its folder."""
    return seqlens.train(
        toy_files[0], out=tmp_path_factory.mktemp("models") / "pb", preset="phrase-based", settings=QUICK
    )
