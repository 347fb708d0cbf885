"""A file of gold word links, checked against the pairs that it belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.data.readers import read_inputs
from seqlens.metrics.alignment import GoldLinks, parse_gold


@dataclass(frozen=True)
class Gold:
    rows: range  # the pairs that the links belong to
    links: list[GoldLinks]


def read_gold(path: str | Path, base: int, pairs: Sequence[Example]) -> Gold:
    """A file with fewer lines than there are pairs belongs to the first pairs or to the last, whichever it fits."""
    if base not in (0, 1):
        raise SeqlensError(f"--gold-base must be 0 or 1, not {base}.")
    file = read_inputs(path)
    links = [
        parse_gold(item.example.source if item.example else item.problem or "", base, f"{file.name}, line {item.line}")
        for chunk in file
        for item in chunk
    ]
    if not any(each.possible for each in links):
        raise SeqlensError(f"{file.name} holds no links. Give one line of links such as 0-0 1-2 for each pair.")
    while len(links) != len(pairs) and not links[-1].possible:
        links.pop()
    if len(links) > len(pairs):
        raise SeqlensError(
            f"{file.name} has {len(links):,} lines of links, but there are only {len(pairs):,} pairs. "
            "Give one line for each pair."
        )

    first, last = range(len(links)), range(len(pairs) - len(links), len(pairs))
    misfits = {rows: _misfits(links, [pairs[row] for row in rows]) for rows in (first, last)}
    rows = min(misfits, key=lambda rows: len(misfits[rows]))
    counts_from_one = base == 0 and not any(0 in link for each in links for link in each.possible)
    if misfits[rows]:
        line, fault = misfits[rows][0]
        advice = (
            "No link has a 0, so try --gold-base 1."
            if counts_from_one
            else "Links go from source to target, over the words between spaces. Check their order and --gold-base."
        )
        raise SeqlensError(f"{file.name}, line {line}: {fault}. {advice}")
    if counts_from_one:
        log.warning("No link in %s has a 0. If it counts words from 1, add --gold-base 1.", file.name)
    if first != last:
        end = "first" if rows == first else "last"
        log.warning(f"{file.name} is shorter than the data, and is taken to belong to its {end} {len(rows):,} pairs.")
    return Gold(rows, links)


def _misfits(links: Sequence[GoldLinks], pairs: Sequence[Example]) -> list[tuple[int, str]]:
    """Each line with a link beyond the end of its pair."""
    found = []
    for line, (gold, pair) in enumerate(zip(links, pairs, strict=True), 1):
        sources, targets = len(pair.source.split()), len((pair.target or "").split())
        if any(source >= sources or target >= targets for source, target in gold.possible):
            found.append((line, f"a link lies outside its pair, which has {sources} and {targets} words"))
    return found
