"""Read 5 as 05 where training wrote every small number that way, as many files of dates and times do."""

from collections.abc import Iterable, Sequence

from seqlens.core.unicode import unicode_pattern

# A zero would change the value of 3.5, .5 or 1,000.5, so they are passed over. The date 5.3.2024 is no such number.
_DOTTED_DATE = r"(?:\d\d?\.\d\d?\.\d{2,4}|\d{4}\.\d\d?\.\d\d?)(?![.,]?\d)"
_DECIMAL = rf"(?<![\d.,])(?!{_DOTTED_DATE})\d*(?:[.,]+\d+)+"
_LONE_DIGIT = rf"{_DECIMAL}|(?<![\p{{Lu}}\p{{Ll}}_\d])([0-9])(?!\d)"
_PADDED_DIGIT = rf"{_DECIMAL}|(?<!\d)(0[1-9])(?!\d)"
_MIN_PADDED_TEXTS = 20
_MIN_PADDED_SHARE = 0.05  # prose that spells its numbers out and gives a time now and then has less


def have_lone_digits(texts: Iterable[str]) -> bool:
    """Return whether any of the texts has a number of one digit."""
    return any(_find(_LONE_DIGIT, text) for text in texts)


def always_have_leading_zeros(texts: Sequence[str]) -> bool:
    """Return whether texts often write a number such as 05, and never one such as 5."""
    if have_lone_digits(texts):
        return False
    # A text of nothing but digits may be a string, in which a zero counts.
    padded = [text for text in texts if "0" in text and not text.isdecimal() and _find(_PADDED_DIGIT, text)]
    return len(padded) >= max(_MIN_PADDED_TEXTS, _MIN_PADDED_SHARE * len(texts))


def with_leading_zeros(text: str) -> tuple[str, list[tuple[str, str]]]:
    """Return a text with a zero before each digit that stands alone, and each such digit with what it became."""
    changes = [(digit, f"0{digit}") for digit in _find(_LONE_DIGIT, text)]
    padded = unicode_pattern(_LONE_DIGIT).sub(lambda found: f"0{found[1]}" if found[1] else found[0], text)
    return padded, changes


def is_leading_zero(typed: str, read: str) -> bool:
    """Return whether a change to a source is one that `with_leading_zeros` made."""
    return read == f"0{typed}"


def _find(pattern: str, text: str) -> list[str]:
    """Return what the pattern's group matches. For a decimal, which is only passed over, that is nothing."""
    return list(filter(None, unicode_pattern(pattern).findall(text)))
