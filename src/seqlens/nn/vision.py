"""A vector for each cell of a picture (Xu et al. 2015) or each frame of a clip (Yao et al. 2015)."""

import math
from typing import final

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.core.media_shape import MediaShape
from seqlens.nn.embedding import TokenInputs, embedding_table
from seqlens.nn.linear import Linear
from seqlens.nn.positions import Positions

_MOST_CHANNELS = 256
_MOVING_LAYERS = 2  # which also span three frames
_SMALLEST_MAP = 4


@final
class _Convolution(nn.Module):
    """With a ReLU. A side of 4 halves the map and keeps each cell centred; any other keeps its size.

    The filters are the rows of a matrix, which is what SOAP and Muon work on.
    """

    def __init__(self, inputs: int, outputs: int, kernel: tuple[int, ...]) -> None:
        super().__init__()
        self.kernel = kernel
        self.weight = nn.Parameter(nn.init.kaiming_normal_(torch.empty(outputs, math.prod(kernel) * inputs)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, maps: Tensor) -> Tensor:
        convolve = (F.conv1d, F.conv2d, F.conv3d)[len(self.kernel) - 1]
        filters = self.weight.view(len(self.weight), *self.kernel, -1).movedim(-1, 1)
        strides, padding = [2 if side == 4 else 1 for side in self.kernel], [(side - 1) // 2 for side in self.kernel]
        return convolve(maps, filters, self.bias, strides, padding).relu_()


def _kernels(media_shape: MediaShape) -> list[tuple[int, ...]]:
    if not media_shape.has_pixels:
        return []
    if not media_shape.is_clip:
        return [(4, 4)] * round(math.log2(media_shape.shape[0] // media_shape.grid[0]))
    layers = max(_MOVING_LAYERS, math.ceil(math.log2(min(media_shape.shape[1:3]) / _SMALLEST_MAP)))
    return [(3 if layer < _MOVING_LAYERS else 1, 4, 4) for layer in range(layers)]


@final
class VisionEmbedding(TokenInputs):
    """A learned vector for each place, plus what a CNN finds there or a map of the given features.

    A clip's CNN is three-dimensional, to see local motion, and keeps each filter's largest response in a frame.
    Features of frames get a convolution over time in its place.
    """

    field = "media"

    def __init__(
        self, size: int, media_shape: MediaShape, width: int, channels: int, positions: Positions, dropout: float
    ) -> None:
        super().__init__(size, positions, dropout)
        self.media_shape, self.places = media_shape, embedding_table(size, width)
        self.cnn, found = nn.Sequential(), media_shape.shape[-1]
        for layer, kernel in enumerate(_kernels(media_shape)):
            self.cnn.append(_Convolution(found, found := min(channels << layer, max(channels, _MOST_CHANNELS)), kernel))
        self.norm = nn.LayerNorm(found, elementwise_affine=False)
        self.project = Linear(found, width)
        self.motion = _Convolution(width, width, (3,)) if media_shape.is_clip and not media_shape.has_pixels else None

    def vectors(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time width"]:
        return self.places(tokens) * self.places.embedding_dim**0.5 / 2

    def with_field(self, vectors: Tensor, tokens: Tensor, field: Tensor) -> Tensor:
        found = field.float()
        if self.media_shape.has_pixels:
            maps = self.cnn((found / 127.5 - 1).movedim(-1, 1))
            found = (maps.amax(dim=(3, 4)) if self.media_shape.is_clip else maps).movedim(1, -1)
        found = self.project(self.norm(found.flatten(1, -2)))
        if self.motion:
            found = found + self.motion(found.mT).mT
        # Any features of the example follow the places.
        return vectors + F.pad(found, (0, 0, 0, vectors.shape[1] - found.shape[1]))
