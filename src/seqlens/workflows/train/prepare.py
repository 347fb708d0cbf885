"""All that comes before the first step. The folder is touched only once every check has passed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.data.augment import with_variants
from seqlens.data.corpus import Corpus, has_corpus, write_corpus
from seqlens.data.readers import Columns, Data, Dataset, ReadOptions, open_data
from seqlens.data.splits import DataSplits
from seqlens.data.tasks import Task
from seqlens.models.network import Network
from seqlens.training.distributed import Distributed
from seqlens.workflows.folder.layout import ModelFolder, ModelSpec
from seqlens.workflows.folder.lock import clear
from seqlens.workflows.model import check_prefix, warn_of, with_prefix
from seqlens.workflows.train.configure import plan_fine_tuning, plan_new, plan_resumption
from seqlens.workflows.train.initialize import fit_parts_to_data, start_network, take_encoder
from seqlens.workflows.train.options import Request

_TASK_SAMPLE, _TASK_VALID = 2000, 500


@dataclass(frozen=True)
class _Prefixed:
    dataset: Dataset
    prefix: str

    def __iter__(self) -> Iterator[Example]:
        return (with_prefix(example, self.prefix) for example in self.dataset) if self.prefix else iter(self.dataset)


@dataclass(frozen=True)
class TrainData:
    data: DataSplits
    columns: Columns
    held_out: bool  # the validation pairs were taken from the training data
    files: list[Path]
    task: Task | None = None  # generates the pairs to train on; `data` is then a sample of them
    prefix: str = ""

    def save_held_out(self, folder: ModelFolder) -> None:
        """Without the prefix, which whatever reads them puts on again."""
        if self.held_out:
            given = (replace(each, source=each.source.removeprefix(self.prefix)) for each in self.data.valid)
            folder.save_held_out(given, self.files)


def read_material(
    data: Data | Task, valid: Data | None, reading: ReadOptions, prefix: str, expected: Columns | None = None
) -> TrainData:
    check_prefix(prefix, expected or Columns())
    if (
        isinstance(data, Task)
        and expected is not None
        and (expected.own_target or expected.files or expected.second_source)
    ):
        raise SeqlensError("A task generates plain pairs, which this model does not read. Choose another preset.")
    if isinstance(data, Task):
        sample = open_data([*data.pieces(), *data.pairs(_TASK_SAMPLE, "sample")], ReadOptions())
        checked = open_data(list(data.pairs(_TASK_VALID, "validation")) if valid is None else valid, reading)
        surveyed = DataSplits(_Prefixed(sample, prefix), list(_Prefixed(checked, prefix)), data.kind)
        log.info(f"Pairs: {data.kind}, generated as they are needed; {len(surveyed.valid):,} to validate")
        return TrainData(surveyed, sample.columns, valid is None, [], data, prefix)
    training_set, valid_examples, valid_name = open_data(data, reading, remembered=expected), None, None
    columns = replace(training_set.columns, usual=expected.names if expected else {})
    if valid is not None:
        valid_set = open_data(valid, reading, remembered=columns)
        valid_examples, valid_name = list(_Prefixed(valid_set, prefix)), valid_set.name
        warn_of(valid_set)
    surveyed = DataSplits(_Prefixed(training_set, prefix), valid_examples, training_set.name, valid_name, columns.files)
    warn_of(training_set)
    kind = "Texts" if training_set.columns.own_target else "Pairs"
    log.info(
        f"{kind}: {surveyed.size:,} to train on, {len(surveyed.valid):,} {'' if valid else 'held out '}to validate"
    )
    if surveyed.overlap:
        log.warning(
            f"{surveyed.overlap:,} of the validation inputs are also in the training data, "
            "so the validation score may be too high."
        )
    given = [item for each in (data, valid) for item in (each[:2] if isinstance(each, list | tuple) else [each])]
    files = [Path(item).resolve() for item in given if isinstance(item, str | Path)]
    return TrainData(surveyed, columns, valid is None, files, prefix=prefix)


@dataclass(frozen=True)
class Prepared:
    spec: ModelSpec
    network: Network
    resumes: bool
    new_budget: bool = False


def prepare(
    request: Request,
    material: TrainData,
    folder: ModelFolder,
    distributed: Distributed,
    base: ModelFolder | None,
    resume: bool,
) -> Prepared:
    if resume and (folder.checkpoint_file.exists() or folder.weights_file.exists()):
        return _prepare_resumption(request, material, folder)
    if resume:
        log.info("%s holds nothing to resume, so the run starts anew.", folder.path)
    inherited = base.read_spec() if base else None
    is_new = inherited is None or (inherited.columns.own_target and not material.columns.own_target)
    if base is None or inherited is None or is_new:
        spec = plan_new(request, material.data, material.columns, distributed, inherited)
        network = start_network(spec)
    else:
        spec = plan_fine_tuning(request, material.data, material.columns, distributed, inherited)
        network = base.read_network(spec)
    pretrained = base.read_network(inherited) if base and inherited and is_new else None
    _check_lengths(spec, material.data)
    if material.task:
        spec = replace(spec, pairs=0)

    clear(folder, material.files)
    folder.save_spec(spec)
    material.save_held_out(folder)
    corpus = tokenize(folder.checkpoint_folder, spec, material.data)
    if is_new:
        fit_parts_to_data(network, spec, corpus)
    if pretrained:
        take_encoder(network, pretrained)
    search = spec.config.search.fitted(corpus.source_lengths, corpus.target_lengths)
    spec = replace(spec, config=spec.config.model_copy(update={"search": search}))
    folder.save_spec(spec)
    return Prepared(spec, network, resumes=False)


def _prepare_resumption(request: Request, material: TrainData, folder: ModelFolder) -> Prepared:
    # The corpus without a checkpoint means a run that was killed during its very first save.
    if not folder.checkpoint_file.exists() and not has_corpus(folder.checkpoint_folder):
        raise SeqlensError(
            f"{folder.checkpoint_file} is missing, so the run cannot go on. "
            f"To train the model further, use --init {folder.path} with another --out."
        )
    saved = folder.read_spec()
    spec = plan_resumption(request, material.data, folder, saved)
    new_budget = spec.config.training.budget != saved.config.training.budget
    if not has_corpus(folder.checkpoint_folder):
        tokenize(folder.checkpoint_folder, spec, material.data)
    if folder.checkpoint_file.exists():
        return Prepared(spec, spec.build(), True, new_budget)
    network = start_network(spec)
    fit_parts_to_data(network, spec, Corpus(folder.checkpoint_folder))
    return Prepared(spec, network, False, new_budget)


def tokenize(folder: Path, spec: ModelSpec, data: DataSplits) -> Corpus:
    training = spec.config.training
    limit = training.max_tokens
    examples = with_variants(data, data.sample, training.copy_variants, training.seed)
    omitted = write_corpus(folder, examples, spec.tokenizers, limit)
    if omitted.too_long:
        log.warning(
            f"Left out of training: {omitted.too_long:,} pairs with a side of over {limit:,} tokens (first on lines "
            f"{', '.join(map(str, omitted.first_lines))}). --set training.max_tokens=N raises the limit."
        )
    if omitted.unknown_tokens:
        rare_only = all(segmenter.min_count > 1 for _, segmenter in spec.config.tokens if segmenter.units != "labels")
        (log.info if rare_only else log.warning)(
            f"{omitted.unknown_tokens:,} training tokens are outside the vocabulary and are read as unknown."
        )
    return Corpus(folder)


def _check_lengths(spec: ModelSpec, data: DataSplits) -> None:
    def length(example: Example) -> int:
        tokenizers = spec.tokenizers
        return max(len(tokenizers.encode_source(example)), len(tokenizers.encode_target(example))) - 1

    limit = spec.config.training.max_tokens
    if all(length(example) > limit for example in data):
        raise SeqlensError(
            f"Every training pair has a side of over {limit:,} tokens. Raise the limit with "
            "--set training.max_tokens=N, or use larger tokens, as with --set tokens.source=bpe."
        )
    for example in data.valid:
        if length(example) > MAX_TOKENS:
            raise SeqlensError(
                f"The validation pair on line {example.line} has {length(example):,} tokens, and the limit is "
                f"{MAX_TOKENS:,}. Shorten or remove it."
            )
