"""One example's attention, in the form that the report's scripts draw. It needs no torch."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from seqlens.core.constants import END, SPECIAL_LABELS, START
from seqlens.core.examples import Example, Prediction
from seqlens.core.predictor import Aligner, Predictor
from seqlens.core.words import SPACE_MARK
from seqlens.report.packing import deflate, weight_bytes
from seqlens.report.signs import visible

MAX_BYTES = 1_500_000  # of one view's weights

_MARKERS = (SPECIAL_LABELS[START], SPECIAL_LABELS[END])
_ONE_MAP = {"id": "cross.0.0", "site": "cross", "layer": 0, "head": 0}


@dataclass(frozen=True)
class Attention:
    """Where a model looked along one output.

    Attributes:
        kind: "heads" has a map for each head, "mean" only their mean, and "links" one source token for each step.
        map: The tokens and the packed weights, as `PackedMap.as_json` gives them.
        heads: The `id`, `site`, `layer` and `head` of each map.
        copied: For each output token, the share of its probability that came from copying.
        can_knock_out: Whether the model can run without a head.
        note: What is left out, if anything.
    """

    kind: Literal["heads", "mean", "links"]
    map: dict[str, Any]
    heads: list[dict[str, Any]] = field(default_factory=lambda: [_ONE_MAP])
    copied: Sequence[float] | None = None
    can_knock_out: bool = False
    note: str | None = None

    def scored_labels(self) -> list[str]:
        """Return the labels of the output's tokens, without those of a prompt."""
        tokens = zip(self.map["outputs"]["labels"], self.map["confidences"], strict=False)
        return [label for label, probability in tokens if probability is not None]

    def follows(self, shown: Sequence[str]) -> bool:
        """Return whether the maps have these tokens. A search may spell a word in other pieces than the tokenizer."""
        labels = self.map["outputs"]["labels"]
        return list(shown) in (labels, labels[:-1])

    def as_json(self, labels: Sequence[str], probabilities: Sequence[float]) -> dict[str, Any] | None:
        """Return what the page reads, or None without a map. The arguments are the output as the search had it."""
        if not self.heads:
            return None
        # A trace has the probabilities of one network, and those beside the map must be the whole model's.
        confidences = None
        shown = list(map(visible, labels))
        if self.follows(shown):
            confidences = [*probabilities, None][: len(self.map["outputs"]["labels"])]
        return {
            "kind": self.kind,
            "heads": self.heads,
            "map": self.map | {"confidences": confidences},
            "canKnockOut": self.can_knock_out,
            "note": self.note,
            "isRecut": self._is_recut(shown),
        }

    def _is_recut(self, shown: list[str]) -> bool:
        """Return whether a decoder was traced along other tokens than it wrote. A prompt may come before them."""
        if not shown or all(head["site"] == "encoder" for head in self.heads) or self.follows(shown):
            return False
        outputs = self.map["outputs"]
        ordinary = [label for label, special in zip(outputs["labels"], outputs["special"], strict=True) if not special]
        return ordinary[-len(shown) :] != shown


def attention_without_heads(predictor: Predictor, pair: Example, prediction: Prediction) -> Attention | None:
    """Return what a model that cannot be traced tells of where it looked, along the target of `pair`."""
    if not prediction.candidates or not prediction.source_tokens:
        return None
    alignment = predictor.alignment(pair) if isinstance(predictor, Aligner) else None
    if alignment is not None:
        weights = np.array(alignment.attention)[:, : len(prediction.source_tokens)]
        return Attention("mean", _one_map(prediction.source_tokens, alignment.tokens, weights), copied=alignment.copied)
    best = prediction.candidates[0]
    if not best.source_positions:
        return None
    links = np.equal.outer(best.source_positions, np.arange(len(prediction.source_tokens)))
    return Attention("links", _one_map(prediction.source_tokens, best.tokens, links.astype(np.float32)))


def _one_map(source: Sequence[str], outputs: Sequence[str], weights: np.ndarray) -> dict[str, Any]:
    """Pack weights [output token, source token], or as many of their first rows as fit."""
    rows = min(len(outputs), MAX_BYTES // len(source))
    data = base64.b64encode(deflate(weight_bytes(weights[:rows]))).decode()
    return {
        "source": _side(source),
        "inputs": _side([SPECIAL_LABELS[START], *outputs[:-1]]),
        "outputs": _side(outputs),
        "confidences": [],
        "layers": {"cross.0": {"weights": {"rows": rows, "data": data}}},
    }


def _side(labels: Sequence[str]) -> dict[str, Any]:
    """Return the tokens along one axis as a `Side` has them. Only subwords are merged into words."""
    has_subwords = any(label.startswith(SPACE_MARK) for label in labels)
    groups = []
    words: list[str] = []
    for label in labels:
        if has_subwords and words and words[-1][-1:].isalnum() and label[:1].isalnum():
            words[-1] += label
        else:
            words.append(label.removeprefix(SPACE_MARK))
        groups.append(len(words) - 1)
    return {
        "labels": list(map(visible, labels)),
        "special": [label in _MARKERS for label in labels],
        "groups": groups,
        "words": [visible(word or " ") for word in words],
        "seconds": None,
    }
