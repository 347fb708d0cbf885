"""Tasks that translate letters to their places in the alphabet (Aitken et al. 2021, section A.3)."""

import random
from collections.abc import Iterator
from functools import cache
from itertools import count, islice, product
from string import ascii_uppercase

from pydantic import Field

from seqlens.data.tasks.base import LONGEST, GeneratedTask, Pair


@cache
def _vocabularies(size: int) -> tuple[list[str], list[str]]:
    """Return the source words and their translations: A is 1, B is 2, and after Z come AA, AB and so on."""
    sources = list(islice(_letter_sequences(), size))
    targets = [str(number) for number in range(1, size + 1)]
    return sources, targets


def _letter_sequences() -> Iterator[str]:
    for length in count(1):
        for letters in product(ascii_uppercase, repeat=length):
            yield "".join(letters)


class OneToOne(GeneratedTask):
    """Each word has one translation: B A C gives 2 1 3."""

    kind: str = "one-to-one"
    vocabulary: int = Field(3, ge=1, le=50_000)
    shortest: int = Field(15, ge=1, le=LONGEST)
    longest: int = Field(19, ge=1, le=LONGEST)

    def pieces(self) -> list[Pair]:
        return list(zip(*_vocabularies(self.vocabulary), strict=True))

    def _draw(self, rng: random.Random) -> Pair:
        sources, targets = _vocabularies(self.vocabulary)
        length = rng.randint(self.shortest, self.longest)
        indices = rng.choices(range(self.vocabulary), k=length)
        source = " ".join([sources[index] for index in indices])
        target = " ".join([targets[index] for index in self._target_order(indices)])
        return source, target

    def _target_order(self, indices: list[int]) -> list[int]:
        """Return the indices of the source's words in the order in which the target has them."""
        return indices


class Reversed(OneToOne):
    """One-to-one, from the last word to the first: B A C gives 3 1 2."""

    kind: str = "reversed"

    def _target_order(self, indices: list[int]) -> list[int]:
        return indices[::-1]


class Sorted(OneToOne):
    """One-to-one, in rising order: B A C gives 1 2 3."""

    kind: str = "sorted"

    def _target_order(self, indices: list[int]) -> list[int]:
        return sorted(indices)
