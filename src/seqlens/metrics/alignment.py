"""Word links against gold ones: precision, recall and the alignment error rate (Och and Ney 2003)."""

import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

from seqlens.core.errors import SeqlensError
from seqlens.core.links import Link

_GOLD_LINK = re.compile(r"([0-9]{1,9})([-p?])([0-9]{1,9})(?:-([sp]))?", re.IGNORECASE)


@dataclass(frozen=True)
class GoldLinks:
    """The links of one pair. `possible` includes the sure ones."""

    sure: frozenset[Link]
    possible: frozenset[Link]


def parse_gold(line: str, base: int, place: str) -> GoldLinks:
    """`i-j` is sure; `ipj`, `i?j` and `i-j-P` are possible. `place` names the file and the line, for a message."""
    sure, possible = set(), set()
    for item in line.split():
        if not (match := _GOLD_LINK.fullmatch(item)):
            raise SeqlensError(
                f"{place}: {item[:40]!r} is not a link. Give one line for each pair, with links such as 3-4 for a "
                "sure one and 3p4 for a possible one, and spaces between them."
            )
        link = int(match[1]) - base, int(match[3]) - base
        if min(link) < 0:
            raise SeqlensError(f"{place}: {item} counts words from 0. Use --gold-base 0.")
        possible.add(link)
        if match[2] == "-" and match[4] not in ("p", "P"):
            sure.add(link)
    return GoldLinks(frozenset(sure), frozenset(possible))


def alignment_scores(links: Iterable[Set[Link]], gold: Sequence[GoldLinks]) -> dict[str, float]:
    """In percent: precision |A∩P| / |A|, recall |A∩S| / |S|, and AER 1 - (|A∩S| + |A∩P|) / (|A| + |S|)."""
    found = sure = found_sure = found_possible = 0
    for ours, theirs in zip(links, gold, strict=True):
        found += len(ours)
        sure += len(theirs.sure)
        found_sure += len(ours & theirs.sure)
        found_possible += len(ours & theirs.possible)
    return {
        "precision": 100 * found_possible / max(found, 1),
        "recall": 100 * found_sure / max(sure, 1),
        "aer": 100 * (1 - (found_sure + found_possible) / max(found + sure, 1)),
    }
