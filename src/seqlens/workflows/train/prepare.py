"""All that comes before a network's first step. The folder is touched only once every check has passed.

There are three ways to begin, with one signature: a new run, fine-tuning, and resuming. Each leaves the specification
and the tokenised corpus in the folder.
"""

from dataclasses import replace
from pathlib import Path

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import option, setting
from seqlens.data.augment import with_variants
from seqlens.data.corpus import Corpus, has_corpus, write_corpus
from seqlens.data.splits import DataSplits
from seqlens.data.task_spec import TaskSpec
from seqlens.data.too_long import remedy_for_long_pairs, warn_of_long_pairs
from seqlens.models.network import Network
from seqlens.workflows.folder.clear import clear_folder, remove_restarts
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.spec import ModelSpec
from seqlens.workflows.train.configure import configure_fine_tuning, configure_new, configure_resumed
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.initialize import fit_parts_to_data, new_network
from seqlens.workflows.train.options import TrainOptions
from seqlens.workflows.train.transfer import copy_encoder
from seqlens.workflows.train.vocabulary import source_growth, target_growth


def prepare(options: TrainOptions, data: TrainData) -> tuple[ModelSpec, Network]:
    """Return the specification of the model to train, and its network on the CPU."""
    if options.resumes_weights:
        return _prepare_resumed(options, data)
    if options.resume:
        log.info("%s holds nothing to resume, so the run starts anew.", options.folder.path)
    if options.init is None or _gives_only_encoder(options.init, options.task):
        return _prepare_new(options, data)
    return _prepare_fine_tuning(options, data)


def _gives_only_encoder(init: ModelFolder, task: TaskSpec) -> bool:
    """Return whether a model of text alone is to start a model of pairs, which can take only its encoder."""
    return init.task().is_text_only and not task.is_text_only


def _prepare_new(options: TrainOptions, data: TrainData) -> tuple[ModelSpec, Network]:
    """Prepare a new network. If there is an `init` model, the new one starts with its encoder."""
    base = None
    base_network = None
    if options.init is not None:
        base = options.init.read_spec()
        base_network = options.init.read_network(base)
    spec = configure_new(options, data, encoder_from=base)
    network = new_network(spec)
    spec, corpus = _start_folder(options, data, spec)
    fit_parts_to_data(network, spec, corpus)
    if base is not None and base_network is not None:
        copy_encoder(network, base_network, source_growth(base.tokenizers, spec.tokenizers))
    return spec, network


def _prepare_fine_tuning(options: TrainOptions, data: TrainData) -> tuple[ModelSpec, Network]:
    """Prepare to go on training the whole `init` model on new data."""
    assert options.init is not None
    base = options.init.read_spec()
    spec = configure_fine_tuning(options, data, base)
    base_network = options.init.read_network(base)
    network = new_network(spec)
    spec, corpus = _start_folder(options, data, spec)
    fit_parts_to_data(network, spec, corpus)
    vocabularies = (base.tokenizers, spec.tokenizers)
    network.inherit(base_network, source_growth(*vocabularies), target_growth(*vocabularies))
    return spec, network


def _prepare_resumed(options: TrainOptions, data: TrainData) -> tuple[ModelSpec, Network]:
    """Prepare a stopped run. If it has a checkpoint, the trainer's tensors are restored from that later."""
    folder = options.folder
    has_checkpoint = folder.checkpoint_file.exists()
    if not has_checkpoint and not has_corpus(folder.checkpoint_folder):
        raise SeqlensError(
            f"{folder.checkpoint_file} is missing, so the run cannot go on. "
            f"To train the model further, use {option('init', folder.path)} with another {option('out')}."
        )
    spec = configure_resumed(options, data, folder.read_spec())
    remove_restarts(folder, data.files)  # a run that was killed while it removed them has left some
    if not has_corpus(folder.checkpoint_folder):
        tokenize(folder.checkpoint_folder, spec, data.splits)
    if has_checkpoint:
        return spec, spec.build()
    # A corpus without a checkpoint means that the run was killed during its very first save.
    network = new_network(spec)
    fit_parts_to_data(network, spec, Corpus(folder.checkpoint_folder))
    return spec, network


def _start_folder(options: TrainOptions, data: TrainData, spec: ModelSpec) -> tuple[ModelSpec, Corpus]:
    """Clear the folder and tokenise the data into it. The returned spec has its limit on the length of outputs."""
    _check_lengths(spec, data.splits)
    if data.generator:
        spec = replace(spec, provenance=spec.provenance._replace(pairs=0))
    if options.init is not None:
        spec = replace(spec, provenance=spec.provenance._replace(init=str(options.init.path.resolve())))

    folder = options.folder
    clear_folder(folder, data.files)
    folder.save_spec(spec)  # first, so that the folder is known as ours if the run is killed
    data.save_held_out(folder)
    corpus = tokenize(folder.checkpoint_folder, spec, data.splits)

    search = spec.config.search.fitted(corpus.source_lengths, corpus.target_lengths)
    spec = replace(spec, config=spec.config.model_copy(update={"search": search}))
    folder.save_spec(spec)
    return spec, corpus


def tokenize(folder: Path, spec: ModelSpec, splits: DataSplits) -> Corpus:
    """Write the training examples into a folder as token ids, and log what was left out or read as unknown."""
    training = spec.config.training
    examples = with_variants(splits, splits.sample, training.copy_variants, training.seed)
    omitted = write_corpus(folder, examples, spec.tokenizers, training.max_tokens)
    long_lengths = omitted.long_lengths[:: 1 + training.copy_variants]  # each pair is followed by its variants
    warn_of_long_pairs(long_lengths, splits.size, training.max_tokens, omitted.first_lines)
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
