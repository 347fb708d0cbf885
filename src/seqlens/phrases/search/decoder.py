"""Sentences in, their best translations out, all as numbers."""

from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int32, Int64

from seqlens.phrases.config import DecoderConfig
from seqlens.phrases.kernels import in_threads, thread_count
from seqlens.phrases.language.model import Automaton
from seqlens.phrases.search.nbest import Paths, list_best
from seqlens.phrases.search.options import Options, Source, collect_options
from seqlens.phrases.search.stacks import Lattice, Problem, search
from seqlens.phrases.sentences import Sentences, spread, starts_of
from seqlens.phrases.table.scoring import PhraseTable

_TOKENS_IN_BATCH = 400
_TRIES_FOR_EACH_KEPT = 10
_HYPOTHESES_AT_MOST = 2_000_000  # for one sentence; the beam of a very long one is narrowed


class Translations(NamedTuple):
    """Those of one sentence, from best to worst. Their phrases come in the order of the output."""

    outputs: Sentences
    scores: Float64[np.ndarray, " translation"]
    features: Float64[np.ndarray, "translation weight"]
    phrase_starts: Int64[np.ndarray, " translation+1"]
    entries: Int64[np.ndarray, " phrase"]  # -1 for a word that is passed through
    sources: Int64[np.ndarray, " phrase"]  # the first source word of each


@dataclass(frozen=True)
class Decoder:
    table: PhraseTable
    streams: Int32[np.ndarray, "corpus_token model"]  # the corpus' targets, as each language model reads them
    automaton: Automaton
    longest: int
    config: DecoderConfig

    def decode(
        self, source: Source, weights: Float64[np.ndarray, " weight"], beam: int, nbest: int
    ) -> list[Translations]:
        starts = source.sentences.starts
        step = max(1, min(_TOKENS_IN_BATCH, starts[-1] // thread_count()))
        edges = sorted({0, *np.searchsorted(starts, np.arange(step, starts[-1], step)).tolist(), len(starts) - 1})
        batches = [source.select(np.arange(first, last)) for first, last in pairwise(edges)]
        return list(chain.from_iterable(in_threads(lambda batch: self._decode(batch, weights, beam, nbest), batches)))

    def _decode(
        self, source: Source, weights: Float64[np.ndarray, " weight"], beam: int, nbest: int
    ) -> list[Translations]:
        limit = self.config.translations
        options = collect_options(source, self.table, self.streams, self.automaton, weights, self.longest, limit)
        problem = Problem(options, self.automaton, weights, self.config.distortion)
        return [_translate(problem, *bounds, beam, nbest) for bounds in pairwise(source.sentences.starts.tolist())]


def _translate(problem: Problem, first: int, last: int, beam: int, nbest: int) -> Translations:
    words = last - first
    beam = max(1, min(beam, _HYPOTHESES_AT_MOST // (_TRIES_FOR_EACH_KEPT * max(words, 1))))
    lattice = Lattice.of(problem, words, beam, _TRIES_FOR_EACH_KEPT * beam)
    best = search(problem, first, words, lattice)
    chosen, features, scores = (
        np.empty((nbest, words), np.int32),
        np.empty((nbest, len(problem.weights))),
        np.empty(nbest),
    )
    found = list_best(problem.options, lattice, best, words, Paths.of(words, nbest), chosen, features, scores)
    return _spell_out(problem.options, first, chosen[:found], features[:found], scores[:found])


def _spell_out(
    options: Options,
    first_token: int,
    chosen: Int32[np.ndarray, "translation word"],
    features: Float64[np.ndarray, "translation weight"],
    scores: Float64[np.ndarray, " translation"],
) -> Translations:
    phrase_starts, used = starts_of((chosen >= 0).sum(axis=1)), chosen[chosen >= 0]
    lengths = options.token_starts[used + 1] - options.token_starts[used]
    outputs = Sentences(
        options.tokens[spread(options.token_starts[used], lengths), 0], starts_of(lengths)[phrase_starts]
    )
    sources = options.span[used] // options.longest - first_token
    return Translations(outputs, scores, features, phrase_starts, options.entry[used], sources)
