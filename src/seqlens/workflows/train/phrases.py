"""Training a phrase-based model: build the tables, save them, then tune the weights."""

import random
import signal
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from seqlens.core.errors import Interrupted, SeqlensError
from seqlens.core.examples import Example, group_references
from seqlens.core.log import log
from seqlens.data.readers import read_inputs
from seqlens.metrics.scores import METRICS, applicable_metrics
from seqlens.phrases.build import Corpus, build_system
from seqlens.phrases.candidates import spell_candidates
from seqlens.phrases.config import PhraseConfig
from seqlens.phrases.language.arpa import read_arpa
from seqlens.phrases.search.features import first_weights
from seqlens.phrases.system import System
from seqlens.phrases.text.tokenizer import Writing
from seqlens.phrases.tuning.rounds import tuning_rounds
from seqlens.training.distributed import Distributed
from seqlens.workflows.config import changed_keys, preset_layer, resolve_as
from seqlens.workflows.folder.layout import Provenance
from seqlens.workflows.folder.lock import clear
from seqlens.workflows.folder.phrases import (
    phrase_model,
    read_system,
    read_weights,
    save_system,
    save_weights,
    system_facts,
)
from seqlens.workflows.model import Model
from seqlens.workflows.train.options import Run
from seqlens.workflows.train.prepare import TrainData

_FREE_ON_RESUME = ("tuning.", "search.", "training.minutes", "training.seed")
_FEW_TO_TUNE_ON = 50
_CLOSING_SECONDS = 3  # the final scores and the report, beside decoding once more


class PhraseTraining:
    def __init__(self, run: Run) -> None:
        self._run, self._folder = run, run.folder
        for flag, given in (("--init", run.base), ("--tensorboard", run.tensorboard)):
            if given:
                raise SeqlensError(f"{flag} is for neural models. Leave it out, or choose another --preset.")
        self._config = resolve_as(PhraseConfig, preset_layer(run.request.preset), run.request.layer)

    def __call__(self, material: TrainData, distributed: Distributed) -> Model:
        if distributed.size > 1:
            raise SeqlensError("A phrase-based model trains in one process, on all cores. Run it without torchrun.")
        if material.columns.features is not None or material.columns.second_source is not None:
            raise SeqlensError(
                "A phrase-based model reads no features and no second source. "
                "Leave --features out and give one --source, or choose another --preset."
            )
        provenance = Provenance(
            self._run.request.preset, material.columns, material.data.fingerprint, material.data.size
        )
        if self._run.resume and (self._folder.weights_file.exists() or self._folder.checkpoint_file.exists()):
            system, provenance, finished = self._reopen(provenance)
        else:
            system, finished = self._build(material, provenance), False
        if finished:
            log.info("The run has finished already.")
        else:
            try:
                self._tune(system, material.data.valid)
            except KeyboardInterrupt:
                raise Interrupted(signal.SIGINT, "Tuning was stopped. The model has its best weights so far.") from None
        return phrase_model(self._folder, system, provenance)

    def _build(self, material: TrainData, provenance: Provenance) -> System:
        config, language = self._config, self._config.language_model
        corpus = Corpus.of(material.data, Writing.learn(material.data.sample, config.tokens))
        more_text = given = None
        if language.text:
            lines = (line for path in language.text for line in _lines(path) if line)
            more_text = corpus.target_words.encode(map(corpus.writing.target_tokens, lines))
            log.info(f"More target text: {more_text.size:,} lines")
        if language.arpa:
            given = read_arpa(_lines(language.arpa), language.arpa, corpus.target_words)
        system, text = build_system(corpus, config, more_text, given)
        for label, fact in system_facts(system).items():
            log.info("%s: %s", label, fact)
        clear(self._folder, material.files)
        self._folder.save_config(config, provenance)
        material.save_held_out(self._folder)
        save_system(self._folder, system, text)
        return system

    def _reopen(self, asked: Provenance) -> tuple[System, Provenance, bool]:
        """The tables are kept. Tuning starts over, so that a stop changes nothing."""
        path, advice = self._folder.path, "Resume with the same command, or start anew with --overwrite."
        saved, provenance = self._folder.read_config(PhraseConfig)
        if asked.fingerprint != provenance.fingerprint:
            raise SeqlensError(f"The data is not what {path} was trained and validated on. {advice}")
        config = resolve_as(PhraseConfig, saved.model_dump(), self._run.request.layer)
        changed = changed_keys(saved, config)
        if fixed := [key for key in changed if not key.startswith(_FREE_ON_RESUME)]:
            raise SeqlensError(f"{path} was started with another {fixed[0]}. {advice}")
        system = read_system(self._folder, config)
        weights, finished = read_weights(self._folder, system)
        if changed:
            save_weights(self._folder, weights, finished=False)
            self._folder.save_config(config, provenance)
        return system, provenance, finished and not changed

    def _tune(self, system: System, valid: list[Example]) -> None:
        config, outputs, weights = system.config, system.outputs(), first_weights(system.language_models)
        inputs, references = _tuning_set(system, valid)
        sentences = [system.split(example.source) for example in inputs]
        source, encoded = (
            system.encode(sentences, outputs),
            [system.encode_references(each, outputs) for each in references],
        )
        metric = "bleu" if "bleu" in applicable_metrics(references) else "chrf"
        rounds = tuning_rounds(
            system.decoder, source, encoded, np.array([*weights.values()]), config.tuning, config.training.seed
        )
        history: list[dict[str, Any]] = []
        last = time.monotonic()
        for step, (tried, found) in enumerate(rounds if inputs else ()):
            rows = zip(inputs, sentences, found, strict=True)
            texts = [
                next(spell_candidates(system, outputs, each.source, tokens, best)).text for each, tokens, best in rows
            ]
            score = METRICS[metric](texts, references, system.writing.target_units)
            best = all(score > row["valid_score"] for row in history)
            if best:
                weights = dict(zip(weights, tried.tolist(), strict=True))
                save_weights(self._folder, weights, finished=False)
            now = time.monotonic()
            seconds = round(now - self._run.started, 1)
            history.append({"step": step, "seconds": seconds, "metric": metric, "valid_score": score, "best": best})
            self._folder.save_history(history)
            log.info(f"Tuning round {step}: {metric} {score:.2f} after {seconds:.0f} s")
            # The next round is slower than this one, and the final scores decode once more.
            if (
                config.training.minutes
                and seconds + 2.5 * (now - last) + _CLOSING_SECONDS > 60 * config.training.minutes
            ):
                break
            last = now
        save_weights(self._folder, weights, finished=True)


def _tuning_set(system: System, valid: list[Example]) -> tuple[list[Example], list[list[str]]]:
    limit, config = system.config.training.max_tokens, system.config.tuning
    short = [
        example
        for example in valid
        if max(len(system.split(example.source)), len(system.writing.target_tokens(example.target or ""))) <= limit
    ]
    inputs, references = group_references(short)
    if len(inputs) < _FEW_TO_TUNE_ON and config.rounds:
        log.warning(
            f"Validation inputs to tune on: only {len(inputs)}. Some hundreds give weights that can be trusted."
        )
    rows = sorted(random.Random(0).sample(range(len(inputs)), min(len(inputs), config.sentences)))
    return [inputs[row] for row in rows], [references[row] for row in rows]


def _lines(path: str) -> Iterator[str]:
    for chunk in read_inputs(path):
        for item in chunk:
            if item.problem:
                log.warning("%s, line %d: skipped, since it is %s.", path, item.line, item.problem)
            yield item.example.source if item.example else ""
