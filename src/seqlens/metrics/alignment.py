"""Scoring word links against gold links: precision, recall and the alignment error rate (Och and Ney 2003)."""

import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

from seqlens.core.errors import SeqlensError
from seqlens.core.links import Link
from seqlens.core.option_names import option

_GOLD_LINK = re.compile(
    r"(?P<source>[0-9]{1,9})(?P<separator>[-p?])(?P<target>[0-9]{1,9})(?:-(?P<label>[sp]))?", re.IGNORECASE
)
_MAX_QUOTED = 40  # characters of a malformed link that a message shows


@dataclass(frozen=True)
class GoldLinks:
    """The gold links of one sentence pair. `possible` includes the sure ones."""

    sure: frozenset[Link]
    possible: frozenset[Link]


def parse_gold(line: str, base: int, place: str) -> GoldLinks:
    """Parse one pair's gold links, in which `i-j` and `i-j-S` are sure, and `ipj`, `i?j` and `i-j-P` are possible.

    Args:
        line: The links, with spaces between them.
        base: The number that they give the first word. The result counts from 0.
        place: The file and the line, for error messages.
    """
    sure = set()
    possible = set()
    for item in line.split():
        match = _GOLD_LINK.fullmatch(item)
        if not match:
            raise SeqlensError(
                f"{place}: {item[:_MAX_QUOTED]!r} is not a link. Give one line for each pair, with links such as 3-4 "
                "for a sure one and 3p4 for a possible one, and spaces between them."
            )
        link = (int(match["source"]) - base, int(match["target"]) - base)
        if min(link) < 0:
            raise SeqlensError(f"{place}: {item} counts words from 0. Use {option('gold_base', 0)}.")
        possible.add(link)
        if match["separator"] == "-" and match["label"] not in ("p", "P"):
            sure.add(link)
    return GoldLinks(frozenset(sure), frozenset(possible))


def alignment_scores(links: Iterable[Set[Link]], gold: Sequence[GoldLinks]) -> dict[str, float]:
    """Score the predicted links A of some pairs against their sure links S and possible links P, in percent.

    Returns:
        `precision` = |A∩P| / |A|, `recall` = |A∩S| / |S|, and `aer` = 1 - (|A∩S| + |A∩P|) / (|A| + |S|).
    """
    num_predicted = 0
    num_sure = 0
    sure_hits = 0
    possible_hits = 0
    for predicted, expected in zip(links, gold, strict=True):
        num_predicted += len(predicted)
        num_sure += len(expected.sure)
        sure_hits += len(predicted & expected.sure)
        possible_hits += len(predicted & expected.possible)
    return {
        "precision": 100 * possible_hits / max(num_predicted, 1),
        "recall": 100 * sure_hits / max(num_sure, 1),
        "aer": 100 * (1 - (sure_hits + possible_hits) / max(num_predicted + num_sure, 1)),
    }
