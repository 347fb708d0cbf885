"""A phrase-based model inside another program: it serves several threads, and leaves the process as it found it."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numba
from phrases.toy import sentence_pairs

import seqlens
from seqlens.phrases.kernels import kernel

THREADS = 4
HOST_PROGRAM = """
import logging, os, random, sys
import numba, numpy as np
import seqlens

model = seqlens.load(sys.argv[1])
assert "sacrebleu" not in sys.modules

def process_state():
    loggers = [logging.getLogger(name) for name in ("", "sacrebleu", "numba")]
    return {
        "numba": {name: repr(value) for name, value in vars(numba.config).items() if name.isupper()},
        "random": random.getstate(),
        "numpy": np.random.get_state()[1].tobytes(),
        "numpy position": np.random.get_state()[2:],
        "logging": [(log.level, list(log.handlers), log.propagate, log.disabled) for log in loggers],
        "environment": dict(os.environ),
    }

before = process_state()
assert "bleu" in model.evaluate(sys.argv[2])
seqlens.align(sys.argv[2])
seqlens.align(sys.argv[2], model=model)
seqlens.train(sys.argv[2], out=sys.argv[3], preset="phrase-based", settings={"tuning.rounds": 1}, report=False)
after = process_state()
changed = [name for name in before if before[name] != after[name]]
assert not changed, changed
"""


def test_threads_that_share_a_model_get_the_outputs_of_one_thread(translator):
    pairs = sentence_pairs(30, seed=7)

    def work(model, thread):
        # Each thread has unknown words of its own, which are given ids while it decodes.
        sources = [f"{source} Name{thread}x{row} sees Paul." for row, (source, _) in enumerate(pairs)]
        named_pairs = [(f"{source} Name{thread}", f"{target} Name{thread}") for source, target in pairs]
        links = seqlens.align(named_pairs, model=model).links
        return model.search(sources, nbest=3), model.predict(sources), links

    expected = [work(translator, thread) for thread in range(THREADS)]
    assert "Name2x5" in expected[2][1][5]

    shared = seqlens.load(translator.path)  # its decoder is not built yet, so the threads race to build it
    checksum = shared.predictor.system.checksum()
    barrier = threading.Barrier(THREADS)

    def work_together(thread):
        barrier.wait()
        return [work(shared, thread) for _ in range(3)]

    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(work_together, range(THREADS)))
    assert results == [[outputs] * 3 for outputs in expected]
    assert shared.predictor.system.checksum() == checksum


def test_threads_that_import_kernels_at_once_leave_numbas_cache_folder_alone(monkeypatch):
    """Unless something keeps them apart, the second thread enters after the first and also leaves after it."""
    first_entered = threading.Event()
    both_entered = threading.Barrier(2, timeout=0.5)
    first_left = threading.Event()

    def slow_njit(**options):
        is_second = first_entered.is_set()
        first_entered.set()
        with suppress(threading.BrokenBarrierError):
            both_entered.wait()
        if is_second:
            first_left.wait()
        return lambda function: function

    def first():
        kernel(len)
        first_left.set()

    def second():
        first_entered.wait()
        kernel(len)

    monkeypatch.setattr(numba, "njit", slow_njit)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "the host's folder")
    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(first), pool.submit(second)]:
            future.result()
    assert numba.config.CACHE_DIR == "the host's folder"


def test_numba_the_random_state_and_logging_stay_as_the_host_set_them(translator, toy_files, tmp_path):
    command = [sys.executable, "-c", HOST_PROGRAM, translator.path, toy_files[1], tmp_path / "model"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
