"""Sources that are paths. The tokens are the places that attention can look at: a picture's cells, a clip's frames."""

import json
import statistics
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import ClassVar, Literal, final

from pydantic import Field, PositiveInt

from seqlens.core.errors import SeqlensError, Unreadable
from seqlens.core.examples import Example
from seqlens.core.log import ProgressLog
from seqlens.core.media_shape import MediaShape
from seqlens.core.predictor import Units
from seqlens.data.media.loader import BACKBONE_FILES, MediaLoader, copy_backbone
from seqlens.data.tokens.segmenters import Segmenter, SegmenterConfig

BACKBONE_FOLDER = "backbone"
_FAULTS_NAMED = 5


@final
class PatchGrid(Segmenter):
    attachment: MediaLoader
    media_shape: MediaShape

    def __init__(self, learned: str) -> None:
        self.learned, saved = learned, json.loads(learned)
        self.attachment = MediaLoader(**saved["viewer"])
        self.media_shape = MediaShape(*map(tuple, saved["form"]))
        self._names = [
            ",".join(map(str, place)) for place in product(*(range(1, n + 1) for n in self.media_shape.grid))
        ]

    def split(self, text: str) -> list[str]:
        return self._names

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)

    def keep_in(self, folder: Path) -> None:
        if self.attachment.backbone and not (folder / BACKBONE_FOLDER / BACKBONE_FILES[-1]).exists():
            copy_backbone(self.attachment.backbone, folder / BACKBONE_FOLDER)

    def find_in(self, folder: Path) -> None:
        if self.attachment.backbone:
            self.attachment = replace(self.attachment, backbone=str(folder.resolve() / BACKBONE_FOLDER))


def _contents(feature_count: int | None) -> str:
    return "frames" if feature_count is None else f"{feature_count:,} features a frame"


def _open_all(loader: MediaLoader, examples: Iterable[Example]) -> tuple[dict[Example, str], list[tuple[int, str]]]:
    """What each file holds, by the first example that names it, and the line and fault of each that does not open."""
    firsts: dict[str, Example] = {}
    for example in examples:
        firsts.setdefault(example.source, example)
    ticker, contents, faults = ProgressLog("Checking files", len(firsts)), {}, []
    for example in firsts.values():
        try:
            opened = loader.open(example.source)
            contents[example] = _contents(None if isinstance(opened, list) else opened.shape[1])
        except Unreadable as reason:
            faults.append((example.line, str(reason)))
        ticker.advance(1)
    return contents, faults


class _MediaConfig(SegmenterConfig):
    units: ClassVar[Units] = "files"
    sides: ClassVar[tuple[str, ...]] = ("source",)
    backbone: str | None = None
    """The Hugging Face name or folder of a pretrained CNN, which stays frozen. Without one, a small CNN is trained."""

    @abstractmethod
    def _sizes(self) -> tuple[int, int, int]:
        """The frames, the side of a square with as many pixels as the canvas may have, and that of a cell."""

    def check(self, sets: Mapping[str, Iterable[Example]], learned: str = "") -> None:
        """Every file must open, and hold what the model reads: for a new model, what most of the first set holds."""
        usual = _contents(PatchGrid(learned).attachment.feature_count) if learned else None
        for name, examples in sets.items():
            opened, faults = _open_all(MediaLoader(self._sizes()[0], None), examples)
            usual = usual or (statistics.mode(opened.values()) if opened else None)
            for example, contents in opened.items():
                if contents != usual:
                    faults.append((example.line, f"{example.source} holds {contents}, and the model reads {usual}"))
            if faults:
                named = "; ".join(f"line {line}: {fault}" for line, fault in sorted(faults)[:_FAULTS_NAMED])
                more = f"; and {len(faults) - _FAULTS_NAMED:,} more" * (len(faults) > _FAULTS_NAMED)
                raise SeqlensError(
                    f"{name}, {named}{more}. Mend or remove these rows. A relative path starts from the table's folder."
                )

    def learn(self, texts: Sequence[str]) -> str:
        frames, size, cell = self._sizes()
        loader = MediaLoader(frames, self.backbone).fitted(list(dict.fromkeys(texts)), size, cell)
        return json.dumps({"viewer": asdict(loader), "form": loader.media_shape(texts[0], cell)})

    def build(self, learned: str) -> Segmenter:
        return PatchGrid(learned)


class ImageConfig(_MediaConfig):
    """The source is the path of a picture, and each cell of a grid over it is a token."""

    kind: str = "image"
    size: int = Field(96, ge=8, le=1024)
    """For the small CNN: pictures are shrunk to about this many pixels squared. Smaller ones stay as they are."""
    cell_size: Literal[4, 8, 16, 32] = 16
    """For the small CNN: pixels to the side of a cell."""

    def _sizes(self) -> tuple[int, int, int]:
        return 0, self.size, self.cell_size

    def describe(self) -> str:
        return "cells of a picture" + f", seen by {self.backbone}" * bool(self.backbone)


class VideoConfig(_MediaConfig):
    """The source is the path of a video, or of a .npy file of its features or pixels. Each frame is a token."""

    kind: str = "video"
    frames: PositiveInt = 16
    """Equally spaced frames that are taken from each clip."""
    size: int = Field(48, ge=8, le=512)
    """For the small CNN: frames are shrunk to about this many pixels squared."""

    def _sizes(self) -> tuple[int, int, int]:
        return self.frames, self.size, 8

    def describe(self) -> str:
        return "frames" + f", seen by {self.backbone}" * bool(self.backbone)
