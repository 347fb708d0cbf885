"""`Model.score` of a language model on prompts with their continuations, which are read as `Model.trace` reads them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeGuard

from seqlens.core.predictor import Scorer, why_left_out
from seqlens.inference.diagnostics import Diagnostics
from seqlens.workflows.model_steps import ModelSteps
from seqlens.workflows.research.inputs import is_text_pair, parse_examples


def has_continuations(data: object) -> TypeGuard[list[Any]]:
    """Return whether data is a list in which some items are pairs of texts, and any others are texts."""
    if not isinstance(data, list):
        return False
    pairs = [item for item in data if not isinstance(item, str)]
    return bool(pairs) and all(map(is_text_pair, pairs))


def score_continuations(model: ModelSteps, items: Sequence[Any]) -> list[float | None]:
    """Return the log-probability of each continuation after its prompt, or of the whole of a text that has none."""
    scorer = model.predictor
    assert isinstance(scorer, Scorer)
    examples = [replace(example, target=example.target or example.source) for example in parse_examples(model, items)]
    diagnostics = Diagnostics("item")
    diagnostics.note_unknown(scorer, examples)
    scores: list[float | None] = []
    for example, log_probs in zip(examples, scorer.token_log_probs(examples), strict=True):
        if log_probs is None:
            diagnostics.problem(example.line, why_left_out(scorer, example))
            scores.append(None)
        else:
            scores.append(sum(log_probs))
    diagnostics.warn()
    return scores
