"""The first weights of Aitken et al. 2021, as their working code has them."""

import torch
from torch import nn

from seqlens.nn.cells import Cell


@torch.no_grad()
def start_as_aitken(network: nn.Module, readout: nn.Embedding | None) -> None:
    """Fan-in normal in cells, Glorot in other maps and in a readout that is not shared, and zero biases."""
    for module in network.modules():
        if isinstance(module, nn.Linear):
            nn.init.xavier_normal_(module.weight)
    if readout is not None:
        nn.init.xavier_normal_(readout.weight)
    for cell in (module for module in network.modules() if isinstance(module, Cell)):
        for name, weight in cell.named_parameters():
            if weight.ndim == 2:
                weight.normal_(std=weight.shape[1] ** -0.5)
            elif "bias" in name:
                weight.zero_()
    for kernel in (module for module in network.modules() if isinstance(module, nn.LSTM)):
        # torch's LSTM has a second bias. It becomes the constant 1 of the forget gate, which L2 must not wear away.
        kernel.get_parameter("bias_hh_l0").requires_grad_(False).chunk(4)[1].fill_(1)
