"""The presets' training step against the loss that the paper writes down."""

import copy

import numpy as np
import torch
from networks import SOURCES, TARGETS, batch_of, tiny_config

from seqlens.models.network import Network
from seqlens.training.distributed import Distributed
from seqlens.training.updater import Updater


class FixedCorpus:
    target_lengths = np.array([len(target) for target in TARGETS])

    def batch(self, rows):
        return batch_of(SOURCES, TARGETS)


def test_steps_equal_adam_on_the_padded_mean_with_l2_and_clipping():
    config = tiny_config("aed", {"encoder.cell": "lstm", "decoder.cell": "lstm"})
    training = config.training.model_copy(update={"l2": 0.05, "l2_decay": 0.8, "clip": 0.5})
    torch.manual_seed(0)
    network = Network(config.model, 7, 7)
    plain, updater = copy.deepcopy(network), Updater(network, FixedCorpus(), training, Distributed(torch.device("cpu")))
    weights = [weight for weight in plain.parameters() if weight.requires_grad]
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    for step in (1, 2, 3):
        updater.update([np.arange(4)], step, 0.1)
        loss = -plain.target_log_probs(batch_of(SOURCES, TARGETS)).mean() + 0.05 * 0.8 ** (step - 1) * sum(
            w.square().sum() for w in weights
        )
        gradients = torch.autograd.grad(loss, weights)
        norm = sum(gradient.square().sum() for gradient in gradients).sqrt()
        assert norm > 0.5
        for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
            mean.lerp_(gradient * 0.5 / norm, 0.1)
            square.lerp_((gradient * 0.5 / norm).square(), 0.01)
            weight.data -= 0.1 * mean / (1 - 0.9**step) / ((square / (1 - 0.99**step)).sqrt() + 0.1)
    torch.testing.assert_close(network.state_dict(), plain.state_dict())
    assert network.decoder.cells[0].kernel.bias_hh_l0.tolist() == [0] * 12 + [1] * 12 + [0] * 24
