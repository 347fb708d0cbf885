"""Reading the data of a run, and splitting it into training and validation examples."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.data.readers import Columns, Data, Dataset, ReadOptions, open_data
from seqlens.data.readers.columns.profile import is_text
from seqlens.data.readers.sniff.json_sniff import starts_as_object
from seqlens.data.readers.tables.preview import mostly
from seqlens.data.readers.text.tally import excerpt
from seqlens.data.splits import DataSplits
from seqlens.data.task_spec import TaskSpec
from seqlens.data.tasks import GeneratedTask
from seqlens.inference.answering import with_prefix
from seqlens.training.config import TrainingConfig
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.spec import Provenance
from seqlens.workflows.inputs import check_prefix, warn_of
from seqlens.workflows.train.related import Joined, split_related
from seqlens.workflows.train.resume import cannot_resume

# How many pairs of a generated task are drawn to choose the tokens, and to validate.
_GENERATED_SAMPLE = 2000
_GENERATED_VALID = 500
_FIRST_EXAMPLES = 500
_CHARACTERS_SHOWN = 100


@dataclass(frozen=True)
class TrainData:
    """The data of a run.

    Attributes:
        splits: All the training examples and the validation examples, each with the prefix before its source.
        main: The same without the related pairs.
        columns: The columns that were read.
        is_held_out: Whether the validation examples were taken from the training data.
        files: The resolved paths that were read, which the run must not replace.
        generator: The task that generates the training pairs, if any. `splits` then has only a sample of them.
        prefix: The text before each source.
        related: Each set of related pairs, with a few that are held out.
        main_files: Those of `files` that hold the main training examples.
    """

    splits: DataSplits
    main: DataSplits
    columns: Columns
    is_held_out: bool
    files: list[Path]
    generator: GeneratedTask | None = None
    prefix: str = ""
    related: Sequence[DataSplits] = ()
    main_files: Sequence[Path] = ()

    def learns_held_out(self, training: TrainingConfig) -> bool:
        """Return whether some networks learn from the validation examples. They never do from the user's own."""
        return training.learns_held_out and self.is_held_out and self.generator is None

    def all_learned(self, training: TrainingConfig) -> Iterable[Example]:
        """Return each example that any network learns from, for one pass."""
        if self.learns_held_out(training):
            return chain(self.splits, self.splits.valid)
        return self.splits

    def epoch(self, training: TrainingConfig, with_held_out: bool) -> Iterator[Example]:
        """Yield the examples that make up an epoch, the main ones as often as their share asks."""
        for _ in range(self.main_repeats(training)):
            main = chain(self.main, self.main.valid if with_held_out else ())
            yield from dict.fromkeys(main) if training.remember else main
        for related in self.related:
            yield from related

    def main_repeats(self, training: TrainingConfig) -> int:
        related_size = self.splits.size - self.main.size
        wanted = related_size * training.main_share / (1 - training.main_share)
        return max(1, round(wanted / self.main.size))

    def provenance(self, preset: str) -> Provenance:
        """Return what config.json records of this data."""
        # A pipe cannot be read again, and a name that is not valid UTF-8 cannot be written as JSON.
        files = tuple(os.fsencode(file).decode(errors="replace") for file in self.main_files if file.is_file())
        return Provenance(preset, self.columns, self.splits.fingerprint, self.splits.size, files=files)

    def save_held_out(self, folder: ModelFolder) -> None:
        """Save the held-out examples, if any. The prefix is taken off, since whatever reads them puts it on again."""
        if not self.is_held_out:
            return
        examples = [replace(example, source=example.source.removeprefix(self.prefix)) for example in self.splits.valid]
        folder.save_held_out(examples, self.files)

    def check_unchanged(self, saved: Provenance, folder: ModelFolder) -> None:
        """Refuse to resume a run on other data than it was started with."""
        if self.splits.fingerprint != saved.fingerprint:
            raise cannot_resume(f"The data is not what {folder.path} was trained and validated on.")


@dataclass(frozen=True)
class _Prefixed:
    """Puts a prefix before each source of a dataset. Unlike a generator, it can be gone through many times."""

    dataset: Dataset
    prefix: str

    def __iter__(self) -> Iterator[Example]:
        if not self.prefix:
            return iter(self.dataset)
        return (with_prefix(example, self.prefix) for example in self.dataset)


def read_train_data(
    data: Data | GeneratedTask,
    valid: Data | None,
    reading: ReadOptions,
    prefix: str,
    task: TaskSpec,
    splits_by_prefix: bool = True,
) -> TrainData:
    """Read the data that `train` was given, in the columns that the task calls for, and log what was found.

    Without `splits_by_prefix`, the same pairs are held out whatever the prefix. Stored runs of our own networks have
    been split with it, and must resume alike.
    """
    check_prefix(prefix, task)
    if not isinstance(data, GeneratedTask):
        return _read_examples(data, valid, reading, prefix, task, splits_by_prefix)
    if not task.reads_plain_pairs:
        raise SeqlensError("A task generates plain pairs, which this model does not read. Choose another preset.")
    return _sample_generator(data, valid, reading, prefix)


