"""Doing as much of a long list as there is time for."""

import time
from collections.abc import Iterator

_FIRST_SIZE = 8
_GROWTH = 12  # large batches are much cheaper for each item, so the slices grow quickly
_MIN_SHRINK = 0.25  # a slice much smaller than the last one would cost far more than its size suggests


def slices_until(deadline: float | None, count: int) -> Iterator[slice]:
    """Yield consecutive slices of `count` items, for as long as the next one would be done by the deadline.

    The time that the caller spends on one slice sets the size of the next. The first is always yielded.

    Args:
        deadline: A time by `time.monotonic`. With None, one slice holds all the items.
        count: The number of items.
    """
    if deadline is None:
        yield slice(0, count)
        return

    done = 0
    size = min(_FIRST_SIZE, count)
    while True:
        started = time.monotonic()
        yield slice(done, done + size)
        now = time.monotonic()
        done += size

        seconds_per_item = max(now - started, 1e-9) / size
        affordable = int((deadline - now) / seconds_per_item)
        remaining = count - done
        if remaining == 0 or affordable < min(remaining, max(1, _MIN_SHRINK * size)):
            return
        size = min(remaining, affordable, _GROWTH * size)
