"""The shape of a source that is not text."""

from typing import NamedTuple


class MediaShape(NamedTuple):
    """The shape of a picture, a clip, or the features of either. Each cell of the grid is one source token."""

    shape: tuple[int, ...]  # of the array, with the channels last
    grid: tuple[int, ...]  # rows and columns for a picture, and frames for a clip

    @property
    def has_pixels(self) -> bool:
        """Whether the array holds pixels, and not one feature vector for each cell of the grid."""
        return self.shape[:-1] != self.grid

    @property
    def is_clip(self) -> bool:
        return len(self.grid) == 1
