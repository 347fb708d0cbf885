"""A parallel corpus as section A.3 prepares it: lower case, punctuation apart, and no long sentences."""

import hashlib
import random
from collections.abc import Iterator
from pathlib import Path

import regex

from seqlens.core.errors import SeqlensError
from seqlens.core.files import json_line, replacing, write_text
from seqlens.core.log import log
from seqlens.data.readers import Data, Dataset, ReadOptions, open_data
from seqlens.data.tasks import Pair
from seqlens.workflows.model import warn_of

_TOKEN = regex.compile(r"\w+|[^\w\s]")
_INVISIBLE = regex.compile(r"\p{Cf}")
_LONGEST = 15
_TEST_BELOW, _VALID_BELOW = 4, 5  # of 100 equal lots of sources
_TEST_PAIRS, _VALID_PAIRS = 4000, 500  # the 200th word must occur often enough to have an input component


def tokenised(text: str) -> list[str]:
    return _TOKEN.findall(_INVISIBLE.sub("", text).lower())


class PreparedCorpus:
    """Three files in a folder. Pairs with one source are all in one of them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.train, self.valid, self.test = (folder / f"{name}.jsonl" for name in ("train", "valid", "test"))
        self._digest = folder / "digest.txt"  # written last

    def exists(self) -> bool:
        return self._digest.is_file()

    def prepare(self, data: Data, reading: ReadOptions, has_models: bool) -> None:
        """A corpus that models were trained on is never replaced."""
        dataset, digest, held = open_data(data, reading), hashlib.blake2b(digest_size=16), list[tuple[int, Pair]]()
        with replacing(self.train) as file:
            for pair in _short_pairs(dataset):
                digest.update(line := _line(pair).encode())
                lot = int.from_bytes(hashlib.blake2b(pair[0].encode(), digest_size=4).digest()) % 100
                if lot < _VALID_BELOW:
                    held.append((lot, pair))
                else:
                    file.write(line)
            random.Random(0).shuffle(held)
            test = [pair for lot, pair in held if lot < _TEST_BELOW][:_TEST_PAIRS]
            valid = [pair for lot, pair in held if lot >= _TEST_BELOW][:_VALID_PAIRS]
            if not (file.tell() and test and valid):
                raise SeqlensError(
                    f"{dataset.name} has too few pairs of at most {_LONGEST} tokens to hold some out. "
                    "Give a corpus with a thousand or more."
                )
            if has_models and self.exists() and self._digest.read_text(encoding="utf-8") != digest.hexdigest():
                raise SeqlensError(
                    f"{self.folder.parent} holds translation models of another corpus. "
                    "Leave --corpus out to go on with those, or choose another --out."
                )
        warn_of(dataset)
        write_text(self.valid, "".join(map(_line, valid)))
        write_text(self.test, "".join(map(_line, test)))
        write_text(self._digest, digest.hexdigest())
        log.info("Prepared %s in %s.", dataset.name, self.folder)


def _short_pairs(dataset: Dataset) -> Iterator[Pair]:
    for example in dataset:
        source, target = tokenised(example.source), tokenised(example.target or "")
        if 0 < len(source) <= _LONGEST and 0 < len(target) <= _LONGEST:
            yield " ".join(source), " ".join(target)


def _line(pair: Pair) -> str:
    return json_line({"source": pair[0], "target": pair[1]}) + "\n"
