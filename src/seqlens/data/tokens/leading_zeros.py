"""Read 5 as 05 where training wrote every small number that way, as many files of dates and times do."""

from collections.abc import Sequence

import regex

# Neither digit of 3.5 stands alone, since 03.05 is another number. Those of the date 5.3.2024 do.
_DECIMAL = r"(?<![\d.,])\d+[.,]\d+(?![.,]?\d)"
_LONE_DIGIT = regex.compile(rf"{_DECIMAL}(*SKIP)(*FAIL)|(?<![\p{{Lu}}\p{{Ll}}_\d])[0-9](?!\d)")
_PADDED_DIGIT = regex.compile(rf"{_DECIMAL}(*SKIP)(*FAIL)|(?<!\d)0[1-9](?!\d)")
_MIN_PADDED_TEXTS = 20


def always_have_leading_zeros(texts: Sequence[str]) -> bool:
    """Return whether texts often write a number such as 05, and never one such as 5."""
    if any(map(_LONE_DIGIT.search, texts)):
        return False
    # A text of nothing but digits may be a string, in which a zero counts.
    padded = [text for text in texts if "0" in text and not text.isdecimal() and _PADDED_DIGIT.search(text)]
    return len(padded) >= _MIN_PADDED_TEXTS


def with_leading_zeros(text: str) -> tuple[str, list[tuple[str, str]]]:
    """Return a text with a zero before each digit that stands alone, and each such digit with what it became."""
    changes = [(digit, f"0{digit}") for digit in _LONE_DIGIT.findall(text)]
    return _LONE_DIGIT.sub(r"0\g<0>", text), changes
