"""Word alignments: links between the words of a source and the words of its target."""

from collections.abc import Iterator, Sequence, Set
from itertools import pairwise
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Int32, Int64

from seqlens.core.examples import Example

Link = tuple[int, int]  # the index of a source word and of a target word, counted from 0


@runtime_checkable
class Linker(Protocol):
    """A model that has a word aligner of its own."""

    def word_links(self, pairs: Sequence[Example]) -> list[set[Link]]:
        """Return the links of each pair. A word is whatever stands between spaces."""


class Links(NamedTuple):
    """The links of many pairs in flat arrays. Those of pair n are at `starts[n] : starts[n + 1]`, in sorted order."""

    source: Int32[np.ndarray, " link"]
    target: Int32[np.ndarray, " link"]
    starts: Int64[np.ndarray, " pair+1"]

    @staticmethod
    def from_sets(sets: Sequence[Set[Link]]) -> "Links":
        """Pack one set of links for each pair."""
        flat = [link for links in sets for link in sorted(links)]
        source, target = np.array(flat, np.int32).reshape(-1, 2).T
        return Links(source, target, np.cumsum([0, *map(len, sets)]))

    def of(self, pair: int) -> list[Link]:
        """Return the links of one pair."""
        span = slice(self.starts[pair], self.starts[pair + 1])
        return list(zip(self.source[span].tolist(), self.target[span].tolist(), strict=True))

    def owners(self) -> Int64[np.ndarray, " link"]:
        """Return, for each link, the index of the pair that it belongs to."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def pharaoh(self) -> Iterator[str]:
        """Yield a line in Pharaoh format, such as `0-0 1-2`, for each pair."""
        # Few links are distinct, so each is packed into one integer and formatted only once.
        count = self.starts[-1]
        codes = self.source[:count].astype(np.int64) << 32 | self.target[:count]
        distinct = np.unique(codes)
        spellings = np.array([f"{code >> 32}-{code & 0xFFFFFFFF}" for code in distinct.tolist()], object)
        links = spellings[np.searchsorted(distinct, codes)].tolist()
        return (" ".join(links[start:end]) for start, end in pairwise(self.starts.tolist()))
