"""The tokens of sources that are paths. They are the places that attention can look at: cells, or a clip's frames."""

import json
import statistics
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, final

from pydantic import Field, PositiveInt

from seqlens.core.errors import SeqlensError, Unreadable
from seqlens.core.examples import Example
from seqlens.core.log import ProgressLog
from seqlens.core.media_shape import MediaShape
from seqlens.core.predictor import Units
from seqlens.data.media.loader import BACKBONE_FILES, MediaLoader, copy_backbone
from seqlens.data.tokens.kinds import SegmenterConfig
from seqlens.data.tokens.segmenters import Segmenter

BACKBONE_FOLDER = "backbone"
_FAULTS_NAMED = 5
_VIDEO_CELL_SIZE = 8

Fault = tuple[int, str]  # a line, and what is wrong with the file that it names


@final
class PatchGrid(Segmenter):
    """Gives every source the same tokens, which name the places of a grid: "2,3" for a cell, or "5" for a frame.

    The content of the file reaches the network through `attachment`.

    Args:
        learned: JSON with the fields of the `MediaLoader` under "viewer", and the `MediaShape` under "form".
    """

    attachment: MediaLoader
    media_shape: MediaShape

    def __init__(self, learned: str) -> None:
        self.learned = learned
        saved = json.loads(learned)
        shape, grid = saved["form"]
        self.attachment = MediaLoader(**saved["viewer"])
        self.media_shape = MediaShape(tuple(shape), tuple(grid))
        axes = [range(1, size + 1) for size in grid]
        self._tokens = [",".join(map(str, place)) for place in product(*axes)]

    def split(self, text: str) -> list[str]:
        return self._tokens

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)

    def save_files(self, folder: Path) -> None:
        is_saved = (folder / BACKBONE_FOLDER / BACKBONE_FILES[-1]).exists()
        if self.attachment.backbone and not is_saved:
            copy_backbone(self.attachment.backbone, folder / BACKBONE_FOLDER)

    def use_files_in(self, folder: Path) -> None:
        if self.attachment.backbone:
            self.attachment = replace(self.attachment, backbone=str(folder.resolve() / BACKBONE_FOLDER))


class _Sizes(NamedTuple):
    frames: int  # taken from each clip, and 0 for a picture
    canvas: int  # the side of a square with as many pixels as the canvas may have
    cell: int  # the side of a cell, in pixels


class _MediaConfig(SegmenterConfig):
    """The settings and the methods that pictures and clips share."""

    units: ClassVar[Units] = "files"
    sides: ClassVar[tuple[str, ...]] = ("source",)
    backbone: str | None = None
    """The Hugging Face name or folder of a pretrained CNN, which stays frozen. Without one, a small CNN is trained."""

    @abstractmethod
    def _sizes(self) -> _Sizes: ...

    def check(self, sets: Mapping[str, Iterable[Example]], learned: str = "") -> None:
        """Raise an error unless every file opens, and holds what the model reads: frames, or features of one width.

        A new model reads what most files of the first set hold.
        """
        loader = MediaLoader(self._sizes().frames, None)
        expected = None
        if learned:
            expected = _describe_contents(PatchGrid(learned).attachment.feature_count)
        for name, examples in sets.items():
            contents, faults = _open_all(loader, examples)
            if expected is None and contents:
                expected = statistics.mode(contents.values())
            for example, content in contents.items():
                if content != expected:
                    faults.append((example.line, f"{example.source} holds {content}, and the model reads {expected}"))
            if faults:
                raise _faulty_files_error(name, faults)

    def learn(self, texts: Sequence[str]) -> str:
        sizes = self._sizes()
        paths = list(dict.fromkeys(texts))
        loader = MediaLoader(sizes.frames, self.backbone).fitted(paths, sizes.canvas, sizes.cell)
        return json.dumps({"viewer": asdict(loader), "form": loader.media_shape(paths[0], sizes.cell)})

    def build(self, learned: str) -> Segmenter:
        return PatchGrid(learned)

    def _with_backbone(self, description: str) -> str:
        if self.backbone:
            return f"{description}, seen by {self.backbone}"
        return description


class ImageConfig(_MediaConfig):
    """The source is the path of a picture, and each cell of a grid over it is a token."""

    kind: str = "image"
    size: int = Field(96, ge=8, le=1024)
    """For the small CNN: pictures are shrunk to about this many pixels squared. Smaller ones stay as they are."""
    cell_size: Literal[4, 8, 16, 32] = 16
    """For the small CNN: the side of a cell, in pixels."""

    def _sizes(self) -> _Sizes:
        return _Sizes(frames=0, canvas=self.size, cell=self.cell_size)

    def describe(self) -> str:
        return self._with_backbone("cells of a picture")


class VideoConfig(_MediaConfig):
    """The source is the path of a video, or of a .npy file of its features or pixels. Each frame is a token."""

    kind: str = "video"
    frames: PositiveInt = 16
    """The number of equally spaced frames that are taken from each clip."""
    size: int = Field(48, ge=8, le=512)
    """For the small CNN: frames are shrunk to about this many pixels squared."""

    def _sizes(self) -> _Sizes:
        return _Sizes(frames=self.frames, canvas=self.size, cell=_VIDEO_CELL_SIZE)

    def describe(self) -> str:
        return self._with_backbone("frames")


def _describe_contents(feature_count: int | None) -> str:
    if feature_count is None:
        return "frames"
    return f"{feature_count:,} features a frame"


def _open_all(loader: MediaLoader, examples: Iterable[Example]) -> tuple[dict[Example, str], list[Fault]]:
    """Open each file once. Return what it holds, by the first example that names it, and the faults of the others."""
    first_examples: dict[str, Example] = {}
    for example in examples:
        first_examples.setdefault(example.source, example)

    progress = ProgressLog("Checking files", len(first_examples))
    contents = {}
    faults = []
    for example in first_examples.values():
        try:
            opened = loader.open(example.source)
        except Unreadable as reason:
            faults.append((example.line, str(reason)))
        else:
            feature_count = None if isinstance(opened, list) else opened.shape[1]
            contents[example] = _describe_contents(feature_count)
        progress.advance(1)
    return contents, faults


def _faulty_files_error(name: str, faults: list[Fault]) -> SeqlensError:
    listed = "; ".join(f"line {line}: {fault}" for line, fault in sorted(faults)[:_FAULTS_NAMED])
    if len(faults) > _FAULTS_NAMED:
        listed += f"; and {len(faults) - _FAULTS_NAMED:,} more"
    return SeqlensError(f"{name}, {listed}. Mend or remove these rows. A relative path starts from the table's folder.")
