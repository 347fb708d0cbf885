"""The method `fine-tuned`: train a pretrained encoder-decoder of transformers further, in the one training loop."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from seqlens.core import locks
from seqlens.core.errors import SeqlensError
from seqlens.core.log import log, only_errors
from seqlens.core.memory import release_memory, trim_heap
from seqlens.core.option_names import option
from seqlens.core.torch_state import seeded
from seqlens.data.too_long import warn_of_long_pairs
from seqlens.presets.auto_fine_tuning import choose_beam
from seqlens.pretrained.finetuning.base_model import (
    Description,
    check_trainable,
    fit_characters,
    load_base,
    stored_tensors,
    weights_checksum,
)
from seqlens.pretrained.finetuning.corpus import PretrainedCorpus
from seqlens.pretrained.finetuning.generation import fit_generation
from seqlens.pretrained.finetuning.layers import set_dropout
from seqlens.pretrained.finetuning.lora import require_peft
from seqlens.pretrained.finetuning.memory import ModelSize
from seqlens.pretrained.finetuning.network import PretrainedNetwork
from seqlens.pretrained.hf.packed import unpack_linear_layers
from seqlens.pretrained.hf.text import TextToText
from seqlens.training.config import TrainingConfig
from seqlens.workflows.config import Table, combine, look_up, resolve_as
from seqlens.workflows.fine_tuning_config import FineTuningConfig
from seqlens.workflows.folder.clear import clear_folder
from seqlens.workflows.folder.fine_tuned import TuningFolder, holds_base, open_model, publish, tuning_facts
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.spec import Provenance
from seqlens.workflows.folder.summary import run_facts
from seqlens.workflows.load_pretrained import open_by_name, share_beam, text_predictor
from seqlens.workflows.methods import Baseline, Trained
from seqlens.workflows.model import Model
from seqlens.workflows.model_info import ModelInfo
from seqlens.workflows.train.closing_time import Closing
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.fine_tuning_plan import choose_config, refuse_too_large, with_schedule
from seqlens.workflows.train.options import TrainOptions
from seqlens.workflows.train.resume import CHANGEABLE_ON_RESUME, check_same_settings, missing_checkpoint, resumed_config
from seqlens.workflows.train.run import Run, take_turns

_SAMPLED_TARGETS = 5000
_VALIDATION_MARGIN = 1.25  # times the longest target, for the outputs of a validation
_VALIDATION_SPARE_TOKENS = 8
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class _Spec:
    """The `RunSpec` of a pretrained model."""

    config: FineTuningConfig
    provenance: Provenance
    tokenizer: Any

    @property
    def training(self) -> TrainingConfig:
        return self.config.training.for_loop()

    def predictor(self, network: PretrainedNetwork) -> TextToText:
        trim_heap()  # batches of many shapes leave holes in the heap, which a search cannot use
        return TextToText(network.model, self.tokenizer, None, None)


def check_options(options: TrainOptions) -> None:
    """Refuse the options that only our own models take, bad keys, and a model that cannot be fine-tuned here."""
    if options.preset != "auto":
        raise SeqlensError(f"A pretrained model has its own network. Leave {option('preset')} out.")
    if options.wordlist is not None:
        raise SeqlensError(f"{option('wordlist')} is not for a pretrained model. Leave it out.")
    for name in ("ensemble", "snapshots"):
        if look_up(options.overrides, "training", name) is not None:
            raise SeqlensError(f"{option(name)} is not for a pretrained model. Leave it out.")
    if resolve_as(FineTuningConfig, options.overrides).model.lora:
        require_peft()
    name = _base_name(options)
    check_trainable(name)
    refuse_too_large(name, options)


def train_model(options: TrainOptions, data: TrainData) -> Trained:
    """Fine-tune the `init` model in the options' folder, or go on with the run that is there."""
    _check_data(data)
    distributed = options.distributed
    config, provenance = distributed.run_on_main(lambda: _configure(options, data))
    run = _prepare(options, data, config, provenance)
    run.train(distributed, next(take_turns(1, config.training.minutes, options.started)))
    folder = options.folder
    if not distributed.is_main:
        # This process may not share the main one's disk, so its model has the last weights that it trained.
        model = Model(run.spec.predictor(run.network.eval()), ModelInfo(folder.path, "fine-tuned", facts={}))
        return Trained(model, model)
    del run
    release_memory()  # for the two models that follow

    with only_errors():
        model = open_model(folder, distributed.device)

    def load_base_model() -> Model:
        with only_errors():
            base = open_by_name(str(provenance.init), distributed.device, config.languages)
        for each in (model, base):  # or the weights would be in memory four times
            unpack_linear_layers(text_predictor(each).model)
        release_memory()
        share_beam(model, base)
        return Model(base.predictor, replace(base.info, copied_kinds=model.info.copied_kinds), model.prefix)

    restore = partial(_keep_base, folder, distributed.device)
    baseline = Baseline(config.training.metric, holds_base(folder), load_base_model, restore)
    return Trained(model, model, baseline)


