"""Pictures and clips made of MNIST's digits, with their captions. No digit is in two splits."""

import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from seqlens.core.examples import Example

SIDE = 28
CLIP_FRAMES, _CLIP_SIDE, _MOVING_SIDE, _FRAMES_A_DIGIT, _SPEED = 12, 32, 18, 4, 3
_DIRECTIONS = {"left": (0, -1), "right": (0, 1), "up": (-1, 0), "down": (1, 0)}
_SHARES = slice(0, 8000), slice(8000, 9000), slice(9000, 10_000)

Digits = Sequence[tuple[np.ndarray, int]]
Maker = Callable[[Digits, random.Random, Path], Example]


def make_splits(
    make: Maker, pixels: bytes, labels: bytes, counts: tuple[int, int, int], folder: Path
) -> Iterator[list[Example]]:
    pictures = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, SIDE, SIDE)
    digits = list(zip(pictures, labels[8:], strict=True))
    folder.mkdir(parents=True, exist_ok=True)
    for split, share, count in zip(("train", "dev", "test"), _SHARES, counts, strict=True):
        listing, chance = folder / f"{split}.tsv", random.Random(split)
        if not listing.exists():
            made = [make(digits[share], chance, folder / f"{split}-{number}") for number in range(count)]
            listing.write_text("".join(f"{Path(each.source).name}\t{each.target}\n" for each in made))
        rows = (line.split("\t") for line in listing.read_text().splitlines())
        yield [Example(str(folder / name), caption) for name, caption in rows]


def strip(digits: Digits, chance: random.Random, stem: Path) -> Example:
    """Three to six digits side by side, so that the n-th takes the n-th 28 columns."""
    pictures, labels = zip(*chance.choices(digits, k=chance.randint(3, 6)), strict=True)
    Image.fromarray(np.hstack(pictures)).save(path := stem.with_suffix(".png"))
    return Example(str(path), " ".join(map(str, labels)))


def clip(digits: Digits, chance: random.Random, stem: Path) -> Example:
    """Two or three digits, one after another, each crossing part of the frame."""
    import av

    frames, phrases = np.zeros((CLIP_FRAMES, _CLIP_SIDE, _CLIP_SIDE), np.uint8), []
    count, way = chance.randint(2, 3), _SPEED * (_FRAMES_A_DIGIT - 1)
    pauses = sorted(chance.randint(0, CLIP_FRAMES - count * _FRAMES_A_DIGIT) for _ in range(count))
    for number, (pause, (picture, label)) in enumerate(zip(pauses, chance.choices(digits, k=count), strict=True)):
        direction, steps = chance.choice(list(_DIRECTIONS.items()))
        small = np.asarray(Image.fromarray(picture).crop((3, 3, 25, 25)).resize((_MOVING_SIDE, _MOVING_SIDE)))
        start = [chance.randint(way * (step < 0), _CLIP_SIDE - _MOVING_SIDE - way * (step > 0)) for step in steps]
        for time in range(_FRAMES_A_DIGIT):
            top, left = (begin + _SPEED * time * step for begin, step in zip(start, steps, strict=True))
            frames[pause + number * _FRAMES_A_DIGIT + time, top : top + len(small), left : left + len(small)] = small
        phrases.append(f"{label} moves {direction}")
    with av.open(str(path := stem.with_suffix(".avi")), "w") as container:
        stream = container.add_stream("ffv1", rate=8, width=_CLIP_SIDE, height=_CLIP_SIDE, pix_fmt="gray")
        for frame in [*(av.VideoFrame.from_ndarray(each, "gray") for each in frames), None]:
            container.mux(stream.encode(frame))
    return Example(str(path), " then ".join(phrases))
