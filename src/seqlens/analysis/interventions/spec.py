"""The description of an intervention, and the parser for its written form, such as "keep position in cross.2"."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, cast

from seqlens.analysis.decomposition.terms import GROUPS, TERMS
from seqlens.analysis.heads.head import LABELS, Head, HeadId
from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.hooks import SITES
from seqlens.core.option_names import by_interface

Action = Literal["keep", "drop", "remove"]
_EVERYWHERE = "all"
_PLACE_NAMES = (_EVERYWHERE, *SITES, *LABELS)
_TERM_NAMES = (*GROUPS, *TERMS)

_GRAMMAR = re.compile(r"(?P<action>keep|drop) (?P<terms>.+?)(?: in (?P<where>\S+))?|remove (?P<removed>\S+)")
_TERM = re.compile(r"[^\s,+]+")
_ADDRESS = re.compile(f"(?:{'|'.join(SITES)})" + r"(?:\.[0-9]{1,6}){1,2}")  # SITE.LAYER or SITE.LAYER.HEAD
_WORD = re.compile("[a-z]+")
_USAGE = (
    'Write "keep TERMS in PLACE", "drop TERMS in PLACE" or "remove PLACE", such as "keep position,tokens in cross.2". '
    "A place is all, a site, SITE.LAYER, SITE.LAYER.HEAD or a label."
)


@dataclass(frozen=True)
class Intervention:
    """An edit to some attention heads.

    Attributes:
        action: "keep" leaves only `terms` in the heads' scores, and "drop" takes them out. "remove" sets the heads'
            outputs to zero.
        terms: Groups, such as "position", or single terms, such as "temporal.delta".
        where: The heads: "all", a site, SITE.LAYER, SITE.LAYER.HEAD, or a label such as "sink".
    """

    action: Action
    terms: tuple[str, ...] = ()
    where: str = _EVERYWHERE

    @staticmethod
    def parse(text: str) -> "Intervention":
        """Parse "keep TERMS in PLACE", "drop TERMS in PLACE" or "remove PLACE", or raise a `SeqlensError`."""
        match = _GRAMMAR.fullmatch(" ".join(text.lower().split()))
        if not match:
            raise SeqlensError(f"{_subject()} {text!r} is not understood. {_USAGE}")
        where = match["where"] or match["removed"] or _EVERYWHERE
        _check_place(where, text)
        if match["removed"]:
            return Intervention("remove", where=where)
        # Separators alone, as in "keep , in cross", are reported as an unknown term.
        terms = _TERM.findall(match["terms"]) or [match["terms"]]
        for term in terms:
            if term not in _TERM_NAMES:
                raise SeqlensError(f"{_subject()} {text!r}: {term} is not a term. {suggest(term, _TERM_NAMES)}")
        return Intervention(cast(Action, match["action"]), tuple(terms), where)

    def __str__(self) -> str:
        if not self.terms:
            return f"remove {self.where}"
        return f"{self.action} {','.join(self.terms)} in {self.where}"

    @property
    def dropped_terms(self) -> list[int]:
        """The terms that are taken out of the score, as indices into `TERMS`."""
        named: set[int] = set()
        for term in self.terms:
            if term in GROUPS:
                named.update(GROUPS[term])
            else:
                named.add(TERMS.index(term))
        if self.action == "drop":
            return sorted(named)
        return sorted(set(range(len(TERMS))) - named)

    def heads(self, heads: Iterable[Head]) -> list[HeadId]:
        """Select the heads that the intervention applies to, by their address or their label."""
        return [head.id for head in heads if head.label == self.where or self._addresses(head.id)]

    def check(self, is_bilinear: Mapping[HeadId, bool]) -> None:
        """Raise a `SeqlensError` if a model cannot carry out the intervention.

        This runs before the heads are measured, so a label is accepted although no head may turn out to have it.

        Args:
            is_bilinear: For each head of the model, in order, whether its score is a product of query and key.
        """
        addressed = [head for head in is_bilinear if self._addresses(head)]
        if not addressed and self.where not in LABELS:
            last_head_of_site = {head.site: head for head in is_bilinear}
            known = "; ".join(f"{site}.0.0 to {head}" for site, head in last_head_of_site.items()) or "none"
            raise SeqlensError(f'{_subject()} "{self}": the model has no such head. Its heads are: {known}.')
        # Any head may turn out to have a label.
        candidates = addressed or list(is_bilinear)
        names_single_terms = any(term not in GROUPS for term in self.terms)
        if names_single_terms and not all(is_bilinear[head] for head in candidates):
            raise SeqlensError(
                f'{_subject()} "{self}": this score is no product of query and key, so it has no single terms. '
                f"Choose from: {', '.join(GROUPS)}."
            )

    def _addresses(self, head: HeadId) -> bool:
        if self.where == _EVERYWHERE:
            return True
        site, *numbers = self.where.split(".")
        address = (site, *map(int, numbers))
        return head[: len(address)] == address


def _check_place(where: str, text: str) -> None:
    if where in _PLACE_NAMES or _ADDRESS.fullmatch(where):
        return
    advice = _USAGE
    if _WORD.fullmatch(where):
        advice = suggest(where, _PLACE_NAMES)
    raise SeqlensError(f"{_subject()} {text!r}: {where} is not a place. {advice}")


def _subject() -> str:
    """Return the words that open a message about an intervention."""
    return by_interface("--intervene", "The intervention")


def _standard_interventions() -> tuple[Intervention, ...]:
    # For each site, whether position is enough and whether context is needed.
    texts = []
    for site in SITES:
        texts += [f"keep position in {site}", f"drop context in {site}"]
    # Whether the heads do what their labels say.
    texts += ["keep position in positional", "drop context in lexical", "remove sink"]
    return tuple(Intervention.parse(text) for text in texts)


STANDARD_INTERVENTIONS = _standard_interventions()
