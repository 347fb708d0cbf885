"""Counts what happened on which lines, in bounded memory, and puts it into words."""

from collections import Counter
from collections.abc import Iterator

LINES_NAMED = 5


class Tally:
    def __init__(self, unit: str = "line") -> None:
        self.counts: Counter[str] = Counter()
        self._first_lines: dict[str, list[int]] = {}
        self._unit = unit

    def add(self, what: str, line: int) -> None:
        self.counts[what] += 1
        if self.counts[what] <= LINES_NAMED:
            self._first_lines.setdefault(what, []).append(line)

    def __iter__(self) -> Iterator[tuple[str, int, str]]:
        """Each thing counted, how often, and where: "lines 3, 8, 9, 12, 20 and 7 more"."""
        for what, count in self.counts.items():
            lines = self._first_lines[what]
            more = f" and {count - len(lines):,} more" if count > len(lines) else ""
            yield what, count, f"{self._unit}{'s' * (count > 1)} {', '.join(map(str, lines))}{more}"

    def sentences(self, name: str) -> list[str]:
        """For a tally whose keys are whole sentences."""
        return [f"{name}, {where}: {what}" for what, _, where in self]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def excerpt(text: str, length: int = 40) -> str:
    """The user's text, short and printable enough for a message."""
    shown = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text[:length])
    return f'"{shown}{"..." * (len(text) > length)}"'
