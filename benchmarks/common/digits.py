"""Pictures and clips made of MNIST's digits, with their captions. No digit is in two splits."""

import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common.files import find, read_bytes, read_lines, write_lines
from seqlens.core.examples import Example

DIGIT_SIDE = 28  # pixels
CLIP_FRAMES = 12
_CLIP_SIDE = 32
_MOVING_SIDE = 18  # of a digit in a clip, once it is cropped and shrunk
_CROP = (3, 3, 25, 25)
_FRAMES_PER_DIGIT = 4
_PIXELS_PER_FRAME = 3
_DIRECTIONS = {"left": (0, -1), "right": (0, 1), "up": (-1, 0), "down": (1, 0)}  # steps down and to the right
_DIGITS_OF_SPLIT = {"train": slice(0, 8000), "dev": slice(8000, 9000), "test": slice(9000, 10_000)}
_IMAGES_HEADER_BYTES = 16
_LABELS_HEADER_BYTES = 8

Digits = Sequence[tuple[np.ndarray, int]]  # each a picture and its label
# Writes one file, named as the given path with a suffix added, and returns it with its caption.
Draw = Callable[[Digits, random.Random, Path], Example]


def make_splits(draw: Draw, counts: tuple[int, int, int], data: Path, folder: Path) -> Iterator[list[Example]]:
    """Yield `counts` examples for training, validation and testing. They are drawn once, and kept in `folder`."""
    digits = _read_mnist(data)
    folder.mkdir(parents=True, exist_ok=True)
    for (split, share), count in zip(_DIGITS_OF_SPLIT.items(), counts, strict=True):
        listing = folder / f"{split}.tsv"
        if not listing.exists():
            rng = random.Random(split)
            examples = [draw(digits[share], rng, folder / f"{split}-{number}") for number in range(count)]
            write_lines(listing, [f"{Path(example.source).name}\t{example.target}" for example in examples])
        rows = [line.split("\t") for line in read_lines(listing)]
        yield [Example(str(folder / name), caption) for name, caption in rows]


def draw_strip(digits: Digits, rng: random.Random, stem: Path) -> Example:
    """Draw three to six digits side by side, so that the n-th takes the n-th 28 columns."""
    chosen = rng.choices(digits, k=rng.randint(3, 6))
    pictures, labels = zip(*chosen, strict=True)
    path = stem.with_suffix(".png")
    Image.fromarray(np.hstack(pictures)).save(path)
    return Example(str(path), " ".join(map(str, labels)))


def draw_clip(digits: Digits, rng: random.Random, stem: Path) -> Example:
    """Draw two or three digits, one after another, each crossing part of the frame."""
    frames = np.zeros((CLIP_FRAMES, _CLIP_SIDE, _CLIP_SIDE), np.uint8)
    count = rng.randint(2, 3)
    blank_frames = CLIP_FRAMES - count * _FRAMES_PER_DIGIT
    delays = sorted(rng.randint(0, blank_frames) for _ in range(count))
    phrases = []
    for number, (picture, label) in enumerate(rng.choices(digits, k=count)):
        first_frame = delays[number] + number * _FRAMES_PER_DIGIT
        direction = _draw_moving_digit(picture, frames[first_frame : first_frame + _FRAMES_PER_DIGIT], rng)
        phrases.append(f"{label} moves {direction}")
    path = stem.with_suffix(".avi")
    _write_video(frames, path)
    return Example(str(path), " then ".join(phrases))


def _read_mnist(data: Path) -> Digits:
    pixels = read_bytes(find(data, "mnist/t10k-images-idx3-ubyte"))
    labels = read_bytes(find(data, "mnist/t10k-labels-idx1-ubyte"))
    pictures = np.frombuffer(pixels, np.uint8, offset=_IMAGES_HEADER_BYTES).reshape(-1, DIGIT_SIDE, DIGIT_SIDE)
    return list(zip(pictures, labels[_LABELS_HEADER_BYTES:], strict=True))


def _draw_moving_digit(picture: np.ndarray, frames: np.ndarray, rng: random.Random) -> str:
    """Paint the digit into `frames` as it moves in a random direction, and return the direction's name."""
    direction, (step_down, step_right) = rng.choice(list(_DIRECTIONS.items()))
    small = np.asarray(Image.fromarray(picture).crop(_CROP).resize((_MOVING_SIDE, _MOVING_SIDE)))
    top = _random_start(step_down, rng)
    left = _random_start(step_right, rng)
    for frame in frames:
        frame[top : top + _MOVING_SIDE, left : left + _MOVING_SIDE] = small
        top += _PIXELS_PER_FRAME * step_down
        left += _PIXELS_PER_FRAME * step_right
    return direction


def _random_start(step: int, rng: random.Random) -> int:
    """Draw a position on one axis from which a digit that moves by `step` stays inside the frame."""
    distance = _PIXELS_PER_FRAME * (_FRAMES_PER_DIGIT - 1)
    lowest = 0
    highest = _CLIP_SIDE - _MOVING_SIDE
    if step < 0:
        lowest += distance
    elif step > 0:
        highest -= distance
    return rng.randint(lowest, highest)


def _write_video(frames: np.ndarray, path: Path) -> None:
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", rate=8, width=_CLIP_SIDE, height=_CLIP_SIDE, pix_fmt="gray")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode(None))  # flushes the encoder
