"""All that comes before a network's first step. The folder is touched only once every check has passed.

A run is new, fine-tuned or resumed. Each way leaves the specification and the tokenised corpus in the folder of every
network that is to be trained.
"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log, only_errors
from seqlens.core.option_names import setting
from seqlens.data.augment import with_variants
from seqlens.data.corpus import Corpus, has_corpus, write_corpus
from seqlens.data.splits import DataSplits
from seqlens.data.task_spec import TaskSpec
from seqlens.data.too_long import remedy_for_long_pairs, warn_of_long_pairs
from seqlens.inference.controls.rewritten import rewritten_kinds
from seqlens.metrics.familiarity import TargetCounts
from seqlens.models.network import Network
from seqlens.workflows.config import Table
from seqlens.workflows.folder.clear import clear_folder, remove_restarts
from seqlens.workflows.folder.confidence import save_target_counts
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.neural import trained_members
from seqlens.workflows.folder.spec import ModelSpec
from seqlens.workflows.train.configure import configure_fine_tuning, configure_new, configure_resumed
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.initialize import fit_parts_to_data, new_network
from seqlens.workflows.train.lexicon import check_same_wordlist, gather_wordlist, save_lexicon
from seqlens.workflows.train.options import TrainOptions
from seqlens.workflows.train.resume import missing_checkpoint
from seqlens.workflows.train.transfer import copy_encoder
from seqlens.workflows.train.vocabulary import source_growth, target_growth

_COUNTED_TOKENS = 600_000  # of the targets, for their n-grams


class Member(NamedTuple):
    """One network of a run, which has several if it is an ensemble. It is on the CPU, and ready to train."""

    folder: ModelFolder
    spec: ModelSpec
    network: Network
    learns_held_out: bool


def prepare(options: TrainOptions, data: TrainData) -> list[Member]:
    """Return the networks to train. The first has the options' folder, and the specification of the whole model."""
    if options.resumes_weights:
        first = _prepare_resumed(options, data)
    else:
        if options.resume:
            log.info("%s holds nothing to resume, so the run starts anew.", options.folder.path)
        first = _prepare_new(options, data)
    with only_errors():  # all that there is to say of the data has been said
        later = [_prepare_later(first, number, data) for number in range(2, first.spec.config.training.ensemble + 1)]
    return [first, *later]


def _prepare_new(options: TrainOptions, data: TrainData) -> Member:
    if options.init is None:
        spec = configure_new(options, data)
    elif _gives_only_encoder(options.init.folder.task(), options.task):
        spec = configure_new(options, data, encoder_from=options.init.folder.read_spec())
    else:
        spec = configure_fine_tuning(options, data, options.init.folder.read_spec())
    if data.generator:
        spec = replace(spec, provenance=spec.provenance._replace(pairs=0))
    if options.init is not None:
        spec = replace(spec, provenance=spec.provenance._replace(init=options.init.name))
    base = _read_base(spec, 1)
    network = new_network(spec)
    _check_lengths(spec, data.splits)
    wordlist = gather_wordlist(options, data, spec.config)

    folder = options.folder
    clear_folder(folder, data.files)
    folder.save_spec(spec)  # first, so that the folder is known as ours if the run is killed
    data.save_held_out(folder)
    save_lexicon(folder, data, spec.config, wordlist)
    corpus = tokenize(folder.checkpoint_folder, spec, data)
    if spec.config.task.target == "sequence" and not spec.config.task.is_text_only:
        save_target_counts(folder, TargetCounts.of(corpus.sampled_targets(_COUNTED_TOKENS)))

    search = spec.config.search.fitted(corpus.source_lengths, corpus.target_lengths)
    if spec.config.task.reads_plain_pairs and spec.config.tokens.target.units == "words":
        search = search.without_copying(rewritten_kinds(data.splits.sample))
    spec = replace(spec, config=spec.config.model_copy(update={"search": search}))
    folder.save_spec(spec)
    _set_first_weights(network, spec, corpus, base)
    return Member(folder, spec, network, learns_held_out=False)


def _prepare_resumed(options: TrainOptions, data: TrainData) -> Member:
    folder = options.folder
    if not folder.checkpoint_file.exists() and not has_corpus(folder.checkpoint_folder):
        raise missing_checkpoint(folder)
    spec = configure_resumed(options, data, folder.read_spec())
    check_same_wordlist(options, data, spec.config)
    remove_restarts(folder, data.files)  # a run that was killed while it removed them has left some
    return _reopen(folder, spec, data, 1, learns_held_out=False)


