"""How a model of text alone reads a source with a target: as a prompt and its continuation."""

from collections.abc import Sequence

import regex

from seqlens.core.examples import Example
from seqlens.core.predictor import Units
from seqlens.core.scripts import COMMON_UNSPACED_SCRIPTS

# No space goes after white space, a hyphen or a script without spaces, before those or closing punctuation, or inside a
# number. Whoever wants one there can type it.
_UNSPACED = rf"\s\-{COMMON_UNSPACED_SCRIPTS}"
_JOINS_WITHOUT_SPACE = regex.compile(rf"[{_UNSPACED}\p{{Ps}}].|.[{_UNSPACED}.,;:!?'’\p{{Pe}}]|\d\d", regex.DOTALL)


def whole_text(example: Example, units: Units = "words") -> str:
    """Return the source, followed by any target that is not the source itself.

    A space is added where one is missing between them, unless the model reads characters: it continues within a word.
    """
    prompt = example.source
    continuation = example.target
    if not continuation or continuation == prompt:
        return prompt
    if not prompt or units == "characters" or _JOINS_WITHOUT_SPACE.match(prompt[-1] + continuation[0]):
        return prompt + continuation
    return f"{prompt} {continuation}"


def shared_length(prompt: Sequence[object], whole: Sequence[object]) -> int:
    """Count the tokens that a whole text takes over from its prompt. Their last may have merged with what follows."""
    for position, (one, other) in enumerate(zip(prompt, whole, strict=False)):
        if one != other:
            return position
    return min(len(prompt), len(whole))
