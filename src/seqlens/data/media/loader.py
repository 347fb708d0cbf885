"""From a file to the array that a network reads."""

import math
import statistics
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from seqlens.core.errors import Unreadable
from seqlens.core.examples import Example
from seqlens.core.media_shape import MediaShape
from seqlens.data.media.images import is_grey, on_canvas, open_picture, unreadable_as
from seqlens.data.media.video import open_clip

if TYPE_CHECKING:
    from seqlens.data.media.backbone import Backbone

BACKBONE_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
_BACKBONE_SIDE = 224
_FILES_MEASURED = 500
_ARRAYS_KEPT = 2048  # validation reads the same files again and again


@dataclass(frozen=True)
class MediaLoader:
    """Until it is `fitted`, it knows only what the configuration says."""

    frames: int  # 0 for a picture
    backbone: str | None
    height: int = 0  # of the canvas; 0 for files of features
    width: int = 0
    channels: int = 0
    field = "media"

    @property
    def feature_count(self) -> int | None:
        """For each frame, if it reads files of features."""
        return None if self.height else self.channels

    def open(self, path: str) -> list[Image.Image] | np.ndarray:
        return open_clip(path, self.frames) if self.frames else [open_picture(path)]

    def fitted(self, paths: Sequence[str], size: int, cell: int) -> "MediaLoader":
        """With the canvas that holds these pictures, or else one of their usual proportions and of `size`² pixels."""
        sizes, grey = [], True
        for path in paths[:: math.ceil(len(paths) / _FILES_MEASURED)]:
            if isinstance(opened := self.open(path), np.ndarray):
                return replace(self, backbone=None, channels=opened.shape[1])
            if self.backbone:
                return replace(self, height=_BACKBONE_SIDE, width=_BACKBONE_SIDE, channels=3)
            sizes.append((opened[0].height, opened[0].width))
            grey = grey and all(map(is_grey, opened))
        sides: Sequence[float] = np.max(sizes, axis=0).tolist()
        if sides[0] * sides[1] > size**2:
            root = math.sqrt(statistics.median(width / height for height, width in sizes))
            sides = round(size / root), round(size * root)
        height, width = (cell * max(1, math.ceil(side / cell)) for side in sides)
        return replace(self, height=height, width=width, channels=1 if grey else 3)

    def media_shape(self, path: str, cell: int) -> MediaShape:
        shape = self.load(Example(path)).shape
        if self.frames or self.backbone:
            return MediaShape(shape, shape[:1] if self.frames else shape[:2])
        return MediaShape(shape, (self.height // cell, self.width // cell))

    def pixels(self, path: str) -> np.ndarray:
        """[frames, height, width, channels], as the CNN sees them."""
        if isinstance(opened := self.open(path), np.ndarray):
            raise Unreadable(f"{path} holds features, and this model reads frames")
        return np.stack(
            [on_canvas(each, self.height, self.width, self.channels, bool(self.backbone)) for each in opened]
        )

    def key(self, example: Example) -> Hashable:
        return example.source

    def load(self, example: Example) -> np.ndarray:
        with unreadable_as("a file", example.source):
            status = Path(example.source).stat()
        return _load(self, example.source, (status.st_mtime_ns, status.st_size))


@cache
def open_backbone(name: str) -> "Backbone":
    from seqlens.data.media.backbone import Backbone  # needs torch, which tokens alone do not

    return Backbone(name)


def copy_backbone(name: str, folder: Path) -> None:
    open_backbone(name).save(*(folder / file for file in BACKBONE_FILES))
    for cached in (open_backbone, _load):  # which may know another backbone by that folder's name
        cached.cache_clear()


@lru_cache(_ARRAYS_KEPT)
def _load(loader: MediaLoader, path: str, version: Hashable) -> np.ndarray:
    if (count := loader.feature_count) is not None:
        features = loader.open(path)
        if not isinstance(features, np.ndarray) or features.shape[1] != count:
            raise Unreadable(f"{path} should hold {count:,} features a frame, as the other files do")
        return features
    array = loader.pixels(path)
    if loader.backbone:
        array = open_backbone(loader.backbone).features(array)
        array = array.mean(axis=(1, 2)) if loader.frames else array
    return array if loader.frames else array[0]
