"""Sources that are paths. The tokens are the places that attention can look at: a picture's cells, a clip's frames."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import ClassVar, Literal, final

from pydantic import Field, PositiveInt

from seqlens.core.errors import SeqlensError, Unreadable
from seqlens.core.examples import Example
from seqlens.core.form import Form
from seqlens.core.predictor import Units
from seqlens.core.progress import Ticker
from seqlens.data.media.viewing import BACKBONE_FILES, Viewer, copy_backbone
from seqlens.data.tokens.splitters import Splitter, SplitterConfig

BACKBONE_FOLDER = "backbone"
_FAULTS_NAMED = 5


@final
class Places(Splitter):
    attachment: Viewer
    form: Form

    def __init__(self, learned: str) -> None:
        self.learned, saved = learned, json.loads(learned)
        self.attachment = Viewer(**saved["viewer"])
        self.form = Form(*map(tuple, saved["form"]))
        self._names = [",".join(map(str, place)) for place in product(*(range(1, n + 1) for n in self.form.grid))]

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


class _MediaConfig(SplitterConfig):
    units: ClassVar[Units] = "files"
    sides: ClassVar[tuple[str, ...]] = ("source",)
    backbone: str | None = None
    """The Hugging Face name or folder of a pretrained CNN, which stays frozen. Without one, a small CNN is trained."""

    @abstractmethod
    def _sizes(self) -> tuple[int, int, int]:
        """The frames, the side of a square with as many pixels as the canvas may have, and that of a cell."""

    def check(self, examples: Iterable[Example], name: str) -> None:
        viewer, lines, faults = Viewer(self._sizes()[0], None), dict[str, int](), []
        for example in examples:
            lines.setdefault(example.source, example.line)
        ticker, widths = Ticker("Checking files", len(lines)), {}
        for path, line in lines.items():
            try:
                opened = viewer.open(path)
                widths[path] = "frames" if isinstance(opened, list) else f"{opened.shape[1]:,} features a frame"
                if widths[path] != (usual := next(iter(widths.values()))):
                    raise Unreadable(f"{path} holds {widths[path]}, and the first file {usual}")
            except Unreadable as reason:
                faults.append(f"line {line}: {reason}")
            ticker.advance(1)
        if faults:
            more = f"; and {len(faults) - _FAULTS_NAMED:,} more" * (len(faults) > _FAULTS_NAMED)
            raise SeqlensError(
                f"{name}, {'; '.join(faults[:_FAULTS_NAMED])}{more}. Mend or remove these rows. "
                "A relative path starts from the table's folder."
            )

    def learn(self, texts: Sequence[str]) -> str:
        frames, size, cell = self._sizes()
        viewer = Viewer(frames, self.backbone).fitted(list(dict.fromkeys(texts)), size, cell)
        return json.dumps({"viewer": asdict(viewer), "form": viewer.form(texts[0], cell)})

    def build(self, learned: str) -> Splitter:
        return Places(learned)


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
