"""The record of one forced pass over a batch. The analyses see this and nothing else of a model."""

from dataclasses import dataclass

from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.core.probe import Site


@dataclass(frozen=True)
class Tokens:
    ids: Int[Tensor, "batch time"]
    mask: Bool[Tensor, "batch time"]
    labels: list[list[str]]  # for each example, its tokens as a reader should see them, without the padding


@dataclass(frozen=True)
class AttentionTrace:
    """The heads of one layer. Where `bilinear`, scores = queries · keys + bias: any scale is in the queries."""

    site: Site
    layer: int
    queries: Float[Tensor, "batch head query width"]
    keys: Float[Tensor, "batch head key width"]
    values: Float[Tensor, "batch head key value_width"]
    bias: Float[Tensor, "#batch #head query key"] | None
    mask: Bool[Tensor, "#batch #head #query key"]  # the keys that each query may see
    scores: Float[Tensor, "batch head query key"]  # before masking
    weights: Float[Tensor, "batch head query key"]
    bilinear: bool
    softmax: bool  # whether the weights are the softmax of the masked scores


@dataclass(frozen=True)
class Trace:
    """Decoder step s reads `decoder_inputs[s]` and predicts `outputs[s]`. All tensors are on the CPU."""

    indices: list[int]  # which of the given examples the rows are
    source: Tokens
    decoder_inputs: Tokens
    outputs: Tokens
    log_probs: Float[Tensor, "batch target"]  # of each output token; 0 on the padding
    attention: list[AttentionTrace]
    encoder_states: Float[Tensor, "batch source encoder_width"] | None = None
    decoder_states: Float[Tensor, "batch target decoder_width"] | None = None
