"""Gathers what the page shows of one input, as far as the model's abilities go."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, final

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import BeamNode, Example, Prediction
from seqlens.core.predictor import Scorer, SearchOptions, ShowsBeam, Traceable, why_left_out
from seqlens.inference.answering import Answering
from seqlens.inference.controls import Controls
from seqlens.live.attention import Attention, attention_without_heads
from seqlens.live.description import continues_text
from seqlens.live.outputs import candidate_rows, change_of, token_rows
from seqlens.live.tree import ending_of, tree_json
from seqlens.live.warnings import Warnings, unknown_warnings
from seqlens.metrics.evidence import RIVALS

if TYPE_CHECKING:
    from seqlens.live.heads import Heads

_BYTES_IN_TOKEN = 4  # roughly

_NOTHING: dict[str, Any] = {
    "problem": None,  # why there is no output
    "text": None,
    "isGiven": False,  # whether the text is the example's own target, and not a search's output
    "confidence": None,
    "ownText": None,  # what the model wrote on its own, if controls changed that. All that follows is about it
    "isRemembered": False,
    "warnings": [],
    "tokens": [],
    "candidates": [],
    "attention": None,
    "tree": None,
    "change": None,  # what the knock-outs did
}


@final
class Viewer:
    """Makes the views of one model."""

    def __init__(self, model: Answering) -> None:
        self._model = model
        self._heads: Heads | None = None
        if isinstance(model.predictor, Traceable):
            import seqlens.live.heads  # such a model has imported torch already

            self._heads = seqlens.live.heads.Heads(model.predictor)

    def view(
        self, example: Example, options: SearchOptions, removed: Sequence[str], controls: Controls
    ) -> dict[str, Any]:
        """Carry out `LivePage.view`."""
        removed = list(dict.fromkeys(removed))
        model = self._without(removed, example)
        view = _NOTHING | {"removed": removed}
        if not example.source:
            return view
        if example.target is not None:
            view |= self._of_target(model, example, bool(removed))
        else:
            view |= self._of_search(model, example, replace(options, rivals=RIVALS), controls, bool(removed))
        return _finite(view)

    def ranked_heads(self, example: Example, view: dict[str, Any]) -> list[str]:
        """Return the heads of a view that can be knocked out. Those that matter most to its text come first."""
        attention = view["attention"]
        if self._heads is None or attention is None or not attention["canKnockOut"]:
            return []
        heads = [head["id"] for head in attention["heads"]]
        if attention["note"]:  # the text is too long to keep its self-attention, as a backward pass would
            return heads[::-1]
        target = view["text"] if view["ownText"] is None else view["ownText"]
        importance = self._heads.importance(replace(self._model.prefixed(example), target=target))
        return sorted(heads, key=lambda head: -importance.get(head, 0))

    def _without(self, removed: Sequence[str], example: Example) -> Answering:
        if not removed:
            return self._model
        if self._heads is None:
            raise SeqlensError("This model has no heads that can be knocked out.")
        edited = copy(self._model)
        edited.predictor = self._heads.without(removed, self._model.prefixed(example))
        return edited

    def _of_search(
        self, model: Answering, example: Example, options: SearchOptions, controls: Controls, is_edited: bool
    ) -> dict[str, Any]:
        answer, warnings = _answer(model, example, options, controls)
        if not answer.candidates:
            return {"problem": answer.problem or "the search found no output"}
        view: dict[str, Any] = {
            "text": answer.text,
            "confidence": answer.confidence,
            "isRemembered": "remembered" in answer.evidence,
            "warnings": warnings,
        }
        read = model.prefixed(example)
        nodes = _search_tree(model, read, options)
        own = answer
        if ending_of(nodes, answer.candidates[0], exactly=True) is None:
            # Controls may have read another input or forced another output, and only a plain search can be drawn.
            (own,) = model.predictor.search([read], options)
        if not own.candidates:
            return view
        if own.text != answer.text:
            view["ownText"] = own.text

        best = own.candidates[0]
        if is_edited:
            units = model.predictor.target_units
            if own.text == answer.text and math.isclose(best.log_prob, answer.candidates[0].log_prob, abs_tol=1e-3):
                before, _ = _answer(self._model, example, options, controls)
            else:  # a lexicon, for one, would hide what the heads do
                (before,) = self._model.predictor.search([read], options)
            view["change"] = change_of(before, own, units)

        pair = replace(read, target=best.text)
        if continues_text(model.predictor):
            pair = replace(pair, source=best.text)
        attention = self._attention(model, pair, own)
        return view | {
            "tokens": token_rows(best.tokens, best.confidences, attention),
            "candidates": candidate_rows(own, model.predictor.target_units),
            "attention": attention and attention.as_json(best.tokens, best.confidences),
            "tree": tree_json(nodes, best),
        }

    def _of_target(self, model: Answering, example: Example, is_edited: bool) -> dict[str, Any]:
        predictor = model.predictor
        pair = model.prefixed(example)
        view: dict[str, Any] = {"text": example.target, "isGiven": True}
        if not isinstance(predictor, Scorer):
            return view
        (log_probs,) = predictor.token_log_probs([pair])
        if log_probs is None:
            return {"problem": why_left_out(predictor, pair)}
        view["warnings"] = unknown_warnings(predictor.unknown(pair))
        if is_edited:
            assert isinstance(self._model.predictor, Scorer)
            (before,) = self._model.predictor.token_log_probs([pair])
            view["change"] = {"isSame": True, "logProbs": [sum(before or []), sum(log_probs)]}

        attention = self._attention(model, pair, Prediction([]))
        if attention is None:
            return view
        labels = attention.scored_labels()
        probabilities = list(map(math.exp, log_probs))
        if len(labels) == len(probabilities):
            view["tokens"] = token_rows(labels, probabilities, attention)
        return view | {"attention": attention.as_json(labels, probabilities)}

    def _attention(self, model: Answering, pair: Example, prediction: Prediction) -> Attention | None:
        if self._heads is None:
            return attention_without_heads(model.predictor, pair, prediction)
        length = 0
        if prediction.candidates:
            length = max(len(prediction.source_tokens), len(prediction.candidates[0].tokens))
        if prediction.candidates and continues_text(model.predictor):  # a prompt may be in neither list
            length = max(length, len(pair.source.encode()) // _BYTES_IN_TOKEN)
        return self._heads.attention(model.predictor, pair, model.prefix, length)


def _answer(
    model: Answering, example: Example, options: SearchOptions, controls: Controls
) -> tuple[Prediction, list[str]]:
    """Return the model's answer, with the warnings about it."""
    warnings = Warnings()
    (prediction,) = model.answer([example], options, warnings, with_confidence=True, controls=controls)
    return prediction, warnings.sentences


def _search_tree(model: Answering, example: Example, options: SearchOptions) -> list[BeamNode]:
    predictor = model.predictor
    if not isinstance(predictor, ShowsBeam) or predictor.target_units == "labels":
        return []
    return predictor.search_tree(example, options)


def _finite(value: Any) -> Any:
    """Return nested dicts and lists with None for each number that JSON cannot hold."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
