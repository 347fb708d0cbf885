"""External models, called from several threads of one host program."""

import json
import logging
import shutil
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from huggingface_hub import utils as hub_utils
from pretrained.hand_built import VOCABULARY, Planted, copies
from pretrained.tiny import LANGUAGES, sentences, transformers, write_sounds
from torch import nn

import seqlens
from seqlens.core.examples import Example
from seqlens.pretrained.hf.seq2seq import quietly

THREADS = 4


def in_threads(work, items):
    """Run `work` on each item from four threads, which the interpreter switches between unusually often."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(work, items))
    finally:
        sys.setswitchinterval(interval)


def host_settings():
    handlers = [*logging.getLogger("transformers").handlers, *logging.getLogger().handlers]
    return {
        "verbosity": transformers.logging.get_verbosity(),
        "bars": transformers.logging.is_progress_bar_enabled(),
        "hub bars": not hub_utils.are_progress_bars_disabled(),
        "warnings filters": list(warnings.filters),
        "log filters": [list(handler.filters) for handler in handlers],
    }


class PlantedWithDropout(Planted):
    """Its outputs are random unless it is in eval mode."""

    def __init__(self):
        super().__init__()
        self.dropout = nn.Dropout(0.5)

    def forward(self, source, read):
        return self.dropout(super().forward(source, read))


def use(model, pairs, can_embed=True):
    """Return the texts and the numbers that a model gives for these pairs."""
    sources = [source for source, _ in pairs]
    texts = model.predict(sources)
    numbers = model.score(pairs)
    if can_embed:
        numbers += model.embed(sources).flatten().tolist()
    for head in seqlens.explain(model, pairs, held_out=1).summary["heads"]:
        numbers += [value for value in head["attention"].values() if isinstance(value, float)]
    return texts, numbers


def assert_same(results, expected):
    for (texts, numbers), (expected_texts, expected_numbers) in zip(results, expected, strict=True):
        assert texts == expected_texts
        np.testing.assert_allclose(numbers, expected_numbers, atol=1e-4, rtol=1e-4)


@pytest.fixture
def short_outputs(monkeypatch):
    """An untrained model writes up to its limit."""
    monkeypatch.setattr("seqlens.pretrained.hf.text._LENGTH_RATIO", 0)
    monkeypatch.setattr("seqlens.pretrained.hf.text._SPARE_TOKENS", 4)
    monkeypatch.setattr("seqlens.pretrained.hf.whisper._TOKENS_PER_SECOND", 0)
    monkeypatch.setattr("seqlens.pretrained.hf.whisper._SPARE_TOKENS", 4)


def with_languages(whisper_folder, folder):
    """Copy the tiny Whisper and give it two languages, so that it has to detect that of each clip."""
    shutil.copytree(whisper_folder, folder)
    path = folder / "generation_config.json"
    languages = {"lang_to_id": {"<|en|>": 1, "<|fr|>": 2}, "task_to_id": {"transcribe": 3}, "_from_model_config": False}
    path.write_text(json.dumps(json.loads(path.read_text()) | languages))
    return folder


@pytest.mark.parametrize("family", ["t5", "whisper"])
def test_four_threads_get_the_results_of_one(family, tiny_folder, tmp_path, short_outputs, monkeypatch):
    monkeypatch.setattr("seqlens.pretrained.hf.seq2seq._CACHED_SOURCES", 2)  # the threads evict each other's sources
    folder = tiny_folder(family)
    sources = sentences(5, 1)
    if family == "whisper":
        folder = with_languages(folder, tmp_path / "model")
        sources = write_sounds(tmp_path, 5)
    pairs = list(zip(sources, sentences(5, 2), strict=True))
    jobs = [pairs[:4], pairs[1:]]
    alone = seqlens.load(folder)
    expected = [use(alone, job) for job in jobs]

    shared = seqlens.load(folder)
    before = host_settings()
    assert_same(in_threads(lambda job: use(shared, job), jobs * 2), expected * 2)
    assert host_settings() == before


def test_four_threads_get_the_results_of_one_from_a_module_that_is_wrapped_twice():
    module = PlantedWithDropout()
    models = [seqlens.wrap(module, VOCABULARY, cross=[module.attention]) for _ in range(2)]
    jobs = [(models[0], copies(10)[:8]), (models[1], copies(10)[2:])]

    def work(job):
        with pytest.raises(seqlens.SeqlensError, match="gives no vectors"):
            job[0].embed(["abc"])
        return use(*job, can_embed=False)

    expected = [work(job) for job in jobs]
    assert_same(in_threads(work, jobs * 2), expected * 2)
    assert all(part.training for part in module.modules())
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())


def test_the_owner_of_a_wrapped_module_may_call_it_in_another_thread():
    module = Planted()
    model = seqlens.wrap(module, VOCABULARY, cross=[module.attention])
    expected = model.score(copies(2))
    attend = module.attention.forward
    ids = torch.ones(1, 3, dtype=torch.long)

    def attend_after_the_owners_call(source, read):
        if threading.current_thread() is threading.main_thread():
            in_threads(lambda _: module(ids, ids), [None])
        return attend(source, read)

    module.attention.forward = attend_after_the_owners_call
    assert model.score(copies(2)) == expected


@pytest.mark.parametrize("family", ["mbart", "m2m_100"])
def test_threads_do_not_mix_up_the_two_modes_of_a_tokenizer(family, tiny_folder):
    source, target = LANGUAGES[family]
    alone, shared = (
        seqlens.load(tiny_folder(family), source_language=source, target_language=target).predictor for _ in range(2)
    )
    examples = list(map(Example, sentences(300, 1), sentences(300, 2)))

    def tokens(predictor, example):
        return predictor.source_tokens(example.source), predictor.target_tokens(example)

    assert in_threads(lambda example: tokens(shared, example), examples) == [tokens(alone, each) for each in examples]


@pytest.mark.parametrize("hub_has_bars", [True, False])
def test_threads_load_and_run_their_own_models_and_leave_the_host_as_it_was(
    hub_has_bars, tiny_folder, short_outputs, request
):
    folders = [tiny_folder("t5"), tiny_folder("bart")] * THREADS

    def load_and_run(folder):
        model = seqlens.load(folder)
        return model.predict(["a man"]), model.score([("a man", "un homme")])

    expected = [load_and_run(folder) for folder in folders[:2]] * THREADS
    if not hub_has_bars and not hub_utils.are_progress_bars_disabled():
        hub_utils.disable_progress_bars()
        request.addfinalizer(hub_utils.enable_progress_bars)
    before = host_settings()
    assert_same(in_threads(load_and_run, folders), expected)
    assert host_settings() == before


def test_only_the_quiet_thread_is_silenced(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)

    def complain(text):
        warnings.warn(text, stacklevel=1)
        logging.getLogger("transformers.models").warning(text)

    with warnings.catch_warnings(record=True, action="always") as caught:
        with quietly():
            complain("quiet")
            in_threads(complain, ["another thread"])
            logging.getLogger("host").warning("the host")
        complain("afterwards")
    assert [str(warning.message) for warning in caught] == ["another thread", "afterwards"]
    assert list(dict.fromkeys(caplog.messages)) == ["another thread", "the host", "afterwards"]
