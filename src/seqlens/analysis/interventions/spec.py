"""Changes to a model's attention, written as in "keep position in cross.2"."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, cast

from seqlens.analysis.decomposition.terms import GROUPS, TERMS
from seqlens.analysis.heads.head import LABELS, Head, HeadId
from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.hooks import SITES

Action = Literal["keep", "drop", "remove"]
_EVERYWHERE = "all"
_GRAMMAR = re.compile(r"(?P<action>keep|drop) (?P<terms>.+?)(?: in (?P<where>\S+))?|remove (?P<removed>\S+)")
_PLACE = re.compile(r"([a-z]+)((?:\.[0-9]{1,6}){0,2})")
_FORMS = (
    'Write "keep TERMS in PLACE", "drop TERMS in PLACE" or "remove PLACE", such as "keep position,tokens in cross.2". '
    "A place is all, a site, SITE.LAYER, SITE.LAYER.HEAD or a label."
)


@dataclass(frozen=True)
class Intervention:
    """`keep` and `drop` act on the terms of a score. `remove` sets the heads' outputs to zero."""

    action: Action
    terms: tuple[str, ...] = ()
    where: str = _EVERYWHERE

    @staticmethod
    def parse(text: str) -> "Intervention":
        if not (match := _GRAMMAR.fullmatch(" ".join(text.lower().split()))):
            raise SeqlensError(f"--intervene {text!r} is not understood. {_FORMS}")
        terms = tuple(re.findall(r"[^\s,+]+", match["terms"] or ""))
        where = match["where"] or match["removed"] or _EVERYWHERE
        place = _PLACE.fullmatch(where)
        if not place or place[1] not in (SITES if place[2] else (_EVERYWHERE, *SITES, *LABELS)):
            advice = suggest(where, (_EVERYWHERE, *SITES, *LABELS)) if place and not place[2] else _FORMS
            raise SeqlensError(f"--intervene {text!r}: {where} is not a place. {advice}")
        for term in terms or ([match["terms"]] if match["terms"] else []):
            if term not in (*GROUPS, *TERMS):
                raise SeqlensError(f"--intervene {text!r}: {term} is not a term. {suggest(term, (*GROUPS, *TERMS))}")
        return Intervention(cast(Action, match["action"] or "remove"), terms, where)

    def __str__(self) -> str:
        return f"{self.action} {','.join(self.terms)} in {self.where}" if self.terms else f"remove {self.where}"

    @property
    def dropped(self) -> list[int]:
        """The terms that leave the score."""
        named = {index for term in self.terms for index in GROUPS.get(term) or (TERMS.index(term),)}
        return sorted(named if self.action == "drop" else set(range(len(TERMS))) - named)

    def heads(self, heads: Iterable[Head]) -> list[HeadId]:
        return [head.id for head in heads if head.label == self.where or self._covers(head.id)]

    def check(self, heads: Sequence[HeadId], bilinear: Sequence[bool]) -> None:
        """Refuse what this model cannot do. A label may turn out to have no heads."""
        covered = [is_bilinear for head, is_bilinear in zip(heads, bilinear, strict=True) if self._covers(head)]
        if not covered and self.where not in LABELS:
            last = {head.site: head for head in heads}
            known = "; ".join(f"{site}.0.0 to {head}" for site, head in last.items()) or "none"
            raise SeqlensError(f'--intervene "{self}": the model has no such head. Its heads are: {known}.')
        if not all(covered or bilinear) and not set(self.terms) <= set(GROUPS):
            raise SeqlensError(
                f'--intervene "{self}": this score is no product of query and key, so it has no single terms. '
                f"Choose from: {', '.join(GROUPS)}."
            )

    def _covers(self, head: HeadId) -> bool:
        site, *numbers = self.where.split(".")
        return site == _EVERYWHERE or (site, *map(int, numbers)) == head[: 1 + len(numbers)]


# For each site, whether position is enough and whether context is needed; then whether the labels hold.
STANDARD = tuple(
    map(
        Intervention.parse,
        [
            *(f"{change} in {site}" for site in SITES for change in ("keep position", "drop context")),
            "keep position in positional",
            "drop context in lexical",
            "remove sink",
        ],
    )
)
