"""Two processes on loopback, under torchrun."""

import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import SMALL, described, reversal_pairs, set_flags, write_pairs
from safetensors.torch import load_file
from torch.testing import assert_close

import seqlens
from seqlens.data.corpus import Corpus, write_corpus
from seqlens.training.distributed import Distributed
from seqlens.training.updater import Updater

# A large epsilon makes Adam's update follow the size of the gradient, so that a wrong scale would show.
SETTINGS = SMALL | {"training.optimizer": "adam", "training.epsilon": 0.1, "training.clip": 0, "training.warmup": 0}


def torchrun(*arguments):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*launcher, f"--master-port={port}", "-m", "seqlens", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result


def test_two_processes_make_the_update_of_one_with_all_their_batches_also_when_resumed(pairs_file, tmp_path):
    flags = ["--preset", "lstm", "--device", "cpu", "--no-report", *set_flags(SETTINGS | {"training.accumulate": 4})]
    for steps in (2, 7):  # past the end of an epoch, where some batches are missing
        shared = torchrun("train", pairs_file, "--out", tmp_path / "two", "--steps", steps, "--resume", *flags)
        assert (shared.stdout.count("Validation:"), shared.stderr.count("Pairs:")) == (1, 1)
        settings = SETTINGS | {"training.accumulate": 8}
        options = {"preset": "lstm", "device": "cpu", "report": False, "resume": True}
        seqlens.train(pairs_file, out=tmp_path / "one", settings=settings, steps=steps, **options)
        one, two = (load_file(tmp_path / name / "checkpoint" / "state.safetensors") for name in ("one", "two"))
        assert_close(two, one, atol=1e-6, rtol=1e-4)


def test_a_process_may_be_idle_between_two_validations(tmp_path):
    data = write_pairs(tmp_path / "pairs.tsv", reversal_pairs(33))
    flags = set_flags(SMALL | {"training.batch_size": 11, "training.validate_every": 1})
    torchrun("train", data, "--valid", data, "--out", tmp_path / "run", "--steps", 3, "--no-report", *flags)
    assert [row["epoch"] for row in seqlens.load(tmp_path / "run").info.history][1] == 1


def test_accumulating_makes_the_update_of_the_joined_batch(trained, pairs_file, tmp_path):
    description = described(trained)
    write_corpus(tmp_path, seqlens.open_data(pairs_file), description.tokenizers, 100)
    changes = {"optimizer": "adam", "epsilon": 0.1, "clip": 0}
    config = description.config.training.model_copy(update=changes)
    results = []
    for batches in ([np.arange(30)], [np.arange(4), np.arange(4, 30)]):
        network = description.build()
        for module in network.modules():
            module.rate = 0  # no dropout, whose masks depend on the batch
        Updater(network, Corpus(tmp_path), config, Distributed(torch.device("cpu"))).update(batches, 1, 0.1)
        results.append(network.state_dict())
    assert_close(*results, atol=1e-6, rtol=1e-4)
    with pytest.raises(AssertionError):
        assert_close(results[0], description.build().state_dict(), atol=1e-4, rtol=1e-4)
