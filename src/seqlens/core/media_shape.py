"""The shape of a source that is no text."""

from typing import NamedTuple


class MediaShape(NamedTuple):
    """A picture, a clip, or features of either. Each place of its grid is a token."""

    shape: tuple[int, ...]  # channels last
    grid: tuple[int, ...]  # rows and columns, or frames

    @property
    def has_pixels(self) -> bool:
        return self.shape[:-1] != self.grid

    @property
    def is_clip(self) -> bool:
        return len(self.grid) == 1
