"""Open pictures of any size and colour mode as they are meant to be seen, and fit them onto a canvas."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps

from seqlens.core.errors import Unreadable
from seqlens.core.quiet import ignoring_warnings
from seqlens.data.media.depth import DEEP_MODES, to_8_bits

_MAX_REASON_LENGTH = 100
_WHITE_INK_LEVEL = 200  # of 255
_GREY_TOLERANCE = 8  # of 255, since compression leaves a trace of colour


@contextmanager
def unreadable_as(kind: str, path: str) -> Iterator[None]:
    """Turn any error in this block into `Unreadable`. Decoders raise errors of many classes on a damaged file."""
    try:
        yield
    except FileNotFoundError:
        raise Unreadable(f"there is no file {path}") from None
    except (Unreadable, MemoryError):
        raise
    except Exception as error:
        message_without_path = str(error).partition(" '")[0]
        reason = getattr(error, "strerror", None) or message_without_path[:_MAX_REASON_LENGTH]
        raise Unreadable(f"{path} cannot be read as {kind} ({reason})") from None


def open_picture(path: str) -> Image.Image:
    """Open a picture upright and in RGB. If it is transparent, it is laid on a background."""
    with unreadable_as("a picture", path), Image.open(path) as file, ignoring_warnings(package="PIL"):
        picture = ImageOps.exif_transpose(file)
        if picture.mode in DEEP_MODES:
            picture = to_8_bits(picture, file)
        if picture.has_transparency_data:
            picture = _add_background(picture.convert("RGBA"))
        return picture.convert("RGB")


def is_grey(picture: Image.Image) -> bool:
    """Return whether an RGB picture has no colour to speak of."""
    pixels = np.asarray(picture.resize((32, 32), Image.Resampling.NEAREST))
    return bool(np.ptp(pixels, axis=2).max() <= _GREY_TOLERANCE)


def fit_to_canvas(picture: Image.Image, height: int, width: int, channels: int, enlarges: bool = False) -> np.ndarray:
    """Fit a picture onto a canvas: in its own proportions, at the top left, and padded with its median colour.

    Args:
        picture: An RGB picture.
        height: The height of the canvas.
        width: The width of the canvas.
        channels: 1 for grey, or 3 for colour.
        enlarges: Whether a picture that is smaller than the canvas is scaled up.

    Returns:
        uint8 of shape [height, width, channels].
    """
    scale = min(height / picture.height, width / picture.width)
    if scale < 1 or enlarges:
        new_width = max(1, round(scale * picture.width))
        new_height = max(1, round(scale * picture.height))
        picture = picture.resize((new_width, new_height), Image.Resampling.BICUBIC, reducing_gap=2)
    if channels == 1:
        picture = picture.convert("L")
    pixels = np.atleast_3d(np.asarray(picture))
    canvas = np.empty((height, width, channels), dtype=np.uint8)
    canvas[:] = np.median(pixels[::4, ::4], axis=(0, 1))
    canvas[: picture.height, : picture.width] = pixels
    return canvas


def _add_background(picture: Image.Image) -> Image.Image:
    """Lay an RGBA picture on white, or on black if its ink is white and would vanish."""
    pixels = np.asarray(picture)
    ink = pixels[pixels[..., 3] > 0, :3]
    background = "white"
    if len(ink) and ink.mean() > _WHITE_INK_LEVEL:
        background = "black"
    return Image.alpha_composite(Image.new("RGBA", picture.size, background), picture)
