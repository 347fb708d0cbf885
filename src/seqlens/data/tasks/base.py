"""The base class of synthetic tasks."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

from pydantic import Field, model_validator

from seqlens.core.registry import Part

Pair = tuple[str, str]
LONGEST = 1000


class GeneratedTask(Part, ABC):
    """A rule that generates (source, target) pairs. Its fields are its settings."""

    shortest: int = Field(ge=1, le=LONGEST)
    """The number of words in the shortest target, not counting the end token."""
    longest: int = Field(ge=1, le=LONGEST)
    """The number of words in the longest target."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.shortest > self.longest:
            raise ValueError(f"shortest is {self.shortest} and longest only {self.longest}. Set both.")
        return self

    def pairs(self, count: int, seed: int | str = 1) -> Iterator[Pair]:
        """Draw (source, target) pairs, independently of each other.

        Args:
            count: The number of pairs.
            seed: The seed of the draws. The same seed gives the same pairs.
        """
        rng = random.Random(f"{self.kind} {seed}")
        return (self._draw(rng) for _ in range(count))

    @abstractmethod
    def pieces(self) -> list[Pair]:
        """Return short pairs that hold every word of the task between them."""

    @abstractmethod
    def _draw(self, rng: random.Random) -> Pair:
        """Return one pair, using no other source of randomness than `rng`."""
