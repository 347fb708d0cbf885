"""The method `phrase-based`: build the tables, save them, and then tune the weights of their features."""

import random
import time
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import option, reading_option
from seqlens.metrics.scoring import Scoring
from seqlens.phrases.build import Corpus, build_system
from seqlens.phrases.candidates import make_candidates
from seqlens.phrases.config import PhraseConfig
from seqlens.phrases.language.arpa import read_arpa
from seqlens.phrases.search.features import initial_weights
from seqlens.phrases.system import System
from seqlens.phrases.text.tokenizer import PhraseTokenizer
from seqlens.phrases.tuning.references import tuning_references
from seqlens.phrases.tuning.rounds import tuning_rounds
from seqlens.training.process import stopped_by_signals
from seqlens.workflows.config import look_up, preset_layer, resolve_as
from seqlens.workflows.folder.clear import clear_folder
from seqlens.workflows.folder.phrases import (
    phrase_model,
    read_system,
    read_weights,
    save_system,
    save_weights,
    system_facts,
)
from seqlens.workflows.inputs import nonempty_lines, text_lines
from seqlens.workflows.methods import Trained
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.options import TrainOptions
from seqlens.workflows.train.resume import check_same_settings
from seqlens.workflows.train.token_checks import warn_of_unsuitable_phrase_tokens

_CHANGEABLE_ON_RESUME = ("tuning.", "search.", "training.minutes", "training.seed")
_FEW_TO_TUNE_ON = 50
# To go on tuning, the budget must have room for a slower round, one more decoding, the final scores and the report.
_ROUNDS_TO_SPARE = 2.5
_CLOSING_SECONDS = 3


def check_options(options: TrainOptions) -> None:
    """Refuse the options that only networks take, and unknown keys and bad values."""
    for name in ("init", "tensorboard"):
        if getattr(options, name):
            raise SeqlensError(
                f"{option(name)} is for neural models. Leave it out, or choose another {option('preset')}."
            )
    if look_up(options.overrides, "training", "ensemble") is not None:
        raise SeqlensError(f"{option('ensemble')} is for neural models. Leave it out, or choose another preset.")
    if options.distributed.size > 1:
        raise SeqlensError("A phrase-based model trains in one process, on all cores. Run it without torchrun.")
    config = _config(options)
    if options.wordlist is not None and config.language_model.arpa:
        raise SeqlensError(
            f"{option('wordlist')} adds to a language model that seqlens estimates, and language_model.arpa replaces "
            "that. Give only one."
        )


def train_model(options: TrainOptions, data: TrainData) -> Trained:
    """Build or reopen the tables in the options' folder, and tune their weights unless that has finished."""
    if data.columns.features is not None or data.columns.second_source is not None:
        raise SeqlensError(
            f"A phrase-based model reads no features and no second source. Leave {reading_option('features')} out and "
            f"give one {reading_option('source')}, or choose another {option('preset')}."
        )
    folder = options.folder
    if options.resumes_weights:
        system = _reopen_tables(options, data)
    else:
        system = _build_tables(options, data)

    _, is_tuned = read_weights(folder, system)
    if is_tuned:
        log.info("The run has finished already.")
    else:
        with stopped_by_signals("Tuning was stopped. The model has its best weights so far."):
            _tune_weights(options, system, data.splits.valid)
    _, provenance = folder.read_config(PhraseConfig)
    model = phrase_model(folder, system, provenance)
    return Trained(model, model)


def _config(options: TrainOptions) -> PhraseConfig:
    return resolve_as(PhraseConfig, preset_layer(options.preset), options.overrides)


def _build_tables(options: TrainOptions, data: TrainData) -> System:
    config = _config(options)
    corpus = Corpus.of(data.splits, PhraseTokenizer.learn(data.splits.sample, config.tokens))
    warn_of_unsuitable_phrase_tokens(corpus, data.splits)
    more_text = None
    if config.language_model.text or options.wordlist is not None:
        lines = chain(nonempty_lines(config.language_model.text), options.wordlist_lines())
        more_text = corpus.target_vocabulary.encode(map(corpus.tokenizer.target_tokens, lines))
        log.info(f"More target text: {more_text.size:,} lines")
    given_model = None
    if config.language_model.arpa:
        path = config.language_model.arpa
        given_model = read_arpa(text_lines(path), path, corpus.target_vocabulary)
    system, bitext = build_system(corpus, config, more_text, given_model)
    for label, fact in system_facts(system).items():
        log.info("%s: %s", label, fact)

    folder = options.folder
    clear_folder(folder, data.files)
    folder.save_config(config, data.provenance(options.preset))
    data.save_held_out(folder)
    save_system(folder, system, bitext)
    return system


