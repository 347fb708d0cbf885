"""The structures and the two functions of `decoder.c`. `inference/compiled.py` fills them from a network."""

import ctypes
from ctypes import c_double, c_int64, c_void_p
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from seqlens.core.constants import END, START
from seqlens.nn.kernels.library import call, threads_for
from seqlens.nn.kernels.linear import pack


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class _LinearMap(ctypes.Structure):
    _fields_ = _fields(c_void_p, "weight packed bias") + _fields(c_int64, "inputs outputs")


class _Decoder(ctypes.Structure):
    _fields_ = (
        ("table", c_void_p),
        ("width", c_int64),
        ("table_scale", c_double),
        ("layers", ctypes.POINTER(_LinearMap)),
        *_fields(c_int64, "layer_count fed_width heads"),
        ("query_scale", c_double),
        *_fields(_LinearMap, "query merge_heads combine logits"),
        *_fields(c_void_p, "norm_weight norm_bias"),
        ("norm_epsilon", c_double),
    )


class _Source(ctypes.Structure):
    _fields_ = _fields(c_void_p, "keys values mask") + _fields(c_int64, "length key_width value_width")


class Map(NamedTuple):
    """The weights of a linear map."""

    weight: Float[Tensor, "outputs inputs"]
    bias: Float[Tensor, " outputs"] | None = None


class DecoderWeights(NamedTuple):
    """All that a step computes with, in float32 on the CPU."""

    table: Float[Tensor, "token width"]
    table_scale: float
    layers: list[Map]  # for each LSTM, that of its inputs and then that of its h
    fed_width: int  # of the last output that the first LSTM reads, or 0
    heads: int
    query: Map | None
    query_scale: float
    merge_heads: Map | None
    combine: Map
    norm: nn.LayerNorm | None  # or else the output goes through a tanh
    logits: Map


class Source(NamedTuple):
    """What the decoder attends to. All three are contiguous."""

    keys: Float[Tensor, "example key head key_width"]
    values: Float[Tensor, "example key head value_width"]
    mask: Bool[Tensor, "example key"]


class GreedyOutputs(NamedTuple):
    """Each example's output. Only the start of a row is filled, and `log_probs` has one more, for the end token."""

    tokens: Int[Tensor, "example room"]
    log_probs: Float[Tensor, "example room"]
    source_positions: Int[Tensor, "example room"]
    lengths: Int[Tensor, " example"]
    truncated: Bool[Tensor, " example"]


class DecoderKernel:
    """Runs a decoder whose weights do not change meanwhile. Several threads may use it at once.

    A row of its state holds h and c for each layer, and then the last output if that is fed.

    Args:
        weights: The decoder.
        packs: Whether to copy the weights into the kernel's layout, which pays from a few hypotheses on.
    """

    def __init__(self, weights: DecoderWeights, packs: bool) -> None:
        self._tensors: list[Tensor] = []  # all that the structures point to, which must outlive them
        self._packs = packs
        self._products = 0  # of one row in one step
        self._table_size, width = weights.table.shape
        self._output_size = len(weights.logits.weight)
        self._decoder = _Decoder(
            table=self._pointer(weights.table),
            width=width,
            table_scale=weights.table_scale,
            layers=(_LinearMap * len(weights.layers))(*map(self._linear_map, weights.layers)),
            layer_count=len(weights.layers) // 2,
            fed_width=weights.fed_width,
            heads=weights.heads,
            query_scale=weights.query_scale,
            query=self._linear_map(weights.query),
            merge_heads=self._linear_map(weights.merge_heads),
            combine=self._linear_map(weights.combine),
            logits=self._linear_map(weights.logits),
        )
        if weights.norm is not None:
            self._decoder.norm_weight = self._pointer(weights.norm.weight)
            self._decoder.norm_bias = self._pointer(weights.norm.bias)
            self._decoder.norm_epsilon = weights.norm.eps

    def step(self, source: Source, state: Tensor, tokens: Int[Tensor, " rows"]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the next token's log-probabilities, the mean attention of the heads, and the next state."""
        rows = len(state)
        examples, length = source.mask.shape
        tokens = tokens.long().contiguous()
        ids = tokens.numpy()
        assert len(ids) == rows and rows % examples == 0 and 0 <= ids.min() <= ids.max() < self._table_size
        state = state.clone(memory_format=torch.contiguous_format)
        log_probs = state.new_empty(rows, self._output_size)
        attention = state.new_empty(rows, length)
        self._call("decoder_step", source, rows, rows // examples, tokens, state, log_probs, attention)
        return log_probs, attention, state

    def greedy(
        self, source: Source, state: Tensor, limits: Int[Tensor, " example"], banned: list[int]
    ) -> GreedyOutputs:
        """Write the likeliest token that is not banned, until that is the end token or the limit is reached."""
        rows = len(state)
        assert rows == len(source.mask) == len(limits) and all(0 <= token < self._output_size for token in banned)
        limits = limits.long().contiguous()
        room = int(limits.max()) + 1
        outputs = GreedyOutputs(
            tokens=limits.new_zeros(rows, room),
            log_probs=state.new_zeros(rows, room),
            source_positions=limits.new_zeros(rows, room),
            lengths=torch.empty_like(limits),
            truncated=source.mask.new_empty(rows),
        )
        state = state.clone(memory_format=torch.contiguous_format)
        rules = (limits, START, END, limits.new_tensor(banned), len(banned))
        self._call("decoder_greedy", source, rows, state, *rules, room, *outputs)
        return outputs

    def _call(self, name: str, source: Source, rows: int, *arguments: Tensor | int) -> None:
        assert all(tensor.is_contiguous() for tensor in source) and source.keys.dtype == torch.float32
        sizes = (source.mask.shape[1], source.keys.shape[3], source.values.shape[3])
        structure = _Source(*(tensor.data_ptr() for tensor in source), *sizes)
        structures = (ctypes.addressof(self._decoder), ctypes.addressof(structure))
        call(torch.float32, name, *structures, rows, *arguments, min(rows, threads_for(rows * self._products)))

    def _linear_map(self, weights: Map | None) -> _LinearMap:
        if weights is None:
            return _LinearMap()
        weight, bias = weights
        self._products += weight.numel()
        packed = pack(weight, torch.float32).panels if self._packs else None
        outputs, inputs = weight.shape
        return _LinearMap(self._pointer(weight), self._pointer(packed), self._pointer(bias), inputs, outputs)

    def _pointer(self, tensor: Tensor | None) -> int | None:
        if tensor is None:
            return None
        assert tensor.dtype == torch.float32 and tensor.is_cpu
        self._tensors.append(tensor.contiguous())
        return self._tensors[-1].data_ptr()