def with_related(data: TrainData, also: Sequence[Data], reading: ReadOptions, tagged: bool) -> TrainData:
    """Add sets of related pairs, which are read in the columns of the main data."""
    if not also:
        return data
    if data.generator is not None:
        raise SeqlensError(f"A task generates all of its pairs. Leave {option('also')} out.")
    related = []
    files = list(data.files)
    for number, pairs in enumerate(also, 1):
        for path in set(paths_in(pairs)).intersection(files):
            raise SeqlensError(f"{path} is given twice. {option('also')} is for other pairs than those of the run.")
        files += paths_in(pairs)
        dataset = open_data(pairs, reading, remembered=data.columns)
        related.append(split_related(dataset, number, data.main, data.prefix, tagged))
    main = data.main
    splits = DataSplits(Joined([main, *related]), main.valid, main.name, main.valid_name, data.columns.files)
    return replace(data, splits=splits, files=files, related=related)


def _read_examples(
    data: Data, valid: Data | None, reading: ReadOptions, prefix: str, task: TaskSpec, splits_by_prefix: bool
) -> TrainData:
    train_set = open_data(data, reading, remembered=task.columns)
    usual_names = task.columns.names if task.columns else {}
    first_examples = list(islice(train_set, _FIRST_EXAMPLES))
    by_number = not _is_two_texts(train_set, first_examples)
    json_sources = mostly(starts_as_object(example.source) for example in first_examples)
    columns = replace(train_set.columns, usual=usual_names, by_number=by_number, json_sources=json_sources)
    if train_set.is_guess or _inherits_columns(columns, reading, task):
        show_first(train_set, first_examples[0])
    valid_examples = None
    valid_name = None
    if valid is not None:
        valid_set = open_data(valid, reading, remembered=columns)
        valid_examples = list(_Prefixed(valid_set, prefix))
        valid_name = valid_set.name
        if valid_set.is_guess:
            show_first(valid_set, valid_examples[0])
        warn_of(valid_set)
    ignored = "" if splits_by_prefix else prefix
    splits = DataSplits(
        _Prefixed(train_set, prefix), valid_examples, train_set.name, valid_name, task.reads_files, ignored
    )
    warn_of(train_set)

    kind = "Texts" if task.is_text_only else "Pairs"
    purpose = "held out to validate" if valid is None else "to validate"
    log.info(f"{kind}: {splits.size:,} to train on, {len(splits.valid):,} {purpose}")
    if splits.overlap:
        log.warning(
            f"{splits.overlap:,} of the validation inputs are also in the training data, "
            "so the validation score may be too high."
        )
    files = paths_in(data) + paths_in(valid)
    return TrainData(splits, splits, columns, valid is None, files, prefix=prefix, main_files=paths_in(data))


def _is_two_texts(dataset: Dataset, examples: list[Example]) -> bool:
    """Return whether the data is a text and then its target, which says nothing of where a wider table has them."""
    columns = dataset.columns
    if dataset.has_other_columns or (columns.source, columns.target) != (1, 2) or columns.features is not None:
        return False
    sources = [example.source for example in examples]
    targets = [example.target or "" for example in examples]
    return columns.second_source is None and is_text(sources) and is_text(targets)


def _inherits_columns(columns: Columns, reading: ReadOptions, task: TaskSpec) -> bool:
    """Return whether an earlier run's choice of columns decides how this data is read."""
    if task.known_columns is None or reading.columns or not task.reads_plain_pairs:
        return False
    return (columns.source, columns.target) not in [(1, 2), ("source", "target")]


def show_first(dataset: Dataset, example: Example) -> None:
    """Log an example as it was read, so that a wrong choice of columns shows before any time is spent."""
    parts = {"source": example.source, "second source": example.second_source, "features": example.features}
    if not dataset.columns.own_target:
        parts["target"] = example.target
    shown = ", ".join(f"{name} {excerpt(text, _CHARACTERS_SHOWN)}" for name, text in parts.items() if text is not None)
    kind = "text" if dataset.columns.own_target else "pair"
    log.info("First %s of %s, %s %d: %s", kind, dataset.name, dataset.unit, example.line, shown)


def _sample_generator(generator: GeneratedTask, valid: Data | None, reading: ReadOptions, prefix: str) -> TrainData:
    is_held_out = valid is None
    if valid is None:
        valid = list(generator.pairs(_GENERATED_VALID, "validation"))
    sample = open_data([*generator.pieces(), *generator.pairs(_GENERATED_SAMPLE, "sample")], ReadOptions())
    valid_examples = list(_Prefixed(open_data(valid, reading), prefix))
    splits = DataSplits(_Prefixed(sample, prefix), valid_examples, generator.kind)
    log.info(f"Pairs: {generator.kind}, generated as they are needed; {len(splits.valid):,} to validate")
    return TrainData(splits, splits, sample.columns, is_held_out, paths_in(valid), generator, prefix)


def paths_in(data: Data | None) -> list[Path]:
    """Return the resolved paths of the one or two files that some data names."""
    items = data[:2] if isinstance(data, list | tuple) else [data]
    return [Path(item).resolve() for item in items if isinstance(item, str | Path)]
