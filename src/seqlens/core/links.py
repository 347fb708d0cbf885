"""Links between the words of a source and those of its target."""

from collections.abc import Iterator, Sequence, Set
from itertools import pairwise
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Int32, Int64

from seqlens.core.examples import Example

Link = tuple[int, int]  # a source word and a target word, counted from 0


@runtime_checkable
class Linker(Protocol):
    """A model with a word aligner of its own."""

    def word_links(self, pairs: Sequence[Example]) -> list[set[Link]]:
        """Words are what stands between spaces."""


class Links(NamedTuple):
    """The links of many pairs. Those of pair n are `starts[n] : starts[n + 1]`, in order."""

    source: Int32[np.ndarray, " link"]
    target: Int32[np.ndarray, " link"]
    starts: Int64[np.ndarray, " pair+1"]

    @staticmethod
    def from_sets(sets: Sequence[Set[Link]]) -> "Links":
        source, target = np.array([link for links in sets for link in sorted(links)], np.int32).reshape(-1, 2).T
        return Links(source, target, np.cumsum([0, *map(len, sets)]))

    def of(self, pair: int) -> list[Link]:
        own = slice(self.starts[pair], self.starts[pair + 1])
        return list(zip(self.source[own].tolist(), self.target[own].tolist(), strict=True))

    def owners(self) -> Int64[np.ndarray, " link"]:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def pharaoh(self) -> Iterator[str]:
        """A line such as `0-0 1-2` for each pair."""
        codes = self.source[: self.starts[-1]].astype(np.int64) << 32 | self.target[: self.starts[-1]]
        distinct = np.unique(codes)
        spellings = np.array([f"{code >> 32}-{code & 0xFFFFFFFF}" for code in distinct.tolist()], object)
        links = spellings[np.searchsorted(distinct, codes)].tolist()
        return (" ".join(links[first:last]) for first, last in pairwise(self.starts.tolist()))
