"""Pictures of any size and colour mode, as they are meant to be seen."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps

from seqlens.core.errors import Unreadable

_DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "F")


@contextmanager
def unreadable_as(kind: str, path: str) -> Iterator[None]:
    """Decoders raise errors of many classes on a damaged file."""
    try:
        yield
    except FileNotFoundError:
        raise Unreadable(f"there is no file {path}") from None
    except (Unreadable, MemoryError):
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error).partition(" '")[0][:100]
        raise Unreadable(f"{path} cannot be read as {kind} ({reason})") from None


def open_picture(path: str) -> Image.Image:
    """Upright, in RGB, and laid on a background if it is transparent."""
    with unreadable_as("a picture", path), warnings.catch_warnings(), Image.open(path) as file:
        warnings.simplefilter("ignore")
        picture = ImageOps.exif_transpose(file)
        if picture.mode in _DEEP_MODES:  # which Pillow would clip, not scale
            levels = np.asarray(picture, dtype=np.float32)
            picture = Image.fromarray((255 * levels / max(float(levels.max()), 1e-9)).clip(0).astype(np.uint8))
        if not picture.has_transparency_data:
            return picture.convert("RGB")
        picture = picture.convert("RGBA")
        pixels = np.asarray(picture)
        shown = pixels[pixels[..., 3] > 0, :3]
        # White ink would vanish on white.
        background = "black" if len(shown) and shown.mean() > 200 else "white"
        return Image.alpha_composite(Image.new("RGBA", picture.size, background), picture).convert("RGB")


def is_grey(picture: Image.Image) -> bool:
    """Compression leaves a trace of colour."""
    pixels = np.asarray(picture.resize((32, 32), Image.Resampling.NEAREST))
    return bool(np.ptp(pixels, axis=2).max() <= 8)


def on_canvas(picture: Image.Image, height: int, width: int, channels: int, enlarges: bool = False) -> np.ndarray:
    """[height, width, channels]. In its own proportions, at the top left, and padded with its usual colour."""
    scale = min(height / picture.height, width / picture.width)
    if scale < 1 or enlarges:
        size = max(1, round(scale * picture.width)), max(1, round(scale * picture.height))
        picture = picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)
    pixels = np.atleast_3d(np.asarray(picture.convert("L") if channels == 1 else picture))
    canvas = np.empty((height, width, channels), dtype=np.uint8)
    canvas[:] = np.median(pixels[::4, ::4], axis=(0, 1))
    canvas[: picture.height, : picture.width] = pixels
    return canvas
