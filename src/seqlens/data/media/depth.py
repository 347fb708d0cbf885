"""Bring pictures of more than 8 bits down to 8, by the range of their type, so that a dark picture stays dark.

Pillow does that itself for 16-bit colour. It leaves deep grey levels as they are, and its conversion would clip them.
"""

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION, SAMPLEFORMAT, TiffImageFile

DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "F")

# Hardly any picture fills the range of 32 bits. Such a file holds the levels of one of these scales.
_USUAL_WHITES = (255, 65_535, 2**31 - 1, 2**32 - 1)
_OVERSHOOT = 2  # Filters and highlights take floats beyond white.
_UNSIGNED, _SIGNED = 1, 2  # TIFF's sample formats
_WHITE_IS_ZERO = 0


def scale_levels(levels: np.ndarray, black: float, white: float) -> np.ndarray:
    """Return levels as uint8, with `black` at 0 and `white` at 255. Those beyond are clipped, and NaN is black."""
    scaled = (levels.astype(np.float64) - black) * (255 / (white - black))
    return np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8)


def to_8_bits(picture: Image.Image, file: Image.Image) -> Image.Image:
    """Convert a picture in one of `DEEP_MODES` to 8-bit grey, with an alpha channel if one level is transparent.

    Args:
        picture: The picture.
        file: The open file that it came from. Only that knows its type: Pillow gives several types the same mode.
    """
    levels = np.asarray(picture)
    bits = 16
    sample_format = _UNSIGNED
    is_negative = False
    if isinstance(file, TiffImageFile):
        bits = file.tag_v2[BITSPERSAMPLE][0]
        sample_format = file.tag_v2.get(SAMPLEFORMAT, (_UNSIGNED,))[0]
        is_negative = file.tag_v2.get(PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO

    if picture.mode == "F":
        black, white = 0, _usual_white(levels / _OVERSHOOT, (1, *_USUAL_WHITES))
    elif bits == 32:
        if sample_format == _UNSIGNED:
            levels = levels.view(np.uint32)  # Pillow reads them as signed
        black, white = 0, _usual_white(levels, _USUAL_WHITES)
    elif sample_format == _SIGNED:
        black, white = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    else:
        black, white = 0, 2**bits - 1
    if is_negative:
        black, white = white, black

    grey = Image.fromarray(scale_levels(levels, black, white))
    if "transparency" in picture.info:
        is_opaque = levels != picture.info["transparency"]
        grey.putalpha(Image.fromarray(is_opaque))
    return grey


def _usual_white(levels: np.ndarray, whites: tuple[int, ...]) -> int:
    """Return the least of some scales that holds all the finite levels, or else the greatest."""
    brightest = float(levels[np.isfinite(levels)].max(initial=0))
    return next((white for white in whites if brightest <= white), whites[-1])
