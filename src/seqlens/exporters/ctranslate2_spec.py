"""Copying the weights of one of our Transformers into a CTranslate2 model specification."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import option
from seqlens.models.config import ModelConfig
from seqlens.models.network import Network
from seqlens.models.transformer import TransformerDecoderConfig, TransformerEncoderConfig
from seqlens.nn.positions import Rotary
from seqlens.runtime.ctranslate2_predictor import POSITIONS

_BANNED_BIAS = -1e4  # the bias of a token that must not be output


def check_exportable(config: ModelConfig) -> tuple[TransformerEncoderConfig, TransformerDecoderConfig]:
    """Refuse a network that CTranslate2 cannot run, with the reason. Otherwise return its two stacks' settings."""

    def refusal(reason: str) -> SeqlensError:
        return SeqlensError(f"This model cannot be exported: CTranslate2 {reason}. Try {option('format', 'onnx')}.")

    encoder = config.encoder
    decoder = config.decoder
    if not (isinstance(encoder, TransformerEncoderConfig) and isinstance(decoder, TransformerDecoderConfig)):
        raise refusal(f"runs only Transformers, and it has a {encoder.kind} encoder and a {decoder.kind} decoder")
    for attention in (encoder.attention, decoder.attention, config.attention):
        if attention.score.kind != "scaled" or attention.weighting.kind != "soft" or not attention.projections:
            raise refusal("has only soft attention with the scaled score and projections")
        if attention.hops > 1 or attention.coverage or attention.gate or not attention.output_map:
            raise refusal("has only attention with one hop, an output map, no gate and no coverage")
    if decoder.attention.heads != config.attention.heads:
        raise refusal("needs as many heads in the decoder's self-attention as in its cross-attention")
    if config.output.kind != "softmax":
        raise refusal(f"has no {config.output.kind} output layer")
    if config.bottleneck.narrows:
        raise refusal("has no bottleneck")
    if config.inputs.kind != "embedded":
        raise refusal(f"has no {config.inputs.kind} inputs")
    is_rotary = config.positions is not None and config.positions.kind == "rotary"
    head_widths = [config.width // stack.attention.heads for stack in (encoder, decoder)]
    if is_rotary and any(width % 2 for width in head_widths):
        raise refusal("rotates only heads of even width")
    return encoder, decoder


@torch.no_grad()
def build_spec(network: Network, never_output: Sequence[int]) -> Any:
    """Return a `ctranslate2.specs.TransformerSpec` with the network's weights, in which `never_output` is banned."""
    from ctranslate2 import specs

    encoder_config, decoder_config = check_exportable(network.config)
    positions = network.source_inputs.positions
    rotary = {}
    if isinstance(positions, Rotary):
        rotary = {"rotary_dim": 0, "rotary_interleave": False, "rotary_base": positions.timescale}
    encoder = specs.TransformerEncoderSpec(encoder_config.layers, encoder_config.attention.heads, **rotary)
    decoder = specs.TransformerDecoderSpec(decoder_config.layers, decoder_config.attention.heads, **rotary)
    _fill_stack(encoder, encoder.embeddings[0], network.source_inputs, network.encoder)
    _fill_stack(decoder, decoder.embeddings, network.target_inputs, network.decoder)

    parts: Any = network  # the checks above have settled which classes its parts are
    for layer_spec, layer in zip(decoder.layer, parts.decoder.layers, strict=True):
        cross = layer.cross_attention
        _fill_attention(layer_spec.attention, layer.cross_norm, [cross.query], [cross.key, cross.value], [cross.output])
    decoder.projection.weight = _array(parts.output.table.weight)
    decoder.projection.bias = _array(parts.output.bias)
    decoder.projection.bias[list(never_output)] = _BANNED_BIAS

    spec = specs.TransformerSpec(encoder, decoder)
    spec.config.layer_norm_epsilon = parts.encoder.norm.eps
    return spec


def _fill_stack(spec: Any, embeddings: Any, inputs: Any, stack: Any) -> None:
    """Copy what an encoder and a decoder have in common: embeddings, positions, self-attention and feed-forward."""
    embeddings.weight = _array(inputs.scale * inputs.table.weight)
    if hasattr(spec, "position_encodings"):
        blank = inputs.table.weight.new_zeros(1, POSITIONS, inputs.table.embedding_dim)
        spec.position_encodings.encodings = _array(inputs.positions.mark_inputs(blank, 0)[0])
    _fill_norm(spec.layer_norm, stack.norm)
    for layer_spec, layer in zip(spec.layer, stack.layers, strict=True):
        attention = layer.attention
        projections = [attention.query, attention.key, attention.value]
        _fill_attention(layer_spec.self_attention, layer.attention_norm, projections, [attention.output])
        _fill_norm(layer_spec.ffn.layer_norm, layer.feed_forward_norm)
        layer_spec.ffn.linear_0.weight = _array(layer.expand.weight)
        layer_spec.ffn.linear_1.weight = _array(layer.contract.weight)


def _fill_attention(spec: Any, norm: nn.LayerNorm, *fused: Sequence[nn.Linear]) -> None:
    """Copy one attention. CTranslate2 keeps each group in `fused`, the projections of one input, as one matrix."""
    _fill_norm(spec.layer_norm, norm)
    for linear, parts in zip(spec.linear, fused, strict=True):
        linear.weight = _array(torch.cat([part.weight for part in parts]))


def _fill_norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma = _array(norm.weight)
    spec.beta = _array(norm.bias)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()
