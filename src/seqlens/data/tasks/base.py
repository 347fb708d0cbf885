"""What every generated task does."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

from pydantic import Field, model_validator

from seqlens.core.registry import Part

Pair = tuple[str, str]
LONGEST = 1000


class Task(Part, ABC):
    shortest: int = Field(ge=1, le=LONGEST)
    """Words in the shortest target, the end token not counted."""
    longest: int = Field(ge=1, le=LONGEST)

    @model_validator(mode="after")
    def _lengths_rise(self) -> Self:
        if self.shortest > self.longest:
            raise ValueError(f"shortest is {self.shortest} and longest only {self.longest}. Set both.")
        return self

    def pairs(self, count: int, seed: int | str = 1) -> Iterator[Pair]:
        """Independent draws. The same seed gives the same pairs."""
        chance = random.Random(f"{self.kind} {seed}")
        return (self._draw(chance) for _ in range(count))

    @abstractmethod
    def pieces(self) -> list[Pair]:
        """Short pairs that hold every word between them."""

    @abstractmethod
    def _draw(self, chance: random.Random) -> Pair: ...
