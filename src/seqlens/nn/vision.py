"""Inputs for pictures and clips: a vector for each cell of a grid (Xu et al. 2015) or each frame (Yao et al. 2015)."""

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

_MAX_CHANNELS = 256  # the channels double with each layer until they reach this
_HALVING_SIDE = 4  # along a side of this length, a kernel has stride 2
_MOTION_LAYERS = 2  # the first layers of a clip's CNN, whose kernels span several frames
_MOTION_FRAMES = 3
_SMALLEST_MAP = 4  # a clip's frames are halved until their shorter side is at most this
_MID_GREY = 127.5
_CONVOLUTIONS = {1: F.conv1d, 2: F.conv2d, 3: F.conv3d}


@final
class VisionEmbedding(TokenInputs):
    """Embeds each place of a picture or a clip: a learned vector for the place, plus a map of the features there.

    The features are given, or a small CNN finds them in the pixels. A clip's CNN is three-dimensional, to see local
    motion, and keeps each filter's largest response in a frame. Given features of frames get a convolution over time
    instead.
    """

    field = "media"

    def __init__(
        self, size: int, media_shape: MediaShape, width: int, channels: int, positions: Positions, dropout: float
    ) -> None:
        super().__init__(size, positions, dropout)
        self.media_shape = media_shape
        self.places = embedding_table(size, width)

        self.cnn = nn.Sequential()
        feature_width = media_shape.shape[-1]
        max_channels = max(channels, _MAX_CHANNELS)
        for layer, kernel in enumerate(_kernel_sizes(media_shape)):
            out_channels = min(channels * 2**layer, max_channels)
            self.cnn.append(_Convolution(feature_width, out_channels, kernel))
            feature_width = out_channels

        self.norm = nn.LayerNorm(feature_width, elementwise_affine=False)
        self.project = Linear(feature_width, width)
        self.motion: _Convolution | None = None
        if media_shape.is_clip and not media_shape.has_pixels:
            self.motion = _Convolution(width, width, (_MOTION_FRAMES,))

    def vectors(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time width"]:
        return self.places(tokens) * self.places.embedding_dim**0.5 / 2

    def with_field(self, vectors: Tensor, tokens: Tensor, field: Tensor) -> Tensor:
        """Add the features of each place. `field` is [batch, *media_shape.shape], with the channels last."""
        features = field.float()
        if self.media_shape.has_pixels:
            pixels = features / _MID_GREY - 1
            maps = self.cnn(pixels.movedim(-1, 1))
            if self.media_shape.is_clip:
                maps = maps.amax(dim=(3, 4))
            features = maps.movedim(1, -1)
        features = self.project(self.norm(features.flatten(1, -2)))
        if self.motion is not None:
            features = features + self.motion(features.mT).mT
        # The places may be followed by tokens for the example's feature columns.
        extra_tokens = vectors.shape[1] - features.shape[1]
        return vectors + F.pad(features, (0, 0, 0, extra_tokens))


@final
class _Convolution(nn.Module):
    """A convolution in one to three dimensions, followed by a ReLU.

    A kernel side of 4 halves the map and keeps each cell centred; any other keeps its size. The filters are stored as
    the rows of a matrix, which is what SOAP and Muon work on.
    """

    def __init__(self, in_channels: int, out_channels: int, kernel: tuple[int, ...]) -> None:
        super().__init__()
        self.kernel = kernel
        self.strides = [2 if side == _HALVING_SIDE else 1 for side in kernel]
        self.padding = [(side - 1) // 2 for side in kernel]
        weight = torch.empty(out_channels, math.prod(kernel) * in_channels)
        self.weight = nn.Parameter(nn.init.kaiming_normal_(weight))
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, maps: Tensor) -> Tensor:
        convolve = _CONVOLUTIONS[len(self.kernel)]
        filters = self.weight.view(len(self.weight), *self.kernel, -1).movedim(-1, 1)
        return convolve(maps, filters, self.bias, self.strides, self.padding).relu_()


def _kernel_sizes(media_shape: MediaShape) -> list[tuple[int, ...]]:
    """Return the kernel size of each layer of the CNN. Every layer halves the height and the width."""
    if not media_shape.has_pixels:
        return []
    square = (_HALVING_SIDE, _HALVING_SIDE)
    if not media_shape.is_clip:
        cell_size = media_shape.shape[0] // media_shape.grid[0]
        return [square] * round(math.log2(cell_size))

    shorter_side = min(media_shape.shape[1:3])
    halvings = math.ceil(math.log2(shorter_side / _SMALLEST_MAP))
    kernels: list[tuple[int, ...]] = [(_MOTION_FRAMES, *square)] * _MOTION_LAYERS
    while len(kernels) < halvings:
        kernels.append((1, *square))
    return kernels
