"""Turning the inputs of requests into examples. One that lacks a part gets a problem, and the others go on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from seqlens.core.examples import Example
from seqlens.data.readers import clean_text, input_parts
from seqlens.inference.answering import Answering
from seqlens.serving.limits import GivenInput


def read_inputs(
    inputs: Sequence[GivenInput], model: Answering, first_number: int = 1
) -> tuple[list[Example], dict[int, str]]:
    """Return an example for each input, and by their rows the problems of those that are empty in its place.

    Args:
        inputs: Each is a text, with tabs between its parts, or a list of the parts.
        model: The model that is to read them.
        first_number: What warnings call the first input.
    """
    parts = input_parts(model.columns)
    readable: list[Any] = []
    problems = {}
    for row, given in enumerate(inputs):
        cells = given.rsplit("\t", len(parts) - 1) if isinstance(given, str) else given
        problem = _problem(cells, parts)
        if problem:
            problems[row] = problem
        if problem or len(cells) != len(parts):  # `parse` would take a row of another width for one of a table
            cells = [""] * len(parts)
        readable.append(cells[0] if len(parts) == 1 else tuple(cells))
    examples = model.parse(readable)
    return [replace(example, line=number) for number, example in enumerate(examples, first_number)], problems


def _problem(cells: list[str], parts: list[str]) -> str | None:
    is_given = [bool(clean_text(cell)) for cell in cells]
    if not any(is_given):  # an empty input gets an empty output
        return None
    if len(cells) == len(parts) and all(is_given):
        return None
    names = [part.replace("_", " ") for part in parts]
    if len(cells) > len(parts):
        fault = f"{len(cells)} parts"
    else:
        first_missing = [*is_given, False].index(False)
        fault = f"no {names[first_missing]}"
    if len(parts) == 1:
        return f"{fault}: this model needs one string"
    return f"{fault}: this model needs [{', '.join(names)}], as a list or with tabs between"
