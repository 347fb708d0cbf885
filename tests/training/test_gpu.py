import numpy as np
import pytest
import torch
from helpers import described, reversal_pairs
from networks import SOURCES, TARGETS, batch_of, every_variant, tiny_network
from torch.testing import assert_close

import seqlens
from seqlens.core.device import choose_device
from seqlens.data.corpus import Corpus, write_corpus
from seqlens.training.distributed import Distributed
from seqlens.training.updater import Updater

DEVICE = choose_device()
PAIRS = reversal_pairs(1100)
pytestmark = pytest.mark.skipif(DEVICE.type == "cpu", reason="needs a GPU")


@every_variant
def test_a_gpu_gives_the_cpus_probabilities(variant):
    network, batch = tiny_network(*variant), batch_of(SOURCES, TARGETS)
    expected = network.target_log_probs(batch)
    assert_close(network.to(DEVICE).target_log_probs(batch.to(DEVICE)).cpu(), expected, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize(
    ("preset", "settings"),
    [("lstm", {}), ("lstm", {"model.encoder.cell": "gru", "model.decoder.input_feeding": True}), ("transformer", {})],
    ids=str,
)
def test_a_model_trained_on_a_gpu_works_on_the_cpu_and_no_step_waits_for_the_gpu(preset, settings, tmp_path):
    model = seqlens.train(PAIRS[100:], out=tmp_path, preset=preset, settings=settings, steps=200)
    assert model.predictor.device.type == DEVICE.type
    assert model.evaluate(PAIRS[:100])["accuracy"] >= 90
    assert seqlens.load(tmp_path, device="cpu").evaluate(PAIRS[:100])["accuracy"] >= 90

    if DEVICE.type == "cuda":
        description = described(model)
        write_corpus(tmp_path, seqlens.open_data(PAIRS), description.tokenizers, 100)
        updater = Updater(description.build(), Corpus(tmp_path), description.config.training, Distributed(DEVICE))
        torch.cuda.set_sync_debug_mode("error")
        try:
            for step in range(1, 25):
                updater.update([np.arange(step, 64)], step, 1e-3)
        finally:
            torch.cuda.set_sync_debug_mode("default")
