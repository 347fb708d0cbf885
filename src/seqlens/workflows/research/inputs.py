"""The examples that `trace`, `show` and `patch` are given: inputs, each with or without a target to follow."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.predictor import Editable, Predictor, TextModel, Traceable
from seqlens.data.readers import clean_text, input_parts
from seqlens.data.readers.text.cleaning import clean_characters
from seqlens.workflows.model_steps import ModelSteps


def require_attention(model: ModelSteps) -> Traceable:
    """Return the model's predictor, or refuse a model whose inside cannot be read."""
    if not isinstance(model.predictor, Traceable):
        raise model.refusal(f"is {model.info.summary}, so it has no attention heads or states.")
    return model.predictor


def list_items(inputs: Any) -> list[Any]:
    """Return the inputs as a list. Iterating over a table would give the names of its columns."""
    if isinstance(inputs, Mapping) or hasattr(inputs, "columns") or not isinstance(inputs, Iterable):
        raise SeqlensError(
            f"Give a list of inputs, and not a {type(inputs).__name__}. Of a table, give one of its columns."
        )
    return list(inputs)


def is_text_pair(item: object) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and all(isinstance(part, str) for part in item)


def parse_examples(model: ModelSteps, given: Sequence[Any]) -> list[Example]:
    """Make examples with the prefix. A tuple with one part more than the model's inputs have ends in a target."""
    num_parts = len(input_parts(model.columns))
    inputs = []
    targets = []
    for item in given:
        target = None
        if isinstance(item, tuple | list) and len(item) == num_parts + 1:
            *parts, target = item
            item = parts[0] if num_parts == 1 else tuple(parts)
        inputs.append(item)
        targets.append(target)
    return with_targets(model, inputs, targets)


def with_targets(model: ModelSteps, inputs: Sequence[Any], targets: Sequence[object]) -> list[Example]:
    """Make examples with the prefix, and with the targets as the user typed them."""
    rows = zip(_parse_inputs(model, inputs), inputs, targets, strict=True)
    return [_with_target(model.predictor, *row) for row in rows]


def note_ensemble(predictor: Traceable, message: str) -> None:
    """Say how a result depends on the networks of an ensemble, whose heads are unrelated."""
    if isinstance(predictor, Editable) and len(predictor.members()) > 1:
        log.warning("This model is an ensemble of %d networks. %s", len(predictor.members()), message)


def _parse_inputs(model: ModelSteps, inputs: Any) -> list[Example]:
    examples = model.parse(inputs)
    for example in examples:
        if not example.source:
            raise SeqlensError(f"Input {example.line} is empty.")
    return [model.prefixed(example) for example in examples]


def _with_target(predictor: Predictor, example: Example, typed_input: object, target: object) -> Example:
    if target is None:
        return example
    if not isinstance(target, str):
        raise SeqlensError(f"The target of input {example.line} is {target!r}, not text.")
    if not isinstance(predictor, TextModel):
        return replace(example, target=clean_text(target))
    # Inputs are trimmed, so the continuation carries the white space that joins it on.
    if isinstance(typed_input, str) and not example.source[-1].isspace():
        target = typed_input[len(typed_input.rstrip()) :] + target
    return replace(example, target=clean_characters(target))
