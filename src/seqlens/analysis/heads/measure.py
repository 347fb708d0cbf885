"""Measuring all heads of a model, in two passes over its traces.

The first pass sums the queries and keys, from which the components are fitted, and measures all that needs only the
weights. The second pass splits the scores into terms with those components.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import call

import torch
from jaxtyping import Int
from torch import Tensor

from seqlens.analysis.decomposition.components import ComponentSums
from seqlens.analysis.decomposition.occurrences import Occurrences, TokenGroups, UnseenCounts
from seqlens.analysis.decomposition.paths import PathSums, TemporalPaths
from seqlens.analysis.decomposition.position_scheme import ScoreSample, best_schemes
from seqlens.analysis.decomposition.shares import TermMeasures, TermSums
from seqlens.analysis.decomposition.terms import LayerFit
from seqlens.analysis.heads.head import Head, HeadId, MissingFromFit
from seqlens.analysis.heads.patterns import PatternSums
from seqlens.analysis.heads.word_pairs import BatchWords, Step, WordPairCounts, WordPairs, WordVocabulary
from seqlens.analysis.layers import (
    FOLDS,
    FROM_START,
    HELD_OUT_FOLD,
    POSITION_SCHEMES,
    STREAMS_OF_SITE,
    AttentionLayer,
    Stream,
    assign_folds,
    attention_layers,
    stream_tokens,
    trace_positions,
)
from seqlens.core.errors import SeqlensError
from seqlens.core.hooks import SITES, LayerId, Site
from seqlens.core.parallel import parallel_map
from seqlens.core.trace import Trace

FEW_EXAMPLES = 10  # a query step that fewer examples reach is thin
MAX_FITTED_TOKENS = 4096  # in each stream: the first that occur. Any later token has no input component
_CPU = torch.device("cpu")  # where all traces are

# Why a head has no shares.
_NOT_BILINEAR = (
    "The score is not a product of query and key, so it has no nine terms. Its lead comes from giving the score the "
    "components in place of the queries and keys."
)
_EDITED = (
    "Its scores do not follow from its queries and keys, as under an intervention on scores, so they do not split."
)
_ONE_EXAMPLE = "Shares need components fitted on other examples, and there were none."
_NOT_FITTED = "Too few tokens occur in both halves of the examples, so context cannot be told from tokens."
_NO_CHOICE = "No step had two keys with different scores to choose between."


@dataclass(frozen=True)
class HeadMeasurements:
    """The measurements of all heads of a model.

    Attributes:
        heads: Ordered by site, layer and head.
        traced: The indices of the examples that were measured, in ascending order.
        fits: Each layer's components, fitted on the odd examples alone, so that the even ones are held out for
            interventions. It is empty if either fold is.
        pooled_fits: Each layer's components, fitted on all the examples.
        mean_outputs: For each layer, the mean output of each head over all queries, as [head, value width].
            It is NaN where the keys are frames of sound, since a trace lacks the padding that such heads also read.
        tied_to_position: The fraction of the inputs' own tokens that keep to one position, as those of a template do.
    """

    heads: list[Head]
    traced: list[int]
    fits: dict[LayerId, LayerFit]
    pooled_fits: dict[LayerId, LayerFit]
    mean_outputs: dict[LayerId, Tensor]
    tied_to_position: float

    @property
    def tags(self) -> dict[HeadId, list[str]]:
        return {head.id: head.tags for head in self.heads}

    @property
    def unfitted(self) -> dict[HeadId, float]:
        return {head.id: head.terms.unfitted or 0 for head in self.heads}

    def with_roles(self, scores: Mapping[LayerId, Sequence[dict[str, float]]]) -> "HeadMeasurements":
        """Return the measurements with the results of `roles.role_scores` given to the heads."""
        heads = []
        for head in self.heads:
            if head.id.layer_id in scores:
                head = replace(head, role_scores=scores[head.id.layer_id][head.head])
            heads.append(head)
        return replace(self, heads=heads)


def measure_heads(
    traces: Iterable[Trace], sites: Collection[Site] = SITES, merge_words: bool = False
) -> HeadMeasurements:
    """Measure every attention head in some traces.

    Args:
        traces: They are read twice, so give a list or a `TraceCache`, and not an iterator.
        sites: The kinds of attention to measure.
        merge_words: Merge subwords into words for the heads' word pairs.
    """
    assert iter(traces) is not traces, "an iterator can be read only once"
    vocabulary = WordVocabulary(merge_words)
    first_passes, traced, input_tokens = _run_first_pass(traces, sites, vocabulary)
    folds = assign_folds(torch.tensor(traced, dtype=torch.long))
    has_both_folds = len(folds.unique()) == len(FOLDS)
    words = vocabulary.words()

    def fit_components(layer_id: LayerId) -> _SecondPass:
        # Popped, so that each layer's sums are freed as its components are made.
        return _SecondPass(first_passes.pop(layer_id), has_both_folds, words)

    layer_ids = list(first_passes)
    second_passes = dict(zip(layer_ids, parallel_map(fit_components, layer_ids, _CPU), strict=True))
    if second_passes:
        for trace in traces:
            layers = list(attention_layers(trace, sites))
            parallel_map(lambda layer: second_passes[layer.layer_id].add(layer), layers, _CPU)

    heads_by_layer = parallel_map(lambda layer: layer.heads(len(traced)), list(second_passes.values()), _CPU)
    heads = list(chain.from_iterable(heads_by_layer))
    measurements = HeadMeasurements(heads, sorted(traced), {}, {}, {}, input_tokens.tied_to_position())
    for layer_id, second_pass in second_passes.items():
        if second_pass.held_out_fits is not None:
            measurements.fits[layer_id] = second_pass.held_out_fits[HELD_OUT_FOLD]
        measurements.pooled_fits[layer_id] = second_pass.pooled_fit
        measurements.mean_outputs[layer_id] = second_pass.mean_outputs
    return measurements


def _run_first_pass(
    traces: Iterable[Trace], sites: Collection[Site], vocabulary: WordVocabulary
) -> tuple[dict[LayerId, "_FirstPass"], list[int], Occurrences]:
    """Return the sums of each layer, the indices of the traced examples, and where the inputs' own tokens stood."""
    occurrences: dict[Stream, Occurrences] = {
        "source": Occurrences(len(POSITION_SCHEMES), len(FOLDS), MAX_FITTED_TOKENS),
        "decoder": Occurrences(len(POSITION_SCHEMES), len(FOLDS), MAX_FITTED_TOKENS),
    }
    input_tokens = Occurrences(len(POSITION_SCHEMES), len(FOLDS))
    first_passes: dict[LayerId, _FirstPass] = {}
    traced = []
    for trace in traces:
        traced += trace.indices
        words = vocabulary.encode(trace)
        folds = assign_folds(torch.tensor(trace.indices))
        positions = trace_positions(trace)
        groups = {}
        for stream, tokens in stream_tokens(trace).items():
            groups[stream] = occurrences[stream].add(positions[stream], tokens.mask, folds)
        input_stream: Stream = "source" if trace.source.ids.numel() else "decoder"
        input_tokens.add(positions[input_stream], stream_tokens(trace)[input_stream].ordinary, folds)
        layers = list(attention_layers(trace, sites))
        if not first_passes:
            first_passes = {layer.layer_id: _FirstPass(layer, occurrences) for layer in layers}
        jobs = [partial(first_passes[layer.layer_id].add, layer, groups, words) for layer in layers]
        parallel_map(call, jobs, _CPU)
    return first_passes, traced, input_tokens


