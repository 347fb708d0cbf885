"""Output layers: from the decoder's state to the probability of each token."""

from seqlens.core.registry import Registry
from seqlens.nn.outputs.base import Loss, Output, OutputConfig, Readout
from seqlens.nn.outputs.softmax import SoftmaxConfig

OUTPUTS = Registry[OutputConfig](SoftmaxConfig)

__all__ = ["OUTPUTS", "Loss", "Output", "OutputConfig", "Readout"]
