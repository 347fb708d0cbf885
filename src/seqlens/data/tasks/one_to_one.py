"""Letters to their places in the alphabet (Aitken et al. 2021, section A.3)."""

import random
from functools import cache
from itertools import count, islice, product
from string import ascii_uppercase

from pydantic import Field

from seqlens.data.tasks.base import LONGEST, Pair, Task


@cache
def _words(size: int) -> tuple[list[str], list[str]]:
    """After Z come AA, AB and so on."""
    letters = ("".join(each) for length in count(1) for each in product(ascii_uppercase, repeat=length))
    return list(islice(letters, size)), [str(number + 1) for number in range(size)]


class OneToOne(Task):
    """Each word has one translation: B A C gives 2 1 3."""

    kind: str = "one-to-one"
    vocabulary: int = Field(3, ge=1, le=50_000)
    shortest: int = Field(15, ge=1, le=LONGEST)
    longest: int = Field(19, ge=1, le=LONGEST)

    def pieces(self) -> list[Pair]:
        return list(zip(*_words(self.vocabulary), strict=True))

    def _draw(self, chance: random.Random) -> Pair:
        sources, targets = _words(self.vocabulary)
        drawn = chance.choices(range(self.vocabulary), k=chance.randint(self.shortest, self.longest))
        return " ".join([sources[word] for word in drawn]), " ".join([targets[word] for word in self._order(drawn)])

    def _order(self, words: list[int]) -> list[int]:
        return words


class Reversed(OneToOne):
    """One-to-one, from the last word to the first: B A C gives 3 1 2."""

    kind: str = "reversed"

    def _order(self, words: list[int]) -> list[int]:
        return words[::-1]


class Sorted(OneToOne):
    """One-to-one, in rising order: B A C gives 1 2 3."""

    kind: str = "sorted"

    def _order(self, words: list[int]) -> list[int]:
        return sorted(words)
