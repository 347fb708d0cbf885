"""What several test files need."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def shared_data(relative):
    """A file of the real data sets, which are not part of the repository."""
    path = Path(os.environ.get("SEQLENS_DATA", ROOT.parent / "shared" / "data")) / relative
    if not path.exists():
        pytest.skip(f"the real data sets are absent: set SEQLENS_DATA to a folder with {relative}")
    return path
