"""Clips, from video files or from NumPy's, as equally spaced frames."""

import gzip
from pathlib import Path

import numpy as np
from PIL import Image

from seqlens.core.errors import Unreadable, missing_extra
from seqlens.data.media.images import unreadable_as

_ARRAY_SUFFIXES = (".npy", ".npy.gz")
_LONGEST_SIDE = 448  # of a frame that is kept while decoding


def open_clip(path: str, frames: int) -> list[Image.Image] | np.ndarray:
    """Pictures, or features as [frames, width]."""
    if not path.lower().endswith(_ARRAY_SUFFIXES):
        return _decode(path, frames)
    with (
        unreadable_as("a NumPy array", path),
        (gzip.open if path.lower().endswith(".gz") else Path.open)(Path(path), "rb") as file,
    ):
        array = np.load(file, allow_pickle=False)
        are_pixels = array.dtype == np.uint8 and (array.ndim == 3 or (array.ndim == 4 and array.shape[3] == 3))
        if not array.size or not (are_pixels or (array.ndim == 2 and array.dtype.kind in "fiu")):
            raise Unreadable(
                f"{path} holds {array.dtype} of shape {list(array.shape)}, and should hold features as "
                "[frames, width], or uint8 pixels as [frames, height, width] or [frames, height, width, 3]"
            )
    array = array[_spaced(len(array), frames)]
    if not np.isfinite(array).all():
        raise Unreadable(f"{path} holds a value that is not finite")
    return [Image.fromarray(frame).convert("RGB") for frame in array] if are_pixels else array.astype(np.float32)


def _spaced(count: int, frames: int) -> list[int]:
    """The middle frame of each of `frames` equal stretches."""
    return [(2 * n + 1) * count // (2 * frames) for n in range(frames)]


def _decode(path: str, frames: int) -> list[Image.Image]:
    """A file may not know its length, so every n-th frame is kept, and n doubles whenever there are too many."""
    try:
        import av
    except ImportError:
        raise missing_extra("Reading a video file", "video") from None
    kept, every = list[Image.Image](), 1
    # An open file, and no protocols: FFmpeg would also follow an address, given as the path or inside a playlist.
    with (
        unreadable_as("a video", path),
        Path(path).open("rb") as file,
        av.open(file, "r", options={"protocol_whitelist": "none"}) as container,
    ):
        for number, frame in enumerate(container.decode(video=0) if container.streams.video else ()):
            if number % every == 0:
                picture = frame.to_image()
                picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
                kept.append(picture.rotate(frame.rotation, expand=True))
            if len(kept) > 8 * frames:
                kept, every = kept[::2], 2 * every
    if not kept:
        raise Unreadable(f"{path} holds no frames")
    return [kept[index] for index in _spaced(len(kept), frames)]
