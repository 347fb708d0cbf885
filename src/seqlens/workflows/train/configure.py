"""Settling the configuration and the tokenizers of a run: a new one, a fine-tuned one or a resumed one."""

from collections.abc import Sequence
from dataclasses import replace

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import option, reading_option, setting
from seqlens.data.splits import DataSplits
from seqlens.data.tokens import Tokenizers
from seqlens.training.config import BUDGET_KEYS
from seqlens.workflows.config import Config, Table, changed_keys, combine, resolve
from seqlens.workflows.folder.spec import ModelSpec
from seqlens.workflows.train.advice import suggest_phrases
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.defaults import choose_defaults, measure
from seqlens.workflows.train.options import TrainOptions
from seqlens.workflows.train.resume import CHANGEABLE_ON_RESUME, cannot_resume, check_same_settings, resumed_config
from seqlens.workflows.train.token_checks import warn_of_unsuitable_tokens
from seqlens.workflows.train.tokens import with_shared_tokens
from seqlens.workflows.train.transfer import config_around_encoder
from seqlens.workflows.train.vocabulary import with_new_tokens

# What a fine-tuned model does not take over from the training of its base.
_NOT_INHERITED = dict.fromkeys((*BUDGET_KEYS, "max_epochs", "source_vectors", "target_vectors")) | {"restarts": 1}
_FINE_TUNING_RATE_SHARE = 1 / 3
_MEDIA_SUFFIXES = {
    "image-captioner": (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff"),
    "video-captioner": (".mp4", ".avi", ".mov", ".mkv", ".webm", ".npy"),
}


def configure_new(options: TrainOptions, data: TrainData, encoder_from: ModelSpec | None = None) -> ModelSpec:
    """Choose the configuration of a new model, and learn its tokenizers from the data.

    Args:
        options: What the user asked for.
        data: The data.
        encoder_from: A model of text alone, which gives the source's tokens and the encoder.
    """
    profile = measure(data)
    defaults, options = choose_defaults(options, profile, is_new=encoder_from is None)
    if encoder_from is None:
        config = with_shared_tokens(options, options.resolve(defaults), profile)
        source_tokenizer = None
    else:
        config = config_around_encoder(options, defaults, encoder_from.config)
        source_tokenizer = encoder_from.tokenizers.source
    _warn_of_likely_mistakes(options, config, data.splits)
    _check_data(config, data.splits)
    if options.preset == "auto" and options.task.reads_plain_pairs and data.generator is None:
        suggest_phrases(profile, data.splits.sample)
    tokenizers = Tokenizers.fit(
        config.tokens,
        data.splits.sample,
        data.all_learned(config.training),
        config.joint_vocabulary,
        config.model.output.copies,
        source_tokenizer,
    )
    if encoder_from is not None:
        _check_room_for_features(config, tokenizers)
        tokenizers = with_new_tokens(tokenizers, config, data)
    warn_of_unsuitable_tokens(config, tokenizers, data.splits, inherited=False)
    return ModelSpec(config, tokenizers, data.provenance(options.preset))


def configure_fine_tuning(options: TrainOptions, data: TrainData, base: ModelSpec) -> ModelSpec:
    """Keep the network of `base`, add to its vocabularies, and choose the training for the new data at a lower rate."""
    _check_same_inputs(options, data, base)
    if options.task.is_text_only and options.preset == "auto":
        log.info(
            f"The model goes on with text alone. A {option('preset')} such as lstm or classifier would start from "
            "its encoder."
        )
    inherited = base.config.model_dump()
    inherited["training"] = _fine_tuning_defaults(options, data, base)
    inherited["training"]["ensemble"] = base.config.training.ensemble
    inherited["search"]["max_extra"] = None  # it is fitted anew, since these targets may be longer
    inherited["search"]["wordlist_weight"] = None

    config = _with_lower_rate(options, inherited).resolve(inherited)

    _check_same_network(config, base.config)
    _check_data(config, data.splits, base.tokenizers.source.segmenter.learned)
    tokenizers = with_new_tokens(base.tokenizers.for_fine_tuning(data.splits.sample), config, data)
    warn_of_unsuitable_tokens(config, tokenizers, data.splits, inherited=True)
    preset = base.provenance.preset if options.preset == "auto" else options.preset
    return ModelSpec(config, tokenizers, data.provenance(preset))


def configure_resumed(options: TrainOptions, data: TrainData, saved: ModelSpec) -> ModelSpec:
    """Check that a run is resumed with its own data and settings. Little but its budget may change."""
    path = options.folder.path
    data.check_unchanged(saved.provenance, options.folder)
    if options.preset not in ("auto", saved.provenance.preset):
        raise cannot_resume(f"{path} was started with {option('preset', saved.provenance.preset)}.")
    layers = [options.overrides]
    if saved.config.training.restarts > 1:
        layers.append({"training": {"seed": saved.config.training.seed}})  # the restart that was kept has its own
    config = resumed_config(saved.config, *layers)
    check_same_settings(options.folder, saved.config, config, CHANGEABLE_ON_RESUME)
    return replace(saved, config=config)


def _fine_tuning_defaults(options: TrainOptions, data: TrainData, base: ModelSpec) -> Table:
    """Return the `training` table to fine-tune with, before the preset and the user's overrides."""
    task = base.config.task
    suits_auto = task.target == "sequence" and not task.reads_files
    if options.preset == "auto" and not suits_auto:
        # `auto` chooses for pairs of strings, so any other model keeps its own way of training.
        return base.config.training.model_copy(update=_NOT_INHERITED).model_dump()
    return resolve(choose_defaults(options, measure(data), is_new=False).layer).training.model_dump()


def _with_lower_rate(options: TrainOptions, defaults: Table) -> TrainOptions:
    """Lower the learning rate that the defaults and the preset give. A rate that the user set stays."""
    without_overrides = replace(options, overrides={})
    usual_rate = without_overrides.training_config(defaults).learning_rate
    lower_rate = {"training": {"learning_rate": usual_rate * _FINE_TUNING_RATE_SHARE}}
    return replace(options, overrides=combine(lower_rate, options.overrides))


def _check_same_inputs(options: TrainOptions, data: TrainData, base: ModelSpec) -> None:
    model = f"The {option('init')} model"
    if options.task.is_text_only != base.config.task.is_text_only:
        raise SeqlensError(f"{model} learned from pairs, so it cannot go on with one column of text.")
    has_features = data.columns.features is not None
    if has_features != base.tokenizers.reads_features:
        how = "without" if has_features else "with"
        raise SeqlensError(
            f"{model} was trained {how} features, so this data must be read {how} {reading_option('features')}."
        )


def _check_room_for_features(config: Config, tokenizers: Tokenizers) -> None:
    inputs = config.model.inputs
    width = config.model.width
    if inputs.width_for(tokenizers.source_size, width) != inputs.width_for(len(tokenizers.source), width):
        raise SeqlensError(
            f"The {inputs.kind} inputs of the {option('init')} model have no room for {len(tokenizers.features):,} "
            f"features. Train it with {setting('model.inputs', 'embedded')}."
        )


def _check_same_network(config: Config, base: Config) -> None:
    for key in changed_keys(base, config):
        if key.startswith(("model.", "tokens.")) and key != "model.dropout":
            raise SeqlensError(
                f"{option('init')} keeps the model's network and tokens, so {key} cannot be changed. "
                f"Leave out the {option('preset')} or the setting that changes it."
            )
    if config.training.source_vectors or config.training.target_vectors:
        raise SeqlensError(f"{option('init')} keeps the model's embeddings, so it takes no file of vectors.")


def _check_data(config: Config, splits: DataSplits, learned: str = "") -> None:
    """Refuse data that the configuration cannot use.

    Args:
        config: The run's configuration.
        splits: The data.
        learned: In fine-tuning, what the base model's source segmenter has saved. For clips it says, for example,
            how many features each frame must have.
    """
    if config.training.ensemble > 1 and config.model.bottleneck.has_prior:
        raise SeqlensError(f"Each VAE has codes of its own, so they form no ensemble. Leave {option('ensemble')} out.")
    if config.training.remember and (config.task.is_text_only or config.task.reads_files):
        raise SeqlensError("training.remember stores pairs of texts, which this model does not read. Leave it out.")
    if config.model.output.kind == "label" and config.tokens.target.units != "labels":
        raise SeqlensError(f"model.output=label writes one token, so it needs {setting('tokens.target', 'labels')}.")
    config.tokens.source.check(splits.by_name(), learned)
    config.tokens.target.check({splits.name: splits})
    if config.model.encoder.needs_supports and not any(example.supports for example in splits):
        raise SeqlensError(
            f"Supervised lookups learn from the supporting facts, and {splits.name} has none. "
            "Add a column named supports, or set model.encoder.lookup=soft."
        )


def _warn_of_likely_mistakes(options: TrainOptions, config: Config, splits: DataSplits) -> None:
    decoder = config.model.decoder
    if options.overrides_key("model", "attention") and not decoder.has_attention:
        log.warning("This decoder (%s) does not attend, so model.attention has no effect.", decoder.kind)
    preset = preset_for_files(splits.sample)
    if preset and not config.task.reads_files:
        log.warning("The sources are read as text. For the files that they name, use %s.", option("preset", preset))


def preset_for_files(examples: Sequence[Example]) -> str | None:
    """Return the preset that reads the files which all these sources name, or None if they look like text."""
    for preset, suffixes in _MEDIA_SUFFIXES.items():
        if all(example.source.lower().endswith(suffixes) for example in examples):
            return preset
    return None
