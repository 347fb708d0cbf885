"""Errors that the user can mend. The command line prints them as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec

from seqlens.core.installation import how_to_install
from seqlens.core.option_names import by_interface, option


class SeqlensError(Exception):
    """The input is bad or the request is impossible. The message names the cause and the remedy."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run, after the run had saved itself.

    Args:
        signal: The number of the signal.
        message: What was stopped and saved.
        how: How the command must be repeated in order to go on. By default that is with the option `resume`.
    """

    def __init__(self, signal: int, message: str, how: str | None = None) -> None:
        how = how or f"with {option('resume', True)}"
        repeat = by_interface("run the same command", "make the same call")
        super().__init__(f"{message} To go on, {repeat} {how}.")
        self.signal = signal
        self._arguments = (signal, message, how)

    def __reduce__(self) -> tuple[type["Interrupted"], tuple[int, str, str]]:
        """Let the exception be pickled, as it is on its way out of a process pool."""
        return Interrupted, self._arguments


class Unreadable(Exception):
    """A model cannot take one example, though it can go on with the others. The message is the reason."""


def missing_extra(purpose: str, extra: str) -> SeqlensError:
    """Make the error for an optional dependency that is not installed."""
    return SeqlensError(f'{purpose} needs the "{extra}" extra. {how_to_install(extra)}')


def note_if_only_runtime(error: ModuleNotFoundError) -> None:
    """Add the remedy to the error, if the module is missing because only the runtime was installed."""
    if find_spec("torch") is None and not hasattr(error, "__notes__"):
        error.add_note(
            f"seqlens-runtime only runs ONNX exports, on strings and UTF-8 text files. Install {error.name}, or all "
            'of seqlens with "pip install ." in an environment of its own.'
        )


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the choice nearest to a mistyped word, or all the choices if none is near."""
    choices = list(choices)
    nearest = get_close_matches(word, choices, n=1)
    if nearest:
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(choices)}."