def _reopen_tables(options: TrainOptions, data: TrainData) -> System:
    """Read the tables of a run that is resumed. If a setting has changed, its tuning counts as unfinished."""
    folder = options.folder
    saved, provenance = folder.read_config(PhraseConfig)
    data.check_unchanged(provenance, folder)
    config = resolve_as(PhraseConfig, saved.model_dump(), options.overrides)
    check_same_settings(folder, saved, config, _CHANGEABLE_ON_RESUME)
    system = read_system(folder, config)
    if config != saved:
        weights, _ = read_weights(folder, system)
        save_weights(folder, weights, finished=False)
        folder.save_config(config, provenance)
    return system


def _tune_weights(options: TrainOptions, system: System, valid: list[Example]) -> None:
    """Run rounds of MERT and save the best weights. Tuning always starts over, so that a stop changes nothing."""
    folder = options.folder
    weights = initial_weights(system.language_models)
    scoring = Scoring(valid, system.tokenizer.target_units)
    indices = _tuning_set(system, scoring)
    metric = "bleu" if "bleu" in scoring.applicable else "chrf"
    about_metric = {"metric": metric}
    if metric == "bleu" and indices:
        about_metric["bleu_signature"] = scoring.bleu_signature(indices)
        log.info("Tuning for BLEU, with the signature %s", about_metric["bleu_signature"])
    minutes = system.config.training.minutes

    history: list[dict[str, Any]] = []
    round_started = time.monotonic()
    for step, (round_weights, outputs) in enumerate(_decoded_rounds(system, scoring, indices)):
        score = scoring.score(metric, outputs, indices)
        is_best = all(score > row["valid_score"] for row in history)
        if is_best:
            weights = round_weights
            save_weights(folder, weights, finished=False)

        now = time.monotonic()
        seconds = round(now - options.started, 1)
        history.append({"step": step, "seconds": seconds, **about_metric, "valid_score": score, "best": is_best})
        folder.save_history(history)
        log.info(f"Tuning round {step}: {metric} {score:.2f} after {seconds:.0f} s")

        seconds_needed = _ROUNDS_TO_SPARE * (now - round_started) + _CLOSING_SECONDS
        if minutes and seconds + seconds_needed > 60 * minutes:
            break
        round_started = now
    save_weights(folder, weights, finished=True)


def _decoded_rounds(
    system: System, scoring: Scoring, indices: list[int]
) -> Iterator[tuple[dict[str, float], list[str]]]:
    """Yield the weights that each round of tuning tried, with the best outputs that they gave."""
    if not indices:
        return
    inputs = [scoring.inputs[index] for index in indices]
    references = [scoring.references[index] for index in indices]
    config = system.config
    initial = initial_weights(system.language_models)
    vocabulary = system.new_output_vocabulary()
    sentences = [system.split(example.source) for example in inputs]
    sources = system.encode(sentences, vocabulary)
    encoded_references = tuning_references(system, vocabulary, references, scoring.bleu)
    start = np.array(list(initial.values()))
    rounds = tuning_rounds(system.decoder, sources, encoded_references, start, config.tuning, config.training.seed)
    for weights, translations in rounds:
        texts = []
        for example, tokens, translation in zip(inputs, sentences, translations, strict=True):
            best = next(make_candidates(system, vocabulary, example.source, tokens, translation))
            texts.append(best.text)
        yield dict(zip(initial, weights.tolist(), strict=True)), texts


def _tuning_set(system: System, scoring: Scoring) -> list[int]:
    """Return the indices of a fixed sample of the validation inputs that are not too long."""

    def is_short(index: int) -> bool:
        source = system.split(scoring.inputs[index].source)
        target = min(map(system.tokenizer.target_tokens, scoring.references[index]), key=len)
        return max(len(source), len(target)) <= system.config.training.max_tokens

    tuning = system.config.tuning
    indices = list(filter(is_short, range(len(scoring.inputs))))
    if len(indices) < _FEW_TO_TUNE_ON and tuning.rounds:
        log.warning(
            f"Validation inputs to tune on: only {len(indices)}. Some hundreds give weights that can be trusted."
        )
    return sorted(random.Random(0).sample(indices, min(len(indices), tuning.sentences)))
