"""Everything measured about one attention head."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, get_args

from seqlens.analysis.decomposition.paths import TemporalPaths
from seqlens.analysis.decomposition.shares import TermMeasures
from seqlens.analysis.heads.patterns import AttentionPatterns
from seqlens.analysis.heads.word_pairs import WordPairs
from seqlens.analysis.layers import Counting
from seqlens.core.hooks import Site

Label = Literal["positional", "lexical", "contextual", "sink", "mixed"]
LABELS: tuple[Label, ...] = get_args(Label)

# Many heads rest only while they have nothing to find. t5-small's best at linking words does so half of the time.
SINK_WEIGHT = 2 / 3
_LABEL_OF_GROUP: dict[str, Label] = {"position": "positional", "tokens": "lexical", "context": "contextual"}
_LEAST_OF_BEST = 1 / 2


class Rest(NamedTuple):
    """A fixed place, and how much of a head's weight it takes."""

    place: str
    weight: float
    by_norm: float | None = None  # its part of what the head passes on
    value_norm: float | None = None  # relative to that of ordinary tokens


def resting_place(patterns: AttentionPatterns) -> Rest:
    rests = [
        Rest("special tokens", patterns.on_special or 0.0, patterns.on_special_by_norm, patterns.special_value_norm),
        Rest("the prefix", patterns.on_prefix or 0.0, patterns.on_prefix_by_norm, patterns.prefix_value_norm),
        Rest("the padding", patterns.on_padding or 0.0),
        Rest("the first position", patterns.on_first or 0.0),
        Rest("the last position", patterns.on_last or 0.0),
    ]
    # With some slack, so that the end token is named as a special token and not as the last position.
    return next(rest for rest in rests if rest.weight > max(other.weight for other in rests) - 0.01)


def label(lead: dict[str, float] | None, patterns: AttentionPatterns) -> Label | None:
    """None where the head is no sink and has no lead to judge by.

    Shares would not do: they count terms that cancel, and a prefix among the top keys makes any head look positional.
    """
    if resting_place(patterns).weight > SINK_WEIGHT:
        return "sink"
    if lead is None:
        return None
    group = max(lead, key=lead.__getitem__)
    return _LABEL_OF_GROUP[group] if lead[group] > 1 / 2 else "mixed"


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
    patterns: AttentionPatterns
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
        return label(self.terms.lead, self.patterns)

    def as_json(self) -> dict[str, Any]:
        return {
            **self.id._asdict(),
            "label": self.label,
            **asdict(self.terms),
            "note": self.note,
            "counting": self.counting,
            "position_fit": self.position_fit,
            "thin_steps": self.thin_steps,
            "attention": asdict(self.patterns),
            "word_pairs": asdict(self.word_pairs),
            "missing_from_fit": {"queries": asdict(self.missing_queries), "keys": asdict(self.missing_keys)},
        }


def timing_heads(heads: Sequence[Head]) -> list[Head]:
    """Those in the upper half of the decoder that keep at least half as much weight in order as the best.

    Lower heads follow the token just read, which ended earlier. The sharpest heads alone would not do either: they
    mark where a token begins, and the time warping needs heads that last through it as well.
    """
    followers = [head for head in heads if head.patterns.in_order is not None]
    layers = 1 + max((head.layer for head in followers), default=0)
    upper = {head.id: head.patterns.in_order or 0 for head in followers if head.layer >= layers // 2}
    return [head for head in followers if head.id in upper and upper[head.id] >= _LEAST_OF_BEST * max(upper.values())]
