"""Errors that are the user's to mend. The command line prints them as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class SeqlensError(Exception):
    """Bad input or an impossible request. The message names the cause and the remedy."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run, after the run had saved itself."""

    def __init__(self, signal: int, message: str, how: str = "with --resume") -> None:
        super().__init__(f"{message} To go on, run the same command {how}.")
        self.signal = signal


class Unreadable(Exception):
    """One example that a model cannot take. The message is the reason."""


def missing_extra(purpose: str, extra: str) -> SeqlensError:
    return SeqlensError(f'{purpose} needs the "{extra}" extra. In the seqlens folder, run: pip install ".[{extra}]"')


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a mistyped word, or else all of them."""
    choices = list(choices)
    if nearest := get_close_matches(word, choices, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(choices)}."
