"""The check that a run makes of itself at intervals."""

import math
import random
from collections.abc import Sequence

from seqlens.core.examples import Example, group_references
from seqlens.core.predictor import SearchOptions
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.evaluation import perplexity
from seqlens.metrics.scores import METRICS

_INPUTS_AT_MOST = 2000


class Validator:
    """Decodes greedily, and only a fixed sample of a large set. `share` is that sample's share of the inputs."""

    def __init__(
        self, predictor: NeuralPredictor, examples: Sequence[Example], metric: str, most: int = _INPUTS_AT_MOST
    ) -> None:
        self._predictor, self.metric = predictor, metric
        groups = list(zip(*group_references(examples), strict=True))
        chosen = random.Random(0).sample(groups, min(len(groups), most))
        self._inputs, references = zip(*chosen, strict=True)
        self._references = [list(map(predictor.normalize_reference, each)) for each in references]
        self.share = len(chosen) / len(groups)

    def __call__(self) -> tuple[float, float]:
        """The score, and the loss for each token."""
        for network in self._predictor.networks:
            network.eval()
        loss = math.log(perplexity(self._predictor, self._inputs) or math.nan)
        if self.metric == "perplexity":
            return math.exp(loss), loss
        outputs = [prediction.text for prediction in self._predictor.search(self._inputs, SearchOptions(beam=1))]
        return METRICS[self.metric](outputs, self._references, self._predictor.target_units), loss
