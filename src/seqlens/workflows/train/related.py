"""Related pairs that a run learns from besides its main data, such as those of a sister language."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TypeGuard

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.data.readers import Data, Dataset
from seqlens.data.splits import DataSplits
from seqlens.data.tokens.tokenizers import related_tag
from seqlens.inference.answering import with_prefix
from seqlens.workflows.inputs import warn_of


def list_related(also: Data | Sequence[Data] | None, main: object) -> list[Data]:
    """Return each set of related pairs. Paths are taken in twos if the main data is two files too."""
    if also is None:
        return []
    if not isinstance(also, list | tuple):
        return [also]
    if not also:
        return []
    if not _are_paths(also):
        is_one_set = all(map(_is_row, also))
        return [also] if is_one_set else list(also)
    if not (_are_paths(main) and len(main) == 2):
        return list(also)
    if len(also) % 2:
        raise SeqlensError(
            f"The data is two parallel files, so {option('also')} takes its files in twos: sources, then targets."
        )
    return [list(also[index : index + 2]) for index in range(0, len(also), 2)]


def _are_paths(items: object) -> TypeGuard[Sequence[str | Path]]:
    return isinstance(items, list | tuple) and all(isinstance(item, str | Path) for item in items)


def _is_row(item: object) -> bool:
    if isinstance(item, list):
        return all(isinstance(cell, str) for cell in item)
    return isinstance(item, tuple | dict | Example)


@dataclass(frozen=True)
class _Marked:
    """The examples of a related dataset as they are trained on. It can be gone through many times."""

    dataset: Dataset
    prefix: str
    tag: str | None
    left_out: frozenset[Example]

    def __iter__(self) -> Iterator[Example]:
        for row in self.dataset:
            example = with_prefix(row, self.prefix)
            if example in self.left_out:
                continue
            if self.tag is not None:
                example = replace(example, features=";".join(filter(None, [example.features, self.tag])))
            yield example


def split_related(dataset: Dataset, number: int, main: DataSplits, prefix: str, tagged: bool) -> DataSplits:
    """Read one set of related pairs, and hold some out for a score of its own.

    Args:
        dataset: The pairs.
        number: Their place among the related sets, from 1.
        main: The main data. A pair that it is validated on is left out, or its score would flatter.
        prefix: The text before each source.
        tagged: Whether each example gets a feature that names its set. The main data needs none, so nor do new inputs.
    """
    valid = frozenset(main.valid)
    tag = related_tag(number) if tagged else None
    splits = DataSplits(_Marked(dataset, prefix, tag, valid), None, dataset.name, None, dataset.columns.files)
    warn_of(dataset)
    log.info(f"Related pairs: {splits.size:,} to train on, {len(splits.valid):,} held out, from {dataset.name}")
    shared = sum(with_prefix(example, prefix) in valid for example in dataset)
    if shared:
        log.info(f"Left out of those, since the main data is validated on them: {shared:,}")
    return splits


@dataclass(frozen=True)
class Joined:
    """The training examples of several sets, one set after another. It can be gone through many times."""

    parts: Sequence[DataSplits]

    def __iter__(self) -> Iterator[Example]:
        return chain.from_iterable(self.parts)
