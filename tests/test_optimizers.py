import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from seqlens.training.config import TrainingConfig
from seqlens.training.optimizers import Optimizer, soap


def layers(*shapes):
    torch.manual_seed(0)
    return nn.ModuleList(nn.Linear(inputs, outputs, bias=False) for outputs, inputs in shapes)


def optimizer(network, name, **settings):
    return Optimizer(network, TrainingConfig(optimizer=name, clip=0, **settings), torch.float32)


def give_gradients(network, step):
    chance = torch.Generator().manual_seed(step)
    for weight in network.parameters():
        weight.grad = torch.randn(weight.shape, generator=chance)


def follow(ours, theirs, name, reference, steps):
    rule = optimizer(ours, name)
    for step in range(1, steps + 1):
        give_gradients(ours, step)
        give_gradients(theirs, step)
        rule.step(step, 0.01)
        reference.step()


def test_adam_is_torchs_adamw():
    ours, theirs = layers((6, 4), (3, 6)), layers((6, 4), (3, 6))
    follow(ours, theirs, "adam", torch.optim.AdamW(theirs.parameters(), 0.01, (0.9, 0.98), weight_decay=0.05), 5)
    assert_close(ours.state_dict(), theirs.state_dict())


def test_muon_is_torchs_up_to_its_bfloat16():
    ours, theirs = layers((16, 8), (8, 16), (8, 16)), layers((16, 8), (8, 16), (8, 16))
    reference = torch.optim.Muon(theirs.parameters(), 0.01, 0.05, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    follow(ours, theirs, "muon", reference, 3)
    assert_close(ours.state_dict(), theirs.state_dict(), atol=5e-4, rtol=0)


def test_soap_is_adam_until_it_has_a_basis(monkeypatch):
    monkeypatch.setattr(soap, "_BLOCK", 4)
    ours, theirs = layers((8, 12), (4, 8), (7, 3)), layers((8, 12), (4, 8), (7, 3))
    follow(ours, theirs, "soap", torch.optim.AdamW(theirs.parameters(), 0.01, (0.9, 0.98), weight_decay=0.05), 4)
    assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("name", ["soap", "muon"])
def test_correlated_inputs_are_fitted_in_fewer_steps_than_by_adam(name):
    start = layers((8, 8))[0]
    inputs = torch.randn(200, 8) * torch.logspace(0, -2, 8) @ torch.linalg.qr(torch.randn(8, 8)).Q
    targets = inputs @ torch.randn(8, 8)

    def final_loss(name):
        network = copy.deepcopy(start)
        rule = optimizer(network, name, weight_decay=0)
        for step in range(1, 201):
            loss = (network(inputs) - targets).square().mean()
            loss.backward()
            rule.step(step, 0.1 * (1 - step / 201))
        return loss.item()

    assert final_loss(name) < final_loss("adam") / 3
