"""Everything measured about one attention head."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from seqlens.analysis.habits import Habits
from seqlens.analysis.labels import Label, label
from seqlens.analysis.paths import TemporalPaths
from seqlens.analysis.positions import Counting
from seqlens.analysis.shares import TermMeasures
from seqlens.analysis.word_pairs import WordPairs
from seqlens.core.probe import Site


class HeadId(NamedTuple):
    site: Site
    layer: int
    head: int

    def __str__(self) -> str:
        return f"{self.site}.{self.layer}.{self.head}"


@dataclass(frozen=True)
class Missing:
    """Of the `total` real queries or keys, those whose token or position the other fold lacked."""

    total: int
    tokens: int
    positions: int


@dataclass(frozen=True)
class Head:
    site: Site
    layer: int
    head: int
    terms: TermMeasures
    note: str | None  # why there are no shares
    counting: Counting
    position_fit: dict[str, float] | None  # the fraction of the scores' variance that each counting predicts
    habits: Habits
    word_pairs: WordPairs
    missing_queries: Missing
    missing_keys: Missing
    thin_steps: float  # the fraction of steps that few examples reach; each weighs as much in a share as any other
    paths: TemporalPaths

    @property
    def id(self) -> HeadId:
        return HeadId(self.site, self.layer, self.head)

    @property
    def label(self) -> Label | None:
        return label(self.terms.lead, self.habits)

    def as_json(self) -> dict[str, Any]:
        return {
            **self.id._asdict(),
            "label": self.label,
            **asdict(self.terms),
            "note": self.note,
            "counting": self.counting,
            "position_fit": self.position_fit,
            "thin_steps": self.thin_steps,
            "attention": asdict(self.habits),
            "word_pairs": asdict(self.word_pairs),
            "missing_from_fit": {"queries": asdict(self.missing_queries), "keys": asdict(self.missing_keys)},
        }
