"""A call leaves the program around it as it was. Most of this needs a new process, in which nothing has run yet."""

import json
import logging
import platform
import subprocess
import sys
import textwrap

import pytest
import torch
from helpers import SMALL

import seqlens

HOST = """
import ctypes, gc, json, logging, os, random, signal, sys, threading, warnings
import numpy as np, torch

torch.set_num_threads(2)

def flushed_share():
    # The product is split between the threads, each of which has a denormal mode of its own.
    denormals = torch.ones(1 << 18, dtype=torch.int32).view(torch.float32)
    return ((denormals * 1.5).view(torch.int32) == 0).float().mean().item()

def threads_of_a_new_thread():
    counts = []
    thread = threading.Thread(target=lambda: counts.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    return counts[0]

def state():
    logger = logging.getLogger("seqlens")
    return {
        "python random": hash(random.getstate()),
        "numpy random": hash(np.random.get_state()[1].tobytes()),
        "numpy position": np.random.get_state()[2],
        "torch random": hash(torch.get_rng_state().numpy().tobytes()),
        "collector": [gc.isenabled(), gc.get_threshold()],
        "threads": [torch.get_num_threads(), threads_of_a_new_thread()],
        "autograd": torch.is_grad_enabled(),
        "signals": [repr(signal.getsignal(number)) for number in (signal.SIGINT, signal.SIGTERM)],
        "logging": [logger.level, len(logger.handlers), logging.root.level, len(logging.root.handlers)],
    }

def use(data, out, settings):
    import seqlens

    seqlens.train(data, out=out, preset="lstm", settings=settings, steps=5, device="cpu")
    model = seqlens.load(out, device="cpu")
    model.predict(["abc", "abcd", "abcde", "abcdef"], batch_size=1)
    seqlens.explain(model, data, limit=8, held_out=2).save(out + "/explained")
"""


def in_new_process(script, *arguments):
    command = [sys.executable, "-c", HOST + textwrap.dedent(script), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def host(pairs_file, tmp_path_factory):
    """What a host finds before and after it has trained, predicted and explained, with no logging set up."""
    script = """
        def kept_megabytes():
            # Blocks of this size come from the heap only if the allocator was told to keep them.
            libc = ctypes.CDLL(None)
            libc.malloc.restype = ctypes.c_void_p
            resident = lambda: int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
            before, size = resident(), 16 << 20
            blocks = [libc.malloc(size) for _ in range(32)]
            for block in blocks:
                ctypes.memset(block, 1, size)
            for block in blocks:
                libc.free(ctypes.c_void_p(block))
            return (resident() - before) >> 20

        collector_calls = []
        gc.disable = lambda: collector_calls.append("disable")
        import seqlens.workflows.train.main
        collector_calls.clear()
        before = state()
        use(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
        found = {"before": before, "after": state(), "flushed": flushed_share(), "collector calls": collector_calls}
        found["kept"] = kept_megabytes() if sys.platform == "linux" else None
        print(json.dumps(found))
    """
    result = in_new_process(script, pairs_file, tmp_path_factory.mktemp("host") / "model", json.dumps(SMALL))
    return json.loads(result.stdout) | {"messages": result.stderr}


def test_random_state_threads_signals_and_logging_are_as_they_were(host):
    assert host["after"] == host["before"]


def test_no_thread_is_left_flushing_denormals(host):
    assert host["flushed"] == 0


def test_the_collector_is_never_paused(host):
    assert host["collector calls"] == []


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is ever tuned")
def test_the_host_gets_its_freed_memory_back(host):
    assert host["kept"] < 128  # of 512


def test_without_logging_the_progress_goes_to_standard_error(host):
    assert "Pairs: 540 to train on" in host["messages"]


def test_a_host_that_flushes_denormals_goes_on_doing_so(pairs_file, tmp_path):
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush denormals")
    try:
        seqlens.train(pairs_file, out=tmp_path, preset="lstm", settings=SMALL, steps=1, report=False)
        assert sys.float_info.min / 2 == 0
    finally:
        torch.set_flush_denormal(False)


@pytest.fixture
def root_logger():
    """The root logger, whose level a test may set as a host would."""
    level = logging.root.level
    yield logging.root
    logging.root.setLevel(level)


@pytest.mark.parametrize(
    ("level", "has_handler", "shown"),
    [
        (logging.WARNING, True, {"warning"}),
        (logging.INFO, True, {"progress", "warning"}),
        (logging.ERROR, True, set()),
        (logging.ERROR, False, set()),
        (logging.WARNING, False, {"progress", "warning"}),
    ],
)
def test_messages_follow_the_hosts_log_level(level, has_handler, shown, root_logger, pairs_file, tmp_path, capsys):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(root_logger, "handlers", [logging.StreamHandler(sys.stdout)] if has_handler else [])
        root_logger.setLevel(level)
        model = seqlens.train(pairs_file, out=tmp_path, preset="lstm", settings=SMALL, steps=1, report=False)
        model.predict(["xyz"])
    out, error = capsys.readouterr()
    text, elsewhere = (out, error) if has_handler else (error, out)
    kinds = {"progress": "Pairs: 540", "warning": "training never showed"}
    assert {kind for kind, words in kinds.items() if words in text} == shown
    assert elsewhere == ""
