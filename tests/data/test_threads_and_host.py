"""Readers, tokenizers and media loaders work from several threads, and leave the process as they found it."""

import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from seqlens.core.examples import Example
from seqlens.core.quiet import ignoring_warnings
from seqlens.data.augment import with_variants
from seqlens.data.batching import like_length_batches
from seqlens.data.media.loader import MediaLoader
from seqlens.data.readers import open_data
from seqlens.data.splits import DataSplits, DataStatistics
from seqlens.data.tasks import TASKS
from seqlens.data.tokens import Tokenizers
from seqlens.data.tokens.config import TokensConfig

EXAMPLES = [Example(f"word{number} and its neighbour", f"word{number}s") for number in range(300)]


def in_threads(function, items):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))


@pytest.fixture
def pictures(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(8)]
    for number, path in enumerate(paths):
        Image.new("RGB", (30, 20), (30 * number, 0, 0)).save(path)
    return [Example(str(path)) for path in paths]


def test_one_dataset_is_read_from_several_threads(write):
    dataset = open_data(write("доброе утро, как дела\tgood morning\n".encode("cp1251") * 500))
    assert in_threads(list, [dataset] * 8) == [[Example("доброе утро, как дела", "good morning")] * 500] * 8


@pytest.mark.parametrize("kind", ["characters", "words", "bpe"])
def test_one_tokenizer_serves_several_threads(kind):
    config = TokensConfig(source=kind, target=kind)
    fitted = Tokenizers.fit(config, EXAMPLES, EXAMPLES, joint=False)
    uncached = Tokenizers.from_json(config, fitted.as_json())
    assert in_threads(uncached.encode_source, EXAMPLES * 4) == [fitted.encode_source(e) for e in EXAMPLES * 4]


def test_pictures_load_from_several_threads_and_leave_the_warnings_filters(pictures):
    filters = list(warnings.filters)
    arrays = in_threads(MediaLoader(0, None, 16, 16, 3).load, pictures * 4)
    assert [array[0, 0, 0] for array in arrays] == [30 * number for number in range(8)] * 4
    assert warnings.filters == filters


def test_overlapping_blocks_that_ignore_warnings_leave_no_filter():
    filters = list(warnings.filters)
    first = ignoring_warnings(package="PIL")
    second = ignoring_warnings(package="PIL")
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert warnings.filters == filters


def test_only_the_warnings_of_the_package_are_ignored(recwarn):
    with ignoring_warnings(package="PIL"):
        warnings.warn_explicit("hidden", UserWarning, "Image.py", 1, module="PIL.Image")
        warnings.warn_explicit("shown", UserWarning, "host.py", 1, module="host")
    assert [str(warning.message) for warning in recwarn] == ["shown"]


def test_a_backbone_loads_from_several_threads_and_leaves_the_logging_of_transformers(pictures, tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    monkeypatch.setenv("SEQLENS_CACHE", str(tmp_path / "cache"))
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4] * 4, depths=[1] * 4, layer_type="basic")
    transformers.ResNetModel(config).save_pretrained(tmp_path / "cnn")
    logging = transformers.utils.logging
    settings = logging.get_verbosity(), logging.is_progress_bar_enabled()

    loader = MediaLoader(0, str(tmp_path / "cnn"), 64, 64, 3)
    arrays = in_threads(loader.load, [pictures[1]] * 4)
    assert all(np.array_equal(array, arrays[0]) for array in arrays)
    assert (logging.get_verbosity(), logging.is_progress_bar_enabled()) == settings


def test_the_global_random_states_are_left_alone():
    python_state = random.getstate()
    numpy_state = np.random.get_state(legacy=False)
    splits = DataSplits(EXAMPLES, None, "examples")
    DataStatistics.of(splits.sample, splits.size)
    list(with_variants(splits, splits.sample, 1, seed=0))
    like_length_batches(np.arange(1, 50), np.arange(1, 50), 100, None, [0])
    for kind in TASKS:
        list(TASKS[kind]().pairs(3))
    assert random.getstate() == python_state
    np.testing.assert_equal(np.random.get_state(legacy=False), numpy_state)
