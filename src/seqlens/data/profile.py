"""General properties of a data set, from which `auto` makes its choices."""

import random
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from seqlens.core.examples import Example
from seqlens.data.copying import copied_share
from seqlens.data.tokens.splitters import split_at_spaces

_TEXTS_AT_MOST = 20_000
_ALIGNED_AT_MOST = 500


@dataclass(frozen=True)
class Side:
    characters: float  # in a text, on average
    words: float  # between spaces, on average
    distinct_words: int
    novelty: float  # the share of words seen only once: Good-Turing's chance that the next word is new
    alphabet: frozenset[str]
    decomposed_alphabet: int  # its size in NFD

    @staticmethod
    def of(texts: Sequence[str]) -> "Side":
        text = " ".join(texts)
        counts, alphabet = Counter(split_at_spaces(text)), frozenset(text)
        return Side(
            characters=sum(map(len, texts)) / len(texts),
            words=counts.total() / len(texts),
            distinct_words=len(counts),
            novelty=sum(count == 1 for count in counts.values()) / max(counts.total(), 1),
            alphabet=alphabet,
            decomposed_alphabet=len(set(unicodedata.normalize("NFD", "".join(alphabet)))),
        )


@dataclass(frozen=True)
class Profile:
    examples: int
    source: Side
    target: Side
    copied: float  # the share of the sources' characters that the targets repeat

    @staticmethod
    def of(sample: Sequence[Example], examples: int) -> "Profile":
        chosen = random.Random(0).sample(sample, min(len(sample), _TEXTS_AT_MOST))
        return Profile(
            examples,
            Side.of([example.source for example in chosen]),
            Side.of([example.target or "" for example in chosen]),
            copied_share(chosen[:_ALIGNED_AT_MOST]),
        )
