from itertools import pairwise

import pytest
from helpers import FakeClock
from hypothesis import given
from hypothesis import strategies as st

from seqlens.core import deadline
from seqlens.core.deadline import slices_until


def work(count, seconds, per_item, per_slice=0.0):
    """Return the slices that were worked through in `seconds`, and the time that they took."""
    clock = FakeClock()
    parts = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(deadline, "time", clock)
        for part in slices_until(seconds, count):
            parts.append(part)
            clock.now += per_slice + per_item * (part.stop - part.start)
    return parts, clock.now


def test_without_a_deadline_there_is_one_slice():
    assert work(5000, None, per_item=1)[0] == [slice(0, 5000)]


def test_ample_time_covers_all_items_in_a_few_slices():
    parts, _ = work(9000, 100, per_item=0.001, per_slice=0.05)
    assert parts[-1].stop == 9000
    assert len(parts) <= 4


def test_a_deadline_that_has_passed_still_gets_a_few_items_done():
    assert work(100, -1, per_item=0.01)[0] == [slice(0, 8)]


@given(st.integers(1, 20_000), st.floats(1, 50), st.floats(1e-4, 0.1))
def test_slices_are_consecutive_and_use_most_of_the_time_but_no_more(count, seconds, per_item):
    parts, spent = work(count, seconds, per_item)
    assert parts[0].start == 0
    assert all(first.stop == second.start < second.stop for first, second in pairwise(parts))
    assert spent <= seconds + 1e-6
    assert parts[-1].stop == count or spent > 0.75 * seconds
