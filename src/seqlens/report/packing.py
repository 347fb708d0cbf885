"""Attention weights as few bytes. assets/unpack.js is the inverse. It needs no torch."""

import zlib

import numpy as np
from numpy.typing import ArrayLike


def weight_bytes(weights: ArrayLike) -> bytes:
    """Store each weight in one byte. The byte holds the square root, which keeps small weights apart."""
    bounded = np.nan_to_num(np.asarray(weights)).clip(0, 1)
    return (np.sqrt(bounded) * 255).round().astype(np.uint8).tobytes()


def deflate(data: bytes) -> bytes:
    # These bytes have runs and a skewed distribution, but no repeats worth searching for.
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return compressor.compress(data) + compressor.flush()