def _base_name(options: TrainOptions) -> str:
    """Return the name or the absolute path of the model that the run starts from. A resumed run remembers it."""
    if options.init is not None:
        return options.init.name  # Its folder may have moved. The checkpoint knows whether it has the same weights.
    if not options.resumes_weights:
        raise SeqlensError(f"Give the model to fine-tune with {option('init')}.")
    _, provenance = options.folder.read_config(FineTuningConfig)
    return str(provenance.init)


def _check_data(data: TrainData) -> None:
    if data.generator is not None:
        raise SeqlensError(
            "A pretrained model is fine-tuned on a file or a list of pairs. Write the task's pairs to one."
        )
    if data.columns.features is not None or data.columns.second_source is not None:
        raise SeqlensError("A pretrained model reads one text, with no features. Join the columns into one source.")


def _configure(options: TrainOptions, data: TrainData) -> tuple[FineTuningConfig, Provenance]:
    name = _base_name(options)
    given = combine(options.overrides, {"text": {"prefix": data.prefix}})
    if options.resumes_weights:
        config, provenance = _configure_resumed(options, data, given)
        return config, provenance._replace(init=name)
    if options.resume:
        log.info("%s holds nothing to resume, so the run starts anew.", options.folder.path)
    return choose_config(name, options, data, given), data.provenance("auto")._replace(init=name)


def _configure_resumed(options: TrainOptions, data: TrainData, given: Table) -> tuple[FineTuningConfig, Provenance]:
    folder = options.folder
    history = folder.read_history()  # which is written with each checkpoint
    if not folder.checkpoint_file.exists() and (history or not folder.checkpoint_folder.exists()):
        raise missing_checkpoint(folder)
    if not folder.weights_file.exists() and any(row.get("best") and row["step"] for row in history):
        raise SeqlensError(
            f"{folder.weights_file} is missing, and with it the run's best weights. Copy it again, or start anew with "
            f"{option('overwrite', True)}."
        )
    saved, provenance = folder.read_config(FineTuningConfig)
    config = resumed_config(saved, given)
    check_same_settings(folder, saved, config, CHANGEABLE_ON_RESUME)
    data.check_unchanged(provenance, folder)
    return config, provenance


