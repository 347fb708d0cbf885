"""Prepares the user's parallel corpus for the translation experiment: short, lower-case, tokenised pairs."""

import hashlib
import random
from collections.abc import Iterator
from pathlib import Path

import regex

from seqlens.core.errors import SeqlensError
from seqlens.core.files import json_line, replacing, write_text
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.data.readers import Data, Dataset, ReadOptions, open_data
from seqlens.data.tasks import Pair
from seqlens.workflows.inputs import warn_of

_TOKEN = regex.compile(r"\w+|[^\w\s]")
_INVISIBLE = regex.compile(r"\p{Cf}")
_MAX_TOKENS = 15
# Sources are hashed into buckets. Those that are not for testing or validation are for training.
_BUCKETS = 100
_TEST_BUCKETS = range(4)
_VALID_BUCKETS = range(4, 5)
_MAX_TEST_PAIRS = 4000  # the 200th word must occur often enough to have an input component
_MAX_VALID_PAIRS = 500


def tokenised(text: str) -> list[str]:
    """Split a text into lower-case words and single marks of punctuation, without invisible format characters."""
    text = _INVISIBLE.sub("", text)
    return _TOKEN.findall(text.lower())


class PreparedCorpus:
    """A folder with training, validation and test pairs. Pairs that share a source are all in the same file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.train = folder / "train.jsonl"
        self.valid = folder / "valid.jsonl"
        self.test = folder / "test.jsonl"
        self._digest_file = folder / "digest.txt"  # written last, so it shows that the others are complete

    def exists(self) -> bool:
        return self._digest_file.is_file()

    def prepare(self, data: Data, reading: ReadOptions, has_models: bool) -> None:
        """Write the three files from `data`. If there are models of the present corpus, another one is refused."""
        dataset = open_data(data, reading)
        digest = hashlib.blake2b(digest_size=16)
        held_out: list[tuple[int, Pair]] = []
        # An error inside this block leaves any earlier training file as it was.
        with replacing(self.train) as train_file:
            for pair in _short_pairs(dataset):
                line = _json_line(pair).encode()
                digest.update(line)
                bucket = _bucket(pair[0])
                if bucket in _TEST_BUCKETS or bucket in _VALID_BUCKETS:
                    held_out.append((bucket, pair))
                else:
                    train_file.write(line)

            random.Random(0).shuffle(held_out)
            test = [pair for bucket, pair in held_out if bucket in _TEST_BUCKETS]
            valid = [pair for bucket, pair in held_out if bucket in _VALID_BUCKETS]
            if train_file.tell() == 0 or not test or not valid:
                raise SeqlensError(
                    f"{dataset.name} has too few pairs of at most {_MAX_TOKENS} tokens to hold some out. "
                    "Give a corpus with a thousand or more."
                )
            if has_models:
                self._check_unchanged(digest.hexdigest())

        warn_of(dataset)
        write_text(self.valid, "".join(map(_json_line, valid[:_MAX_VALID_PAIRS])))
        write_text(self.test, "".join(map(_json_line, test[:_MAX_TEST_PAIRS])))
        write_text(self._digest_file, digest.hexdigest())
        log.info("Prepared %s in %s.", dataset.name, self.folder)

    def _check_unchanged(self, digest: str) -> None:
        if self.exists() and self._digest_file.read_text(encoding="utf-8") != digest:
            raise SeqlensError(
                f"{self.folder.parent} holds translation models of another corpus. "
                f"Leave {option('corpus')} out to go on with those, or choose another {option('out')}."
            )


def _short_pairs(dataset: Dataset) -> Iterator[Pair]:
    """Yield the tokenised pairs in which neither side is empty or too long."""
    for example in dataset:
        source = tokenised(example.source)
        target = tokenised(example.target or "")
        if source and target and max(len(source), len(target)) <= _MAX_TOKENS:
            yield " ".join(source), " ".join(target)


def _bucket(source: str) -> int:
    hashed = hashlib.blake2b(source.encode(), digest_size=4).digest()
    return int.from_bytes(hashed) % _BUCKETS


def _json_line(pair: Pair) -> str:
    source, target = pair
    return json_line({"source": source, "target": target}) + "\n"