def _prepare_later(first: Member, number: int, data: TrainData) -> Member:
    """Prepare a later network of an ensemble. Its folder is a model of its own, with another seed."""
    training = first.spec.config.training
    learns_held_out = data.learns_held_out(training)
    changes: Table = {"seed": (training.seed + number - 1) % 2**32, "ensemble": 1, "learn_held_out": False}
    if learns_held_out:
        changes["keep"] = "last"
    config = first.spec.config.model_copy(update={"training": training.model_copy(update=changes)})
    spec = replace(first.spec, config=config)
    folder = first.folder.member(number)
    if not folder.checkpoint_file.exists():
        clear_folder(folder, data.files)
        folder.save_spec(spec)
    return _reopen(folder, spec, data, number, learns_held_out)


def _reopen(folder: ModelFolder, spec: ModelSpec, data: TrainData, number: int, learns_held_out: bool) -> Member:
    """Prepare a network whose folder has its specification. Any checkpoint there is restored later."""
    if not has_corpus(folder.checkpoint_folder):
        tokenize(folder.checkpoint_folder, spec, data, learns_held_out)
    if folder.checkpoint_file.exists():
        return Member(folder, spec, spec.build(), learns_held_out)
    network = new_network(spec)
    _set_first_weights(network, spec, Corpus(folder.checkpoint_folder), _read_base(spec, number))
    return Member(folder, spec, network, learns_held_out)


def _read_base(spec: ModelSpec, number: int) -> tuple[ModelSpec, Network] | None:
    """Read the network of the `init` model that one network of this run starts from. An ensemble's take turns."""
    if spec.provenance.init is None:
        return None
    members = trained_members(ModelFolder(spec.provenance.init))
    folder, base_spec = members[(number - 1) % len(members)]
    return base_spec, folder.read_network(base_spec)


def _set_first_weights(
    network: Network, spec: ModelSpec, corpus: Corpus, base: tuple[ModelSpec, Network] | None
) -> None:
    fit_parts_to_data(network, spec, corpus)
    if base is None:
        return
    base_spec, base_network = base
    vocabularies = (base_spec.tokenizers, spec.tokenizers)
    if _gives_only_encoder(base_spec.config.task, spec.config.task):
        copy_encoder(network, base_network, source_growth(*vocabularies))
    else:
        network.inherit(base_network, source_growth(*vocabularies), target_growth(*vocabularies))


def _gives_only_encoder(base: TaskSpec, task: TaskSpec) -> bool:
    """Return whether a model of text alone is to start a model of pairs, which can take only its encoder."""
    return base.is_text_only and not task.is_text_only


def tokenize(folder: Path, spec: ModelSpec, data: TrainData, with_held_out: bool = False) -> Corpus:
    """Write the training examples into a folder as token ids, and log what was left out or read as unknown."""
    training = spec.config.training
    examples = with_variants(
        data.epoch(training, with_held_out), data.splits.sample, training.copy_variants, training.seed
    )
    omitted = write_corpus(folder, examples, spec.tokenizers, training.max_tokens)
    long_lengths = omitted.long_lengths[:: 1 + training.copy_variants]  # each pair is followed by its variants
    corpus_size = data.splits.size + (data.main_repeats(training) - 1) * data.main.size
    warn_of_long_pairs(long_lengths, corpus_size, training.max_tokens, omitted.first_lines)
    if omitted.unknown_tokens:
        message = f"{omitted.unknown_tokens:,} training tokens are outside the vocabulary and are read as unknown."
        segmenters = [spec.config.tokens.source, spec.config.tokens.target]
        drops_rare_tokens = all(segmenter.min_count > 1 for segmenter in segmenters if segmenter.units != "labels")
        if drops_rare_tokens:
            log.info(message)
        else:
            log.warning(message)
    return Corpus(folder)


def _check_lengths(spec: ModelSpec, splits: DataSplits) -> None:
    def longer_side(example: Example) -> int:
        source = spec.tokenizers.encode_source(example)
        target = spec.tokenizers.encode_target(example)
        return max(len(source), len(target)) - 1  # without the end token

    limit = spec.config.training.max_tokens
    if all(longer_side(example) > limit for example in splits):
        remedy = remedy_for_long_pairs(list(map(longer_side, splits.sample)))
        raise SeqlensError(
            f"Every training pair has a side of over {limit:,} tokens. {remedy} "
            f"Larger tokens also help, as with {setting('tokens.source', 'bpe')}."
        )
    for example in splits.valid:
        length = longer_side(example)
        if length > MAX_TOKENS:
            raise SeqlensError(
                f"The validation pair on line {example.line} has {length:,} tokens, and the limit is "
                f"{MAX_TOKENS:,}. Shorten or remove it."
            )
