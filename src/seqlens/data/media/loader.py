"""Load the file of a picture or a clip as the array that a network reads."""

import math
import statistics
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from seqlens.core import locks
from seqlens.core.errors import Unreadable
from seqlens.core.examples import Example
from seqlens.core.media_shape import MediaShape
from seqlens.data.media.images import fit_to_canvas, is_grey, open_picture, unreadable_as
from seqlens.data.media.video import open_clip

if TYPE_CHECKING:
    from seqlens.data.media.backbone import Backbone

BACKBONE_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
_BACKBONE_SIDE = 224  # pixels
_FILES_MEASURED = 500
_ARRAYS_CACHED = 2048  # validation reads the same files again and again

_backbones: dict[str, "Backbone"] = {}


@dataclass(frozen=True)
class MediaLoader:
    """The attachment that loads each source's file. Its fields are saved with a model.

    At first it knows only what the configuration says, which is enough for `open`. `fitted` adds the sizes.

    Attributes:
        frames: The number of frames that are taken from a clip, and 0 for a picture.
        backbone: The name or folder of a pretrained CNN that turns pixels into features, if there is one.
        height: The height of the canvas, and 0 if the files hold features.
        width: The width of the canvas, and 0 if the files hold features.
        channels: 1 for grey, 3 for colour, or else the number of features that the files hold for a frame.
    """

    frames: int
    backbone: str | None
    height: int = 0
    width: int = 0
    channels: int = 0
    field = "media"

    @property
    def feature_count(self) -> int | None:
        """The number of features for each frame if the files hold features, and None if they hold pixels."""
        if self.height:
            return None
        return self.channels

    def open(self, path: str) -> list[Image.Image] | np.ndarray:
        """Return a file's pictures at their own size, or its features with the shape [frames, features]."""
        if self.frames:
            return open_clip(path, self.frames)
        return [open_picture(path)]

    def fitted(self, paths: Sequence[str], size: int, cell: int) -> "MediaLoader":
        """Return a copy of this loader whose sizes suit the training files.

        Args:
            paths: The files. A few hundred of them are opened.
            size: The canvas has at most about `size`² pixels.
            cell: The sides of the canvas are multiples of this.
        """
        shapes = []
        all_grey = True
        step = math.ceil(len(paths) / _FILES_MEASURED)
        for path in paths[::step]:
            opened = self.open(path)
            if isinstance(opened, np.ndarray):
                return replace(self, backbone=None, channels=opened.shape[1])
            if self.backbone:
                return replace(self, height=_BACKBONE_SIDE, width=_BACKBONE_SIDE, channels=3)
            shapes.append((opened[0].height, opened[0].width))
            all_grey = all_grey and all(map(is_grey, opened))
        height, width = _choose_canvas(shapes, size, cell)
        channels = 1 if all_grey else 3
        return replace(self, height=height, width=width, channels=channels)

    def media_shape(self, path: str, cell: int) -> MediaShape:
        """Return the shape of the arrays and of the grid of tokens, which are found by loading one file."""
        shape = self.load(Example(path)).shape
        if self.frames:
            return MediaShape(shape, grid=shape[:1])
        if self.backbone:
            return MediaShape(shape, grid=shape[:2])
        return MediaShape(shape, grid=(self.height // cell, self.width // cell))

    def pixels(self, path: str) -> np.ndarray:
        """Return a file's pictures as the CNN sees them: uint8 of shape [frames, height, width, channels]."""
        pictures = self.open(path)
        if isinstance(pictures, np.ndarray):
            raise Unreadable(f"{path} holds features, and this model reads frames")
        enlarges = bool(self.backbone)
        return np.stack(
            [fit_to_canvas(picture, self.height, self.width, self.channels, enlarges) for picture in pictures]
        )

    def key(self, example: Example) -> Hashable:
        return example.source

    def load(self, example: Example) -> np.ndarray:
        """Return the array of an example's file. It may come from a cache, so it must not be changed.

        Returns:
            For a picture, [height, width, channels], or [rows, columns, features] with a backbone. For a clip,
            [frames, height, width, channels], or [frames, features] with a backbone or from a file of features.
        """
        with unreadable_as("a file", example.source):
            status = Path(example.source).stat()
        return _load_array(self, example.source, (status.st_mtime_ns, status.st_size))


def open_backbone(name: str) -> "Backbone":
    """Return the backbone with this name or folder. It is loaded once, and shared from then on."""
    with locks.model_building:
        from seqlens.data.media.backbone import Backbone  # needs torch, which tokens alone do not

        if name not in _backbones:
            _backbones[name] = Backbone(name)
        return _backbones[name]


def copy_backbone(name: str, folder: Path) -> None:
    """Save a backbone into a model's folder, so that the model needs no download."""
    open_backbone(name).save(*(folder / file for file in BACKBONE_FILES))
    # The caches may know another backbone by that folder's name.
    with locks.model_building:
        _backbones.clear()
    _load_array.cache_clear()


def _choose_canvas(shapes: list[tuple[int, int]], size: int, cell: int) -> tuple[int, int]:
    """Return the height and width of a canvas for pictures of these shapes, rounded up to whole cells.

    It holds them all if that takes at most `size`² pixels. Otherwise it has that area and their median proportions.
    """
    height = max(height for height, _ in shapes)
    width = max(width for _, width in shapes)
    if height * width > size**2:
        aspect_ratio = statistics.median(width / height for height, width in shapes)
        height = round(size / math.sqrt(aspect_ratio))
        width = round(size * math.sqrt(aspect_ratio))
    rows = max(1, math.ceil(height / cell))
    columns = max(1, math.ceil(width / cell))
    return rows * cell, columns * cell


@lru_cache(_ARRAYS_CACHED)
def _load_array(loader: MediaLoader, path: str, version: Hashable) -> np.ndarray:
    """Do the work of `MediaLoader.load`. `version` only keys the cache, so that a changed file is read again."""
    if loader.feature_count is not None:
        features = loader.open(path)
        if not isinstance(features, np.ndarray) or features.shape[1] != loader.feature_count:
            raise Unreadable(f"{path} should hold {loader.feature_count:,} features a frame, as the other files do")
        return features

    array = loader.pixels(path)
    if loader.backbone:
        array = open_backbone(loader.backbone).features(array)
    if not loader.frames:
        return array[0]
    if loader.backbone:
        return array.mean(axis=(1, 2))  # one vector for each frame
    return array
