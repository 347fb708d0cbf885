"""Counts in words, for messages and reports."""


def counted(count: int, noun: str) -> str:
    """Return a count with its noun: "1 row" or "1,200 rows"."""
    return f"{count:,} {plural(noun, count)}"


def plural(noun: str, count: int) -> str:
    """Return a regular noun in the form that goes with a count."""
    if count == 1:
        return noun
    return f"{noun}s"
