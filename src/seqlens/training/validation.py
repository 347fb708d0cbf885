"""Scoring a network on the validation data while it trains."""

import math
import random
from collections.abc import Sequence

from seqlens.core.examples import Example, group_references
from seqlens.core.predictor import SearchOptions
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.evaluation import perplexity
from seqlens.metrics.scores import METRICS

_MAX_INPUTS = 2000
_GREEDY = SearchOptions(beam=1)


class Validator:
    """Scores a predictor by greedy decoding. Of a large validation set it uses a fixed sample.

    Args:
        predictor: The predictor, whose network is the one being trained or its average.
        examples: The validation examples.
        metric: The name of the score, from `METRICS`, or `perplexity`.
        max_inputs: The size of the sample.

    Attributes:
        share: The sample's share of the distinct inputs.
    """

    def __init__(
        self, predictor: NeuralPredictor, examples: Sequence[Example], metric: str, max_inputs: int = _MAX_INPUTS
    ) -> None:
        self.metric = metric
        self._predictor = predictor
        inputs, references = group_references(examples)
        rows = random.Random(0).sample(range(len(inputs)), min(len(inputs), max_inputs))
        self._inputs = [inputs[row] for row in rows]
        self._references = [list(map(predictor.normalize_reference, references[row])) for row in rows]
        self.share = len(rows) / len(inputs)

    def __call__(self) -> tuple[float, float]:
        """Return the score, and the mean loss of a target token."""
        self._predictor.network.eval()
        loss = math.log(perplexity(self._predictor, self._inputs) or math.nan)
        if self.metric == "perplexity":
            return math.exp(loss), loss
        outputs = [prediction.text for prediction in self._predictor.search(self._inputs, _GREEDY)]
        score = METRICS[self.metric](outputs, self._references, self._predictor.target_units)
        return score, loss
