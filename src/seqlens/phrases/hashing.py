"""A 64-bit hash for kernels."""

import numpy as np

from seqlens.phrases.compiled import inner

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inner
def mix(signature: int, value: int | np.int64) -> int:
    """Unsigned inside, since the compiler may assume that a signed product never overflows."""
    mixed = (np.uint64(signature) * _GOLDEN + np.uint64(value)) * _GOLDEN
    return np.int64(mixed ^ mixed >> np.uint64(32))  # type: ignore[return-value]
