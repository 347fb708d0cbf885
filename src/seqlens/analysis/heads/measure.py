"""All heads of a model, measured in two passes over its traces: one to fit the components, one to use them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import call

import torch

from seqlens.analysis.decomposition.components import ComponentSums, Occurrences, Slots
from seqlens.analysis.decomposition.paths import PathSums
from seqlens.analysis.decomposition.position_scheme import CountingSample, best_counting
from seqlens.analysis.decomposition.shares import TermMeasures, TermSums
from seqlens.analysis.decomposition.terms import Fits
from seqlens.analysis.heads.head import Head, Missing
from seqlens.analysis.heads.patterns import PatternSums
from seqlens.analysis.heads.word_pairs import BatchWords, Lexicon, PairCounts, Step, WordPairs
from seqlens.analysis.layers import COUNTINGS, FOLDS, STREAMS, Layer, Stream, fold_of, layers, streams
from seqlens.core.errors import SeqlensError
from seqlens.core.hooks import SITES, LayerId, Site
from seqlens.core.runtime import keep_freed_memory, parallel_map
from seqlens.core.trace import Trace

FEW_AT_A_STEP = 10
MAX_FITTED_TOKENS = 4096  # on each side: the first that occur. Any later token has no input component
_CPU = torch.device("cpu")  # where all traces are
_NOT_BILINEAR = "The score is not a product of query and key, so it does not split into nine terms."
_ONE_EXAMPLE = "Shares need components fitted on other examples, and there were none."
_NO_CHOICE = "No step had two keys with different scores to choose between."


@dataclass(frozen=True)
class HeadMeasurements:
    heads: list[Head]
    traced: list[int]  # the indices of the examples
    # Fitted on the odd examples alone, so that the even ones are held out. Empty if either half is.
    fits: dict[LayerId, Fits]


def measure_heads(
    traces: Iterable[Trace], sites: Collection[Site] = SITES, merge_words: bool = False
) -> HeadMeasurements:
    """`traces` is read twice, so it is a list or a `TraceCache`."""
    assert iter(traces) is not traces, "an iterator can be read only once"
    keep_freed_memory()
    lexicon = Lexicon(merge_words)
    fitting, traced = _first_pass(traces, sites, lexicon)
    has_halves = len(fold_of(torch.tensor(traced, dtype=torch.long)).unique()) == len(FOLDS)
    places, words = list(fitting), list(lexicon.numbers)
    # Popped, so that each layer's sums are freed as its components are made.
    fitted = parallel_map(lambda place: _Measuring(fitting.pop(place), has_halves, words), places, _CPU)
    measuring = dict(zip(places, fitted, strict=True))
    for trace in traces if measuring else ():
        parallel_map(lambda layer: measuring[layer.place].add(layer), list(layers(trace, sites)), _CPU)
    heads = list(chain(*parallel_map(lambda place: measuring[place].heads(*place), places, _CPU)))
    fits = {place: sums.others[0] for place, sums in measuring.items() if sums.others is not None}
    return HeadMeasurements(heads, sorted(traced), fits)


def _first_pass(
    traces: Iterable[Trace], sites: Collection[Site], lexicon: Lexicon
) -> tuple[dict[LayerId, "_Fitting"], list[int]]:
    seen = {stream: Occurrences(len(COUNTINGS), len(FOLDS), MAX_FITTED_TOKENS) for stream in STREAMS["cross"]}
    fitting, traced = dict[LayerId, _Fitting](), []
    for trace in traces:
        traced += trace.indices
        folds, words = fold_of(torch.tensor(trace.indices)), lexicon.read(trace)
        slots = {name: seen[name].add(places, read.mask, folds) for name, (read, places) in streams(trace).items()}
        of_batch = list(layers(trace, sites))
        fitting = fitting or {layer.place: _Fitting(layer, seen) for layer in of_batch}
        parallel_map(call, [partial(fitting[layer.place].add, layer, slots, words) for layer in of_batch], _CPU)
    return fitting, traced


class _Fitting:
    """The first pass over one layer."""

    def __init__(self, layer: Layer, seen: Mapping[Stream, Occurrences]) -> None:
        attention, self.streams = layer.attention, STREAMS[layer.attention.site]
        self.heads, self.bilinear, self.softmax = layer.heads, attention.bilinear, attention.softmax
        self.queries = ComponentSums(seen[self.streams[0]], self.heads, attention.queries.shape[-1])
        self.keys = ComponentSums(seen[self.streams[1]], self.heads, attention.keys.shape[-1])
        self.patterns, self.sample = PatternSums(self.heads), CountingSample()
        steps: tuple[Step, ...] = ("writing", "reading") if attention.site == "cross" else ("reading",)
        self.pairs = {step: PairCounts() for step in steps}

    def add(self, layer: Layer, slots: Mapping[Stream, Slots], words: BatchWords) -> None:
        queries, keys = self.streams
        self.queries.add(layer.attention.queries, slots[queries])
        self.keys.add(layer.attention.keys, slots[keys])
        self.patterns.add(layer)
        self.sample.add(layer)
        for step, counts in self.pairs.items():
            counts.add(layer, words.writing if step == "writing" else words.reading[queries], words.keys[keys])

    def word_pairs(self, words: list[str]) -> list[WordPairs]:
        """Each head at the step where its pairs go together more closely."""
        found = {step: counts.best(self.heads, words) for step, counts in self.pairs.items()}
        steps = [max(found, key=lambda step: found[step][head][0]) for head in range(self.heads)]
        return [WordPairs(step, found[step][head][1]) for head, step in enumerate(steps)]


class _Measuring:
    """The second pass over one layer."""

    def __init__(self, first: _Fitting, has_halves: bool, words: list[str]) -> None:
        queries, keys = first.queries, first.keys
        if not all(side.temporal(FOLDS).isfinite().all() for side in (queries, keys)):
            raise SeqlensError("The model's queries or keys are not finite, so it cannot be explained. Train it again.")
        self._explained = first.sample.explained(queries, keys) if has_halves else None
        counting = torch.zeros(first.heads).long() if self._explained is None else best_counting(self._explained)
        self.others = None
        if has_halves:
            self.others = [Fits(queries.fit([1 - fold], counting), keys.fit([1 - fold], counting)) for fold in FOLDS]
        self._terms = None
        if first.bilinear:
            self._terms = TermSums(first.heads, Fits(queries.fit(FOLDS), keys.fit(FOLDS)), self.others)
        self._counting: list[int] = counting.tolist()
        self._paths = [PathSums(queries, keys, way, (counting == way).nonzero()[:, 0]) for way in set(self._counting)]
        self._rebuildable, self._habits = first.bilinear and first.softmax, first.patterns
        self._seen, self._pairs = (queries.occurrences, keys.occurrences), first.word_pairs(words)

    def add(self, layer: Layer) -> None:
        for sums in (*self._paths, self._terms):
            if sums is not None:
                sums.add(layer)

    def heads(self, site: Site, layer: int) -> list[Head]:
        reason = _NOT_BILINEAR if self._terms is None else _NO_CHOICE if self.others else _ONE_EXAMPLE
        reaching = self._seen[0].position_counts(FOLDS)[0]
        thin = float((reaching[reaching > 0] < FEW_AT_A_STEP).double().mean())
        paths = {head: path for sums in self._paths for head, path in sums.paths(self._rebuildable).items()}
        missing = [seen.missing() for seen in self._seen]
        heads = []
        for head, way in enumerate(self._counting):
            terms = TermMeasures() if self._terms is None else self._terms.of_head(head)
            explained = None if self._explained is None else self._explained[:, head].tolist()
            queries, keys = (Missing(total, tokens, positions[way]) for total, tokens, positions in missing)
            heads.append(
                Head(
                    site,
                    layer,
                    head,
                    terms,
                    note=reason if terms.shares is None else None,
                    counting=COUNTINGS[way],
                    position_fit=None if explained is None else dict(zip(COUNTINGS, explained, strict=True)),
                    patterns=self._habits.of_head(head),
                    word_pairs=self._pairs[head],
                    missing_queries=queries,
                    missing_keys=keys,
                    thin_steps=thin,
                    paths=paths[head],
                )
            )
        return heads