class _FirstPass:
    """One layer's sums for fitting its components, and the measurements that need only its weights."""

    def __init__(self, layer: AttentionLayer, occurrences: Mapping[Stream, Occurrences]) -> None:
        attention = layer.attention
        self.layer_id = layer.layer_id
        self.num_heads = layer.num_heads
        self.is_bilinear = attention.bilinear
        self.is_softmax = attention.softmax
        self.frequencies = attention.frequencies
        self.output_sums = torch.zeros(self.num_heads, attention.values.shape[-1])
        self._query_stream, self._key_stream = STREAMS_OF_SITE[attention.site]
        self.queries = ComponentSums(occurrences[self._query_stream], self.num_heads, attention.queries.shape[-1])
        self.keys = ComponentSums(occurrences[self._key_stream], self.num_heads, attention.keys.shape[-1])
        self.patterns = PatternSums(self.num_heads)
        self.score_sample = ScoreSample()
        self._word_pair_counts: dict[Step, WordPairCounts] = {}
        if attention.site == "cross":
            self._word_pair_counts["writing"] = WordPairCounts()
        self._word_pair_counts["reading"] = WordPairCounts()

    def add(self, layer: AttentionLayer, groups: Mapping[Stream, TokenGroups], words: BatchWords) -> None:
        self.queries.add(layer.unrotated(layer.attention.queries), groups[self._query_stream])
        self.keys.add(layer.unrotated(layer.attention.keys), groups[self._key_stream])
        outputs = layer.weights.sum(2, keepdim=True) @ layer.attention.values.nan_to_num()  # padding may hold anything
        self.output_sums += outputs.sum((0, 2)) if layer.key_tokens.seconds is None else torch.nan
        self.patterns.add(layer)
        self.score_sample.add(layer)
        query_words = {"writing": words.writing, "reading": words.reading[self._query_stream]}
        for step, counts in self._word_pair_counts.items():
            counts.add(layer, query_words[step], words.keys[self._key_stream])

    def fit_jointly(self, folds: tuple[int, ...], scheme_of_head: Int[Tensor, " head"]) -> LayerFit:
        return LayerFit(self.queries.fit_jointly(folds, scheme_of_head), self.keys.fit_jointly(folds, scheme_of_head))

    def word_pairs(self, words: list[str]) -> list[WordPairs]:
        """Return each head's word pairs, at the kind of step where they are more strongly associated."""
        ranked = {step: counts.rank(self.num_heads, words) for step, counts in self._word_pair_counts.items()}
        word_pairs = []
        for head in range(self.num_heads):
            best_step = max(ranked, key=lambda step: ranked[step][head].total_score)
            word_pairs.append(WordPairs(best_step, ranked[best_step][head].pairs))
        return word_pairs


