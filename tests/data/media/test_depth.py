import numpy as np
import pytest
from PIL import Image

from seqlens.data.media.images import open_picture
from seqlens.data.media.video import open_clip

DARK = np.array([[0, 10], [20, 40]], np.uint8)
DEEP = DARK.astype(np.uint16) * 257


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("a.png", DEEP),
        ("a.tiff", DEEP),
        ("a.tiff", DEEP.astype(">u2")),
        ("a.pgm", DEEP),
        ("a.tiff", DEEP.astype(np.int32)),
        ("a.tiff", DARK.astype(np.float32) / 255),
        ("a.tiff", DARK.astype(np.float32)),
    ],
)
def test_a_dark_picture_stays_dark(name, levels, tmp_path):
    Image.fromarray(levels).save(tmp_path / name)
    assert np.array_equal(open_picture(str(tmp_path / name)).convert("L"), DARK)


def test_a_transparent_level_is_laid_on_white(tmp_path):
    Image.fromarray(DEEP).save(tmp_path / "a.png", transparency=int(DEEP[0, 1]))
    assert np.array_equal(open_picture(str(tmp_path / "a.png")).convert("L"), [[0, 255], [20, 40]])


def test_a_clip_of_16_bits_is_scaled_alike(tmp_path):
    np.save(tmp_path / "a.npy", DEEP[None])
    (frame,) = open_clip(str(tmp_path / "a.npy"), 1)
    assert np.array_equal(frame.convert("L"), DARK)
