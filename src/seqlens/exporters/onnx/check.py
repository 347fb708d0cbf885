"""Comparing an export with its model, before the export is kept."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.core.predictor import SearchOptions
from seqlens.inference.predictor import NeuralPredictor
from seqlens.runtime.model import open_export
from seqlens.runtime.onnx_predictor import OnnxPredictor

MAX_REAL_INPUTS = 200
_MADE_UP_LENGTHS = (1, 2, 3, 5, 8, 13, 40)
_UNKNOWN_CHARACTER = "\U000f0000"
_SEARCH = SearchOptions(beam=3)
_GREEDY = SearchOptions(beam=1)  # which has a graph of its own
_MAX_DIFFERENCE = 0.01  # between two probabilities of a token
_MIN_SAME_OUTPUTS = 0.8  # two outputs may be all but tied, above all for inputs that make no sense
_MAX_CHANGED_BY_ROUNDING = 0.25


class ExportCheck:
    """Runs a model on some inputs, and then holds its exports against what it gave.

    Args:
        predictor: The model.
        examples: Real inputs, if any are at hand. Made-up inputs of many lengths are added.
    """

    def __init__(self, predictor: NeuralPredictor, examples: Sequence[Example]) -> None:
        real = list({example.input: example for example in examples}.values())[:MAX_REAL_INPUTS]
        self._real_count = len(real)
        self._predictor = predictor
        self._inputs = [*real, *_made_up_inputs(predictor)]
        self._outputs: list[Prediction] = []

    def require_same(self, folder: Path) -> None:
        """Raise an error unless a float32 export gives the model's probabilities and outputs, alone and in batches."""
        exported = self._open(folder)
        self._outputs = self._predictor.search(self._inputs, _SEARCH)
        pairs = [
            replace(example, target=found.text) for example, found in zip(self._inputs, self._outputs, strict=True)
        ]
        expected = self._predictor.token_log_probs(pairs)
        together = zip(expected, exported.token_log_probs(pairs), strict=True)
        alone = [(expected[row], exported.token_log_probs([pairs[row]])[0]) for row in (0, -1)]
        difference = np.max([_difference(ours, theirs) for ours, theirs in [*together, *alone]])
        same = min(sum(self._are_same(exported)), self._count_same_greedy(exported))
        if not difference <= _MAX_DIFFERENCE or same < _MIN_SAME_OUTPUTS * len(pairs):
            raise SeqlensError(
                f"The export does not agree with the model, so it was not kept: {same} of {len(pairs)} outputs are the "
                f"same, and probabilities differ by up to {difference:.2g}. Use the model itself, and report this."
            )
        log.info(f"Checked against the model: {same} of {len(pairs)} outputs are the same.")

    def compare_rounded(self, folder: Path) -> None:
        """Say how many outputs int8 changes. Only real inputs tell that, since the others' outputs are all but tied."""
        same = self._are_same(self._open(folder))[: self._real_count]
        if not same:
            log.info("The model's data is not at hand. To see what int8 changes, evaluate the export.")
            return
        changed = same.count(False)
        message = f"Rounding to int8 changes {changed} of {len(same)} outputs."
        if changed <= _MAX_CHANGED_BY_ROUNDING * len(same):
            log.info(message)
        else:
            log.warning(f"{message} Evaluate the export, or leave {option('quantization')} out.")

    def _are_same(self, exported: OnnxPredictor) -> list[bool]:
        found = exported.search(self._inputs, _SEARCH)
        return [ours.text == theirs.text for ours, theirs in zip(self._outputs, found, strict=True)]

    def _count_same_greedy(self, exported: OnnxPredictor) -> int:
        ours, theirs = (model.search(self._inputs, _GREEDY) for model in (self._predictor, exported))
        return sum(one.text == other.text for one, other in zip(ours, theirs, strict=True))

    def _open(self, folder: Path) -> OnnxPredictor:
        predictor = open_export(folder).predictor
        assert isinstance(predictor, OnnxPredictor)
        return predictor


def _difference(ours: list[float] | None, theirs: list[float] | None) -> float:
    if ours is None or theirs is None:
        return float(ours != theirs)
    return float(np.abs(np.exp(ours) - np.exp(theirs)).max())


def _made_up_inputs(predictor: NeuralPredictor) -> list[Example]:
    chance = random.Random(0)
    tokenizers = predictor.tokenizers
    known = tokenizers.source.known
    features = list(tokenizers.features)
    inputs = []
    for number, length in enumerate(2 * _MADE_UP_LENGTHS):
        tokens = chance.choices(known, k=min(length, predictor.max_tokens))
        if number % 3 == 2:
            tokens[chance.randrange(len(tokens))] = _UNKNOWN_CHARACTER
        tags = ";".join(chance.sample(features, k=min(number % 3, len(features))))
        inputs.append(Example(tokenizers.source.segmenter.join(tokens), features=tags or None))
    return inputs
