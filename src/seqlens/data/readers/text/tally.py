"""Count what happened on which lines, in bounded memory, and put it into words."""

from collections import Counter
from collections.abc import Iterator

from seqlens.core.wording import plural

LINES_NAMED = 5


class Tally:
    """Counts events by their description, and keeps the first few line numbers of each.

    Args:
        unit: What the numbers refer to, such as "line" or "item".
    """

    def __init__(self, unit: str = "line") -> None:
        self.counts: Counter[str] = Counter()
        self._first_lines: dict[str, list[int]] = {}
        self._unit = unit

    def add(self, what: str, line: int) -> None:
        self.counts[what] += 1
        if self.counts[what] <= LINES_NAMED:
            self._first_lines.setdefault(what, []).append(line)

    def __iter__(self) -> Iterator[tuple[str, int, str]]:
        """Yield each description, its count, and where it happened: "lines 3, 8, 9, 12, 20 and 7 more"."""
        for what, count in self.counts.items():
            lines = self._first_lines[what]
            where = f"{plural(self._unit, count)} {', '.join(map(str, lines))}"
            if count > len(lines):
                where += f" and {count - len(lines):,} more"
            yield what, count, where

    def sentences(self, name: str) -> list[str]:
        """Return a note about the file `name` for each description, which must be a whole sentence."""
        return [f"{name}, {where}: {what}" for what, _, where in self]


def excerpt(text: str, length: int = 40) -> str:
    """Return the user's text in quotes, short and printable enough for a message."""
    shown = "".join(map(_printable, text[:length]))
    if len(text) > length:
        shown += "..."
    return f'"{shown}"'


def _printable(character: str) -> str:
    if character.isprintable():
        return character
    return repr(character)[1:-1]
