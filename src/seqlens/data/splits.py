"""One pass over the training data: its size, its fingerprint, a sample, and the pairs held out for validation."""

import hashlib
import random
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, takewhile
from pathlib import Path

import numpy as np

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data.augment import copied_share
from seqlens.data.tokens.segmenters import split_at_spaces

_SAMPLE_EXAMPLES = 200_000
_SAMPLE_CHARACTERS = 40_000_000
_HELD_OUT_SHARE = 0.1
_HELD_OUT_AT_MOST = 1000
_TEXTS_AT_MOST = 20_000
_ALIGNED_AT_MOST = 500


class DataSplits:
    """Iterates over the training examples, from memory if they are few and otherwise from their file again."""

    def __init__(
        self,
        examples: Iterable[Example],
        valid: Sequence[Example] | None,
        name: str,
        valid_name: str | None = None,
        sources_are_files: bool = False,
    ) -> None:
        self._examples, self.name, self.valid_name = examples, name, valid_name or name
        digest = hashlib.blake2b(digest_size=16)
        valid_inputs, seen_in_both = {example.input for example in valid or ()}, set()
        keys, sample = array("Q"), _Reservoir()
        # The same files are held out wherever their folder lies.
        folder = _shared_folder(examples) if sources_are_files and valid is None else ""
        for example in examples:
            digest.update(_identity(example))
            sample.offer(example)
            if valid is None:
                keys.append(_source_key(example.source.removeprefix(folder)))
            elif example.input in valid_inputs:
                seen_in_both.add(example.input)
        if len(sample.kept) == sample.offered:
            self._examples = sample.kept
        digest.update(b"".join([b"valid", *map(_identity, valid or ())]))

        self.fingerprint = digest.hexdigest()
        self.overlap = len(seen_in_both)
        self.sample, self.size = sample.kept, sample.offered
        self._trained_on: bytes | None = None
        if valid is None:
            source_keys = np.frombuffer(keys, dtype=np.uint64)
            bound = _held_out_bound(source_keys, name)
            valid = list(compress(self._examples, (source_keys < bound).tobytes()))
            self._trained_on = (source_keys >= bound).tobytes()
            held_sources = {example.source for example in valid}
            self.sample = [example for example in sample.kept if example.source not in held_sources]
            self.size -= len(valid)
        self.valid = list(valid)

    def __iter__(self) -> Iterator[Example]:
        return iter(self._examples) if self._trained_on is None else compress(self._examples, self._trained_on)

    def by_name(self) -> dict[str, Iterable[Example]]:
        """All the examples, for one pass, under the name of the data that they come from. Those to train on lead."""
        if self.valid_name == self.name:
            return {self.name: chain(self, self.valid)}
        return {self.name: self, self.valid_name: self.valid}


class _Reservoir:
    """A uniform sample of a stream, bounded in examples and in characters (Vitter 1985)."""

    def __init__(self) -> None:
        self.kept: list[Example] = []
        self.offered = 0
        self._characters = 0
        self._random = random.Random(0)

    def offer(self, example: Example) -> None:
        self.offered += 1
        if len(self.kept) < _SAMPLE_EXAMPLES and self._characters < _SAMPLE_CHARACTERS:
            self.kept.append(example)
            self._characters += len(example.source) + len(example.target or "")
        elif (slot := int(self._random.random() * self.offered)) < len(self.kept):
            self.kept[slot] = example


def _identity(example: Example) -> bytes:
    target = example.target or ""
    second = "" if example.second_source is None else f"\0{example.second_source}\0{example.supports or ''}"
    return f"{len(example.source)} {len(target)} {example.source}{target}{example.features or ''}{second}\n".encode()


def _shared_folder(examples: Iterable[Example]) -> str:
    levels = zip(*{Path(example.source).parent.parts for example in examples}, strict=False)
    return str(Path(*(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))))


def _source_key(source: str) -> int:
    """Equal sources share a key, and so a side of the split, whatever their order and the seed."""
    return int.from_bytes(hashlib.blake2b(source.encode(), digest_size=8).digest())


def _held_out_bound(keys: np.ndarray, name: str) -> np.uint64:
    """Sources with a key below this are held out: the quota at most, or else one source."""
    quota = min(int(len(keys) * _HELD_OUT_SHARE), _HELD_OUT_AT_MOST)
    later = keys[keys > keys.min()]
    if not len(later):
        raise SeqlensError(
            f"{name} has only one distinct source, so nothing can be held out for validation. "
            "Add more pairs, or give --valid."
        )
    return max(np.partition(keys, quota)[quota], later.min())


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
