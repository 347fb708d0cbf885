"""Reading a file of gold links for `seqlens.align`, and finding the pairs that they belong to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.data.readers import read_inputs
from seqlens.metrics.alignment import GoldLinks, parse_gold


@dataclass(frozen=True)
class Gold:
    """The gold links of a run of pairs."""

    rows: range  # the pairs that the links belong to
    links: list[GoldLinks]


def read_gold(path: str | Path, base: int, pairs: Sequence[Example]) -> Gold:
    """Read a line of gold links for each pair, and check that every link lies inside its pair.

    A file with fewer lines than there are pairs belongs to the first pairs or to the last, whichever it fits.

    Args:
        path: The file of links.
        base: The number that the file gives the first word, 0 or 1.
        pairs: All the pairs that are being aligned.
    """
    if base not in (0, 1):
        raise SeqlensError(f"{option('gold_base')} must be 0 or 1, not {base}.")
    name, links = _read_links(path, base, len(pairs))

    first_rows = range(len(links))
    last_rows = range(len(pairs) - len(links), len(pairs))
    misfits = {rows: _misfits(links, pairs[rows.start : rows.stop]) for rows in (first_rows, last_rows)}
    rows = min(misfits, key=lambda rows: len(misfits[rows]))

    may_count_from_one = base == 0 and not any(map(_links_word_zero, links))
    if misfits[rows]:
        line, fault = misfits[rows][0]
        if may_count_from_one:
            advice = f"No link has a 0, so try {option('gold_base', 1)}."
        else:
            advice = (
                "Links go from source to target, over the words between spaces. "
                f"Check their order and {option('gold_base')}."
            )
        raise SeqlensError(f"{name}, line {line}: {fault}. {advice}")
    if may_count_from_one:
        log.warning("No link in %s has a 0. If it counts words from 1, add %s.", name, option("gold_base", 1))
    if len(links) < len(pairs):
        end = "first" if rows == first_rows else "last"
        log.warning(f"{name} is shorter than the data, and is taken to belong to its {end} {len(rows):,} pairs.")
    return Gold(rows, links)


def _read_links(path: str | Path, base: int, num_pairs: int) -> tuple[str, list[GoldLinks]]:
    """Return the file's name and the links on each line. Blank lines at its end count only if they match the pairs."""
    file = read_inputs(path)
    links = []
    for chunk in file:
        for item in chunk:
            text = item.problem or ""  # an unreadable line is refused, with its problem quoted
            if item.example:
                text = item.example.source
            links.append(parse_gold(text, base, f"{file.name}, line {item.line}"))
    if not any(gold.possible for gold in links):
        raise SeqlensError(f"{file.name} holds no links. Give one line of links such as 0-0 1-2 for each pair.")

    while len(links) != num_pairs and not links[-1].possible:
        links.pop()
    if len(links) > num_pairs:
        raise SeqlensError(
            f"{file.name} has {len(links):,} lines of links, but there are only {num_pairs:,} pairs. "
            "Give one line for each pair."
        )
    return file.name, links


def _misfits(links: Sequence[GoldLinks], pairs: Sequence[Example]) -> list[tuple[int, str]]:
    """Return the number of each line that has a link beyond the end of its pair, with a description of the fault."""
    misfits = []
    for line, (gold, pair) in enumerate(zip(links, pairs, strict=True), 1):
        source_length = len(pair.source.split())
        target_length = len((pair.target or "").split())
        if any(source >= source_length or target >= target_length for source, target in gold.possible):
            misfits.append((line, f"a link lies outside its pair, which has {source_length} and {target_length} words"))
    return misfits


def _links_word_zero(gold: GoldLinks) -> bool:
    return any(0 in link for link in gold.possible)
