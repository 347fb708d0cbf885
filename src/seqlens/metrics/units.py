"""The units that errors and lengths are counted in, and how they follow from the texts."""

import re
import unicodedata
from collections.abc import Sequence
from statistics import fmean

from rapidfuzz.distance import Levenshtein

from seqlens.core.predictor import Units
from seqlens.core.scripts import lack_spaces

# A word, or any white space but the single space between two words.
_WORD_OR_LAYOUT = re.compile(r"\S+|(?!(?<=\S) \S)\s+")
_NUMBER = re.compile(r"\W*\d[\d\W]*")  # also a date, a time or a sum
_SINGLE_WORD_LENGTH = 1.5  # texts with fewer words than this on average are taken for single words


def has_layout(text: str) -> bool:
    """Return whether a text has a line break, or white space at either end."""
    return "\n" in text or text != text.strip()


def as_read(output: str, keeps_layout: bool) -> str:
    """Return an output in the form that reading gave the references: in NFC, and trimmed unless they have layout.

    A model that writes just what the file held would otherwise be marked wrong.
    """
    output = unicodedata.normalize("NFC", output)
    if keeps_layout:
        return output
    return output.strip()


def split_units(text: str, units: Units) -> list[str]:
    """Cut a text into the units that its length and its errors are counted in.

    A label or a file is one unit. In a text with layout, a line break with its indentation counts as a word.
    """
    if units in ("labels", "files"):
        return [text]
    if units == "characters":
        return list(text)
    if has_layout(text):
        return _WORD_OR_LAYOUT.findall(text)
    return text.split()


def nearest_reference(output: str, references: Sequence[str], units: Units) -> tuple[str, int]:
    """Return the reference with the smallest edit distance to the output, and that distance."""
    if output in references:
        return output, 0
    tokens = split_units(output, units)
    distances = [Levenshtein.distance(tokens, split_units(reference, units)) for reference in references]
    smallest = min(distances)
    return references[distances.index(smallest)], smallest


def length_units(texts: Sequence[str], token_units: Units) -> Units:
    """Choose the units of the texts' lengths: those of the model's tokens, or characters where spaces are lacking."""
    if token_units in ("words", "symbols") and lack_spaces(texts):
        return "characters"
    return token_units


def error_units(texts: Sequence[str], token_units: Units) -> Units:
    """Choose the units that errors against some references are counted in.

    They are those of the model's tokens, unless a whole text would then be a single unit that is only right or wrong.
    So characters are counted in scripts without spaces, in numbers, and in single words that the model spells out.

    Args:
        texts: The references.
        token_units: The units of the model's target tokens.
    """
    texts = [text for text in texts if text.strip()]
    if token_units not in ("words", "symbols") or not texts:
        return token_units
    if lack_spaces(texts):
        return "characters"
    if fmean(len(text.split()) for text in texts) >= _SINGLE_WORD_LENGTH:
        return token_units

    are_numbers = fmean(_NUMBER.fullmatch(text) is not None for text in texts) > 0.5
    are_spelled_out = token_units == "words" and 2 * len(set(texts)) > len(texts)  # and not drawn from a few answers
    if are_numbers or are_spelled_out:
        return "characters"
    return token_units
