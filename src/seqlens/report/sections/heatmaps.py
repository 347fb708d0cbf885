"""Weights laid over words, rows and pictures, as blocks for a section."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from seqlens.core.sections import Partial

_STYLES = ("shading.css",)
_PICTURE_SIDE = 360
_DIMMED = 0.8  # the opacity over a place without weight


@dataclass(frozen=True)
class Case:
    """What the model answered to one input."""

    output: str
    reference: str | None = None
    note: str = ""


@dataclass(frozen=True)
class ShadedText:
    case: Case | None
    tokens: Sequence[tuple[str, float, str]]  # each with a weight from −1 to 1, and what pointing at it shows


@dataclass(frozen=True)
class ShadedGrid:
    case: Case
    rows: Sequence[str]
    columns: Sequence[str]
    weights: Sequence[Sequence[float]]
    marked: Sequence[int] = ()  # rows
    pictures: Sequence[str] = field(default_factory=list)  # above the columns


@dataclass(frozen=True)
class Overlays:
    case: Case
    picture: str
    proportion: float  # of its width to its height
    veils: Sequence[tuple[str, str]]  # each word, with a picture that dims what it did not attend to


def shaded(kind: str, items: Sequence[ShadedText | ShadedGrid | Overlays]) -> Partial:
    return Partial("shading.html.j2", {"kind": kind, "cases": items}, _STYLES)


def picture_address(pixels: np.ndarray, side: int = _PICTURE_SIDE) -> str:
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    picture.thumbnail((side, side))
    return _address(picture, "jpeg")


def veil_address(weights: np.ndarray) -> str:
    """One pixel a cell, which the browser enlarges smoothly. The strongest cell is left clear."""
    opacity = _DIMMED * (1 - weights / max(float(weights.max()), 1e-9))
    veil = np.zeros((*weights.shape, 4), dtype=np.uint8)
    veil[..., :3], veil[..., 3] = (30, 34, 90), 255 * opacity
    return _address(Image.fromarray(veil), "png")


def _address(picture: Image.Image, format: str) -> str:
    content = io.BytesIO()
    picture.save(content, format, quality=85)
    return f"data:image/{format};base64,{base64.b64encode(content.getvalue()).decode()}"
