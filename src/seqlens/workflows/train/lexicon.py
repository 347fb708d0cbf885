"""Giving a new model its word list and its remembered pairs, and choosing how much the list counts."""

import math
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from rapidfuzz.distance import Indel

from seqlens.core.deadline import slices_until
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import InputKey, Prediction, group_references
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.core.predictor import SearchOptions
from seqlens.inference.lexicon import Lexicon, commonest_targets
from seqlens.inference.predictor import NeuralPredictor
from seqlens.inference.wordlist import USUAL_WEIGHT, Wordlist, entries_of
from seqlens.workflows.config import Config
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.lexicon import read_wordlist, save_answers, save_wordlist
from seqlens.workflows.model import Model
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.options import TrainOptions
from seqlens.workflows.train.resume import cannot_resume

_WEIGHTS = (0, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 12, 15)
_COST_OF_A_NAT = 0.15  # how many more outputs must be right for each nat between a weight and the expected one
_MAX_INPUTS = 1000
_BUDGET_SHARE = 0.03  # for choosing the weight


def check_wordlist(options: TrainOptions) -> None:
    if options.wordlist is not None and options.task.target != "sequence":
        raise SeqlensError(
            f"{option('wordlist')} guides the text that a model writes for an input, and this model writes none. "
            "Leave it out."
        )


def gather_wordlist(options: TrainOptions, data: TrainData, config: Config) -> frozenset[str] | None:
    """Return the entries of any word list together with those of the training targets, or None if neither counts.

    A model that remembers its pairs also lists their words, since a new input is often another spelling of one.
    """
    if options.wordlist is None and not config.training.remember:
        return None
    units = config.tokens.target.units
    targets = {entry for example in data.main for entry in entries_of(example.target or "", units)}
    if options.wordlist is None:
        return frozenset(targets)
    listed = {entry for line in options.wordlist_lines() for entry in entries_of(line, units)}
    if not listed:
        raise SeqlensError(f"The {option('wordlist')} is empty. Give one output or some text on each line.")
    if listed.isdisjoint(targets):
        log.warning(
            f"The {option('wordlist')} has none of the training targets. It should be written as they are, as in "
            f"{min(targets, key=lambda entry: (-len(entry), entry))[:80]}"
        )
    return frozenset(listed | targets)


def save_lexicon(folder: ModelFolder, data: TrainData, config: Config, entries: frozenset[str] | None) -> None:
    """Write the word list, if there is one, and the training pairs, if the configuration asks for that."""
    if entries is not None:
        save_wordlist(folder, entries)
    if not config.training.remember:
        return
    held_out = data.splits.valid if data.learns_held_out(config.training) else []
    answers = commonest_targets(chain(data.main, held_out))
    save_answers(folder, answers)
    log.info(f"Remembered: the commonest target of {len(answers):,} inputs, in {folder.remembered_file.name}")


def check_same_wordlist(options: TrainOptions, data: TrainData, config: Config) -> None:
    """Refuse to resume with another word list. The folder has its own, so none need be given."""
    if options.wordlist is not None and gather_wordlist(options, data, config) != read_wordlist(options.folder):
        raise cannot_resume(f"{options.folder.path} was not started with this {option('wordlist')}.")


def without_held_out(model: Model, data: TrainData) -> Model:
    """Make a model forget the held-out pairs that it remembers. Its networks must never have learned them."""
    assert isinstance(model.predictor, NeuralPredictor)
    held_out = {example.input for example in data.splits.valid}
    lexicon = model.predictor.lexicon
    answers: dict[InputKey, str] = {key: target for key, target in lexicon.answers.items() if key not in held_out}
    model.predictor.lexicon = replace(lexicon, answers=answers)
    return Model(model.predictor, replace(model.info, learned_held_out=frozenset()))


def choose_wordlist_weight(model: Model, data: TrainData, minutes: float | None) -> float:
    """Return the weight that gives the best outputs for the validation inputs that the model does not remember.

    The more of the right words the list has, the more it should count. Few inputs move the weight little from that.
    """
    predictor = model.predictor
    assert isinstance(predictor, NeuralPredictor) and predictor.lexicon.wordlist is not None
    lexicon = predictor.lexicon
    wordlist = predictor.lexicon.wordlist
    unseen = [example for example in data.splits.valid if example.input not in lexicon.answers]
    rows = list(zip(*group_references(unseen), strict=True))
    rows = random.Random(0).sample(rows, min(len(rows), _MAX_INPUTS))
    inputs = [example for example, _ in rows]
    references = [texts for _, texts in rows]

    deadline = None
    if minutes:
        deadline = time.monotonic() + _BUDGET_SHARE * 60 * minutes
    predictor.lexicon = Lexicon()
    predictions = []
    for part in slices_until(deadline, len(inputs)):
        predictions += predictor.search(inputs[part], SearchOptions(nbest=predictor.config.beam))
    predictor.lexicon = lexicon

    words = sum(len(entries_of(texts[0], wordlist.units)) for texts in references)
    unlisted = sum(wordlist.count_unlisted(texts[0]) for texts in references)
    expected = USUAL_WEIGHT + math.log((words - unlisted + 0.5) / (unlisted + 0.5))

    def merit(weight: float) -> float:
        weighted = replace(wordlist, weight=weight)
        quality = _quality(weighted, predictions, references, predictor.config.length_penalty)
        return quality - _COST_OF_A_NAT * abs(weight - expected)

    weight = float(max(_WEIGHTS, key=merit))
    log.info(
        f"Word list: {len(wordlist.entries):,} entries, with {words - unlisted:,} of the {words:,} in the validation "
        f"targets. An output loses {weight:g} nats for each that is missing."
    )
    return weight


def _quality(
    wordlist: Wordlist, predictions: Sequence[Prediction], references: Sequence[list[str]], length_penalty: float
) -> float:
    """Sum, over the inputs, how well the words of the best output match those of a reference, from 0 to 1."""
    total = 0.0
    for prediction, texts in zip(predictions, references, strict=False):
        output = entries_of(wordlist.rerank(prediction, length_penalty).text, wordlist.units)
        total += max(Indel.normalized_similarity(output, entries_of(text, wordlist.units)) for text in texts)
    return total