class _SecondPass:
    """One layer's fitted components, and the measurements that need them."""

    def __init__(self, first_pass: _FirstPass, has_both_folds: bool, words: list[str]) -> None:
        queries = first_pass.queries
        keys = first_pass.keys
        if not all(sums.temporal(FOLDS).isfinite().all() for sums in (queries, keys)):
            raise SeqlensError("The model's queries or keys are not finite, so it cannot be explained. Train it again.")

        self._explained_variance: Tensor | None = None
        if has_both_folds:
            self._explained_variance = first_pass.score_sample.explained_variance(queries, keys)
        scheme_of_head = torch.zeros(first_pass.num_heads, dtype=torch.long)
        if self._explained_variance is not None:
            scheme_of_head = best_schemes(self._explained_variance)
        self._scheme_of_head: list[int] = scheme_of_head.tolist()

        # For each fold, the components that were fitted on the other.
        self.held_out_fits: list[LayerFit] | None = None
        if has_both_folds:
            self.held_out_fits = [first_pass.fit_jointly((1 - fold,), scheme_of_head) for fold in FOLDS]
        self.pooled_fit = first_pass.fit_jointly(FOLDS, scheme_of_head)
        self.mean_outputs = first_pass.output_sums / float(queries.occurrences.token_counts(FOLDS).sum())
        paper_fit = None
        if first_pass.is_bilinear:
            paper_fit = LayerFit(queries.fit(FOLDS), keys.fit(FOLDS))
        self._term_sums = TermSums(first_pass.num_heads, paper_fit, self.held_out_fits)
        self._path_sums = []
        for scheme in set(self._scheme_of_head):
            heads = (scheme_of_head == scheme).nonzero()[:, 0]
            self._path_sums.append(PathSums(queries, keys, scheme, heads, first_pass.frequencies))

        # Only these parts of the first pass are kept, so that its sums can be freed.
        self._layer_id = first_pass.layer_id
        self._is_softmax = first_pass.is_softmax
        self._is_bilinear = first_pass.is_bilinear
        self._is_rotary = first_pass.frequencies is not None
        self._patterns = first_pass.patterns
        self._word_pairs = first_pass.word_pairs(words)
        self._query_occurrences = queries.occurrences
        self._key_occurrences = keys.occurrences

    def add(self, layer: AttentionLayer) -> None:
        for path_sums in self._path_sums:
            path_sums.add(layer)
        self._term_sums.add(layer)

    def heads(self, num_examples: int) -> list[Head]:
        """Gather the results of both passes for each head of the layer."""
        paths: dict[int, TemporalPaths] = {}
        for path_sums in self._path_sums:
            paths |= path_sums.results(self._is_softmax and self._is_bilinear)
        unseen_queries = self._query_occurrences.unseen_in_other_fold()
        unseen_keys = self._key_occurrences.unseen_in_other_fold()
        thin_steps = self._fraction_of_thin_steps()

        heads = []
        for head, scheme in enumerate(self._scheme_of_head):
            terms = self._term_sums.result(head)
            record = Head(
                *self._layer_id,
                head=head,
                terms=terms,
                note=self._why_no_shares(head, terms),
                softmax=self._is_softmax,
                counting=POSITION_SCHEMES[scheme],
                position_fit=self._position_fit(head),
                patterns=self._patterns.result(head),
                word_pairs=self._word_pairs[head],
                missing_queries=_missing_from_fit(unseen_queries, scheme),
                missing_keys=_missing_from_fit(unseen_keys, scheme),
                thin_steps=thin_steps,
                paths=paths[head],
                examples=num_examples,
                rotary=self._is_rotary,
            )
            heads.append(record)
        return heads

    def _why_no_shares(self, head: int, terms: TermMeasures) -> str | None:
        if terms.shares is not None:
            return None
        if self._term_sums.is_edited(head):
            return _EDITED
        if not self._is_bilinear:
            return _NOT_BILINEAR
        if self.held_out_fits is None:
            return _ONE_EXAMPLE
        if terms.unfitted:
            return _NOT_FITTED
        return _NO_CHOICE

    def _position_fit(self, head: int) -> dict[str, float] | None:
        if self._explained_variance is None:
            return None
        return dict(zip(POSITION_SCHEMES, self._explained_variance[:, head].tolist(), strict=True))

    def _fraction_of_thin_steps(self) -> float:
        examples_at_step = self._query_occurrences.position_counts(FOLDS)[FROM_START]
        examples_at_step = examples_at_step[examples_at_step > 0]
        return float((examples_at_step < FEW_EXAMPLES).double().mean())


def _missing_from_fit(unseen: UnseenCounts, scheme: int) -> MissingFromFit:
    return MissingFromFit(unseen.total, unseen.tokens, unseen.positions[scheme])
