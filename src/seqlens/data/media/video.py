"""Open a clip, from a video file or a NumPy file, as equally spaced frames."""

import gzip
from pathlib import Path

import numpy as np
from PIL import Image

from seqlens.core.errors import Unreadable, missing_extra
from seqlens.data.media.depth import scale_levels
from seqlens.data.media.images import unreadable_as

_ARRAY_SUFFIXES = (".npy", ".npy.gz")
_LONGEST_SIDE = 448  # of a frame that is kept while decoding
_KEPT_PER_FRAME = 8  # While decoding, at most this many frames are kept for each one that is wanted.


def open_clip(path: str, frames: int) -> list[Image.Image] | np.ndarray:
    """Return `frames` equally spaced frames of a clip: as pictures, or as float32 features of shape [frames, width]."""
    if path.lower().endswith(_ARRAY_SUFFIXES):
        return _open_array(path, frames)
    return _decode_video(path, frames)


def _open_array(path: str, frames: int) -> list[Image.Image] | np.ndarray:
    open_file = gzip.open if path.lower().endswith(".gz") else open
    with unreadable_as("a NumPy array", path), open_file(path, "rb") as file:
        array = np.load(file, allow_pickle=False)
        if not array.size or not (_holds_pixels(array) or _holds_features(array)):
            raise Unreadable(
                f"{path} holds {array.dtype} of shape {list(array.shape)}, and should hold features as "
                "[frames, width], or uint8 or uint16 pixels as [frames, height, width] or [frames, height, width, 3]"
            )
    array = array[_spaced_indices(len(array), frames)]
    if not np.isfinite(array).all():
        raise Unreadable(f"{path} holds a value that is not finite")
    if _holds_pixels(array):
        levels = scale_levels(array, black=0, white=np.iinfo(array.dtype).max)
        return [Image.fromarray(frame).convert("RGB") for frame in levels]
    return array.astype(np.float32)


def _holds_pixels(array: np.ndarray) -> bool:
    is_grey = array.ndim == 3
    is_colour = array.ndim == 4 and array.shape[3] == 3
    return array.dtype.name in ("uint8", "uint16") and (is_grey or is_colour)


def _holds_features(array: np.ndarray) -> bool:
    return array.ndim == 2 and array.dtype.kind in "fiu"


def _decode_video(path: str, frames: int) -> list[Image.Image]:
    """Decode equally spaced frames of a video file, in bounded memory.

    A file may not know its length, so every n-th frame is kept, and n doubles whenever there are too many.
    """
    try:
        import av
    except ImportError:
        raise missing_extra("Reading a video file", "video") from None
    kept: list[Image.Image] = []
    stride = 1
    # An open file, and no protocols: FFmpeg would also follow an address, given as the path or inside a playlist.
    with (
        unreadable_as("a video", path),
        Path(path).open("rb") as file,
        av.open(file, "r", options={"protocol_whitelist": "none"}) as container,
    ):
        if not container.streams.video:
            raise Unreadable(f"{path} holds no frames")
        for number, frame in enumerate(container.decode(video=0)):
            if number % stride == 0:
                picture = frame.to_image()
                picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
                kept.append(picture.rotate(frame.rotation, expand=True))
            if len(kept) > _KEPT_PER_FRAME * frames:
                kept = kept[::2]
                stride *= 2
    if not kept:
        raise Unreadable(f"{path} holds no frames")
    return [kept[index] for index in _spaced_indices(len(kept), frames)]


def _spaced_indices(count: int, frames: int) -> list[int]:
    """Cut `count` items into `frames` equal stretches, and return the index of the middle of each."""
    return [(2 * stretch + 1) * count // (2 * frames) for stretch in range(frames)]
