"""Several threads may use one model, or train their own. tests/pretrained does the same for other people's models."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from compatibility.store import FOLDERS
from helpers import SMALL, examples_of

import seqlens
from seqlens.core.parallel import parallel_map

THREADS = 4


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(interval)


def in_threads(work, calls=THREADS):
    """The results of `work(number)`, with the first calls starting at the same moment."""
    start = threading.Barrier(THREADS)
    with ThreadPoolExecutor(THREADS, initializer=start.wait) as pool:
        return list(pool.map(work, range(calls)))


def inputs_of(model):
    return [tuple(part for part in example.input if part is not None) for example in examples_of(model)]


@pytest.mark.parametrize("name", sorted(folder.name for folder in FOLDERS.iterdir()))
def test_each_kind_of_model_answers_four_threads_as_it_answers_one(name):
    model = seqlens.load(FOLDERS / name, device="cpu")
    inputs = inputs_of(model)
    answers = in_threads(lambda number: model.search(inputs[number % 3 :], beam=2), calls=8)
    assert answers == [model.search(inputs[number % 3 :], beam=2) for number in range(8)]


def test_an_ensemble_answers_scores_and_embeds_in_four_threads():
    model = seqlens.load(FOLDERS / "1-lstm", FOLDERS / "1-lstm", device="cpu")
    inputs, examples = inputs_of(model), examples_of(model)

    def use(_):
        return model.predict(inputs), model.score(examples), model.embed(inputs).tolist()

    assert in_threads(use) == [use(0)] * THREADS


def test_an_export_answers_four_threads(tmp_path):
    model = seqlens.load(FOLDERS / "1-transformer", device="cpu")
    exported = seqlens.ExportedModel(seqlens.export(model, out=tmp_path))
    sources = [example.source for example in examples_of(model)]
    assert in_threads(lambda _: exported.predict(sources, beam=1)) == [model.predict(sources, beam=1)] * THREADS


def test_opening_an_export_leaves_the_thread_count(tmp_path):
    folder = seqlens.export(FOLDERS / "1-transformer", out=tmp_path)
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        seqlens.ExportedModel(folder)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)


def test_explaining_in_one_thread_changes_no_answer_in_the_others(trained, pairs_file):
    words = ["abc", "hgfe", "badge"]

    def use(number):
        if number == 0:
            return seqlens.explain(trained, pairs_file, limit=16, held_out=4).summary["heads"]
        return [trained.search(words) for _ in range(10)]

    assert in_threads(use) == [use(number) for number in range(THREADS)]


def test_runs_in_several_threads_give_the_weights_of_runs_alone(pairs_file, tmp_path):
    def weights(seed, name):
        out = tmp_path / f"{name}-{seed}"
        seqlens.train(pairs_file, out=out, preset="lstm", settings=SMALL, steps=10, seed=seed, report=False)
        return (out / "model.safetensors").read_bytes()

    state = torch.get_rng_state()
    together = in_threads(lambda seed: weights(seed, "together"))
    assert torch.equal(torch.get_rng_state(), state)
    assert together == [weights(seed, "alone") for seed in range(THREADS)]


def test_a_thread_that_starts_during_a_search_gets_all_the_cores():
    def count_in_new_thread(_):
        with ThreadPoolExecutor(1) as pool:
            return torch.get_num_threads(), pool.submit(torch.get_num_threads).result()

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        counts = parallel_map(count_in_new_thread, range(4), torch.device("cpu"))
    finally:
        torch.set_num_threads(threads)
    assert counts == [(1, 2)] * 4
