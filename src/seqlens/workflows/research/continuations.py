"""`Model.score` of a language model on prompts with their continuations, which are read as `Model.trace` reads them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeGuard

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
    examples = [replace(example, target=example.target or example.source) for example in parse_examples(model, items)]
    diagnostics = Diagnostics("item")
    scores = model.example_scores(examples, diagnostics)
    diagnostics.warn()
    return scores