def _prepare(options: TrainOptions, data: TrainData, config: FineTuningConfig, provenance: Provenance) -> Run:
    """Load the model, fit it to the data, and fill the folder. Every process does all but the last, alike."""
    distributed = options.distributed
    loaded = load_base(str(provenance.init), config.languages)
    beam = config.search.beam or choose_beam(loaded.beam)
    loaded.set_beam(beam)
    # Taken first, since fitting changes the model's configuration and replaces its embedding tables.
    original = Description.of(loaded)
    original_tensors = stored_tensors(loaded.model)
    size = ModelSize.of(loaded.model)
    checksum = weights_checksum(loaded.model)
    with locks.model_building, seeded(config.training.seed, _CPU):
        network, corpus, description = _fit_to_data(loaded, config, data)

    is_resumed = distributed.run_on_main(lambda: options.resumes_weights)
    if not is_resumed:
        config = distributed.run_on_main(partial(with_schedule, config, network, corpus, size, options))
    if config.model.dropout is not None:
        set_dropout(network.model, config.model.dropout)
    spec = _Spec(config, provenance, description.tokenizer)
    for label, fact in (tuning_facts(config, provenance) | run_facts(spec.training, distributed)).items():
        log.info("%s: %s", label, fact)

    folder = TuningFolder(options.folder.path, description, checksum)

    def fill_folder() -> None:
        if not is_resumed:
            folder.refuse_other_tokenizers()
            clear_folder(folder, data.files)
            folder.save_config(config, provenance)
            folder.checkpoint_folder.mkdir(exist_ok=True)
            data.save_held_out(folder)
        if not (folder.checkpoint_file.exists() and folder.weights_file.exists()):
            publish(folder, original, original_tensors, is_base=True)

    distributed.run_on_main(fill_folder)
    return Run(
        folder=folder,
        spec=spec,
        network=network,
        corpus=corpus,
        valid=data.splits.valid,
        learns_valid=False,
        closing=Closing(options.report, searches=(1 + beam) / 2, has_base=True),
        tensorboard=options.tensorboard,
        must_beat_base=True,
    )


def _fit_to_data(
    loaded: TextToText, config: FineTuningConfig, data: TrainData
) -> tuple[PretrainedNetwork, PretrainedCorpus, Description]:
    """Turn a model into the network to train. The description is what will be stored with its weights."""
    fitted = fit_characters(loaded, data.splits, data.splits.sample, config.text.add_characters)
    corpus = _tokenize(fitted, config, data)
    _fit_search(fitted, corpus)
    description = Description.of(fitted)

    # A model that has yet to learn where to stop would make each validation write up to the stored limit.
    generation = fitted.model.generation_config
    enough = int(_VALIDATION_MARGIN * corpus.target_lengths.max()) + _VALIDATION_SPARE_TOKENS
    generation.max_new_tokens = min(generation.max_new_tokens, enough)
    network = PretrainedNetwork(
        fitted.model,
        start_id=fitted.generation_settings()["decoder_start_token_id"],
        tokens=torch.from_numpy(corpus.distinct_tokens()),
        first_new=max(loaded.tokenizer.get_vocab().values()) + 1,
        lora=config.model.lora or 0,
    )
    return network, corpus, description


def _tokenize(predictor: TextToText, config: FineTuningConfig, data: TrainData) -> PretrainedCorpus:
    training = config.training.for_loop()
    limit = min(training.max_tokens, predictor.max_tokens)
    corpus = PretrainedCorpus(data.epoch(training, with_held_out=False), predictor, limit)
    too_long = corpus.omissions.long_lengths
    if not len(corpus):
        raise SeqlensError(f"Every training pair has a side of over {limit:,} tokens. Split them into shorter pairs.")
    warn_of_long_pairs(
        too_long, len(corpus) + len(too_long), limit, corpus.omissions.first_lines, most=predictor.max_tokens
    )
    reasons = map(predictor.rejection_reason, data.splits.valid)
    if all(reasons):
        raise SeqlensError(
            f"The model can read no validation pair, since it takes up to {predictor.max_tokens:,} tokens."
        )
    return corpus


def _fit_search(predictor: TextToText, corpus: PretrainedCorpus) -> None:
    generation = predictor.model.generation_config
    longest = int(corpus.target_lengths.max())
    dropped = fit_generation(generation, corpus.targets(_SAMPLED_TARGETS), longest, predictor.max_tokens)
    if dropped:
        log.info("The targets break these rules of the model's search, so it loses them: %s.", ", ".join(dropped))


def _keep_base(folder: ModelFolder, device: torch.device, base: Model) -> Model:
    """Put the base model back into the folder, and return it as the folder's."""
    predictor = text_predictor(base)
    publish(folder, Description.of(predictor), stored_tensors(predictor.model), is_base=True)
    with only_errors():
        return open_model(folder, device)
