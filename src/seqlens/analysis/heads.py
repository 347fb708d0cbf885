"""Everything measured about each attention head, in two passes over the traces: one to fit, one to measure."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from typing import Any

import torch
from jaxtyping import Int
from torch import Tensor

from seqlens.analysis.components import ComponentSums
from seqlens.analysis.habits import Habits, HabitSums
from seqlens.analysis.labels import Label, grouped, label
from seqlens.analysis.paths import PathSums, TemporalPaths
from seqlens.analysis.shares import Fits, TermMeasures, TermSums
from seqlens.analysis.sites import CROSS, Layer, join_heads, layers
from seqlens.core.errors import SeqlensError
from seqlens.core.probe import Site
from seqlens.core.trace import Trace

FEW_AT_A_STEP = 10
_FOLDS = (0, 1)
_NOT_BILINEAR = "The score is not a product of query and key, so it does not split into nine terms."
_ONE_EXAMPLE = "Shares need components fitted on other examples, and there were none."
_NO_CHOICE = "No step had two keys with different scores to choose between."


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
    habits: Habits
    missing_queries: Missing
    missing_keys: Missing
    thin_steps: float  # the fraction of steps that few examples reach; each weighs as much in a share as any other
    paths: TemporalPaths

    @property
    def groups(self) -> dict[str, float] | None:
        return None if self.terms.shares is None else grouped(self.terms.shares, self.terms.bias_share or 0.0)

    @property
    def label(self) -> Label | None:
        return label(self.groups, self.habits)

    def as_json(self) -> dict[str, Any]:
        return {
            "site": self.site,
            "layer": self.layer,
            "head": self.head,
            "label": self.label,
            **asdict(self.terms),
            "groups": self.groups,
            "note": self.note,
            "thin_steps": self.thin_steps,
            "attention": asdict(self.habits),
            "missing_from_fit": {"queries": asdict(self.missing_queries), "keys": asdict(self.missing_keys)},
        }


def analyse_heads(traces: Iterable[Trace], sites: Collection[Site] = CROSS) -> list[Head]:
    """`traces` is read twice, so it is a list or a `Replay`. Even and odd example indices are the two folds."""
    assert iter(traces) is not traces, "an iterator can be read only once"
    fitting: dict[tuple[Site, int], _Fitting] = {}
    for trace in traces:
        for layer in layers(trace, sites):
            if layer.place not in fitting:
                fitting[layer.place] = _Fitting(layer)
            fitting[layer.place].add(layer)
    if not fitting:
        return []
    # Popped, so that each layer's sums are freed as its components are made.
    measuring = {place: _Measuring(fitting.pop(place)) for place in sorted(fitting)}
    for trace in traces:
        for layer in layers(trace, sites):
            measuring[layer.place].add(layer)
    return [head for (site, number), layer_sums in measuring.items() for head in layer_sums.heads(site, number)]


def _fold_of_example(layer: Layer) -> Int[Tensor, " batch"]:
    return torch.tensor(layer.indices) % len(_FOLDS)


class _Fitting:
    """The first pass over one layer."""

    def __init__(self, layer: Layer) -> None:
        attention = layer.attention
        self.heads, self.bilinear, self.softmax = attention.scores.shape[1], attention.bilinear, attention.softmax
        self._queries = ComponentSums(self.heads * attention.queries.shape[-1], len(_FOLDS))
        self._keys = ComponentSums(self.heads * attention.keys.shape[-1], len(_FOLDS))

    def add(self, layer: Layer) -> None:
        folds = _fold_of_example(layer)
        self._queries.add(join_heads(layer.attention.queries), layer.query_tokens.ids, layer.query_tokens.mask, folds)
        self._keys.add(join_heads(layer.attention.keys), layer.key_tokens.ids, layer.key_tokens.mask, folds)

    def fit(self, *folds: int) -> Fits:
        fits = Fits(self._queries.fit(folds), self._keys.fit(folds))
        if not (fits.queries.temporal.isfinite().all() and fits.keys.temporal.isfinite().all()):
            raise SeqlensError("The model's queries or keys are not finite, so it cannot be explained. Train it again.")
        return fits


class _Measuring:
    """The second pass over one layer."""

    def __init__(self, fitting: _Fitting) -> None:
        self._heads, self._bilinear, self._softmax = fitting.heads, fitting.bilinear, fitting.softmax
        self._pooled = fitting.fit(*_FOLDS)
        self._other = [fitting.fit(1 - fold) for fold in _FOLDS]
        self._has_both_folds = all(fits.queries.position_counts.any() for fits in self._other)
        self._terms, self._habits, self._paths = TermSums(self._heads), HabitSums(self._heads), PathSums()
        self._missing = torch.zeros(2, 3, dtype=torch.long)

    def add(self, layer: Layer) -> None:
        self._habits.add(layer)
        self._paths.add(layer)
        folds = _fold_of_example(layer)
        for fold, other in zip(_FOLDS, self._other, strict=True):
            rows = (folds == fold).nonzero()[:, 0]
            if self._bilinear:
                self._terms.add(layer, rows, self._pooled, other if self._has_both_folds else None)
            for side, (fit, tokens) in enumerate(((other.queries, layer.query_tokens), (other.keys, layer.key_tokens))):
                real = tokens.mask[rows]
                lacking = (real, fit.lacks_token(tokens.ids[rows]), fit.lacks_position(real.shape[1]))
                self._missing[side] += torch.stack([(real & lacks).sum() for lacks in lacking])

    def heads(self, site: Site, layer: int) -> list[Head]:
        queries, keys = (Missing(*counts) for counts in self._missing.tolist())
        reason = _NOT_BILINEAR if not self._bilinear else _NO_CHOICE if self._has_both_folds else _ONE_EXAMPLE
        reaching = self._pooled.queries.position_counts
        thin = float((reaching[reaching > 0] < FEW_AT_A_STEP).double().mean())
        heads = []
        for head, paths in enumerate(self._paths.paths(self._pooled, self._bilinear and self._softmax)):
            terms = self._terms.of_head(head)
            note = reason if terms.shares is None else None
            heads.append(Head(site, layer, head, terms, note, self._habits.of_head(head), queries, keys, thin, paths))
        return heads
