"""The decoder's entry: from source sentences to their n-best lists, all as word ids."""

from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int32, Int64

from seqlens.phrases.arrays import concat_ranges, starts_from_lengths
from seqlens.phrases.config import DecoderConfig
from seqlens.phrases.kernels import thread_count, thread_map
from seqlens.phrases.language.model import Automaton
from seqlens.phrases.search.lattice import Lattice, SearchInputs
from seqlens.phrases.search.nbest import Paths, extract_nbest
from seqlens.phrases.search.options import SourceBatch, TranslationOptions, collect_options
from seqlens.phrases.search.stacks import stack_search
from seqlens.phrases.sentences import Sentences
from seqlens.phrases.table.scoring import PhraseTable

_MAX_TOKENS_PER_BATCH = 400
_SCORED_PER_KEPT = 10  # the pop limit of a stack, as a multiple of the beam
_MAX_HYPOTHESES = 2_000_000  # for one sentence; the beam of a very long one is narrowed


class NBestList(NamedTuple):
    """The translations of one sentence, from best to worst. Their phrases come in the order of the output."""

    outputs: Sentences  # the words of each translation
    scores: Float64[np.ndarray, " translation"]
    features: Float64[np.ndarray, "translation weight"]
    phrase_starts: Int64[np.ndarray, " translation+1"]  # the first of each translation's phrases in the next two
    entries: Int64[np.ndarray, " phrase"]  # each phrase's entry in the phrase table, or `COPIED`
    source_starts: Int64[np.ndarray, " phrase"]  # the first source word of each phrase


@dataclass(frozen=True)
class Decoder:
    """A stack decoder over one phrase table and its language models. It keeps no state, so threads may share it."""

    table: PhraseTable
    lm_tokens: Int32[np.ndarray, "corpus_token model"]  # the corpus' targets, as each language model reads them
    automaton: Automaton
    max_phrase_length: int
    config: DecoderConfig

    def decode(
        self, source: SourceBatch, weights: Float64[np.ndarray, " weight"], beam: int, nbest: int
    ) -> list[NBestList]:
        """Translate sentences on all cores, and return an n-best list for each, in order.

        Args:
            source: The sentences, from `System.encode`.
            weights: The weights of the features.
            beam: The number of hypotheses that each stack keeps.
            nbest: The most translations to list for a sentence.
        """
        results = thread_map(lambda batch: self._decode_batch(batch, weights, beam, nbest), _batches(source))
        return list(chain.from_iterable(results))

    def _decode_batch(
        self, batch: SourceBatch, weights: Float64[np.ndarray, " weight"], beam: int, nbest: int
    ) -> list[NBestList]:
        options = collect_options(
            batch, self.table, self.lm_tokens, self.automaton, weights, self.max_phrase_length, self.config.translations
        )
        inputs = SearchInputs(options, self.automaton, weights, self.config.distortion)
        bounds = pairwise(batch.sentences.starts.tolist())
        return [_decode_sentence(inputs, start, end - start, beam, nbest) for start, end in bounds]


def _batches(source: SourceBatch) -> list[SourceBatch]:
    """Cut the sentences into batches of about equal numbers of tokens, small enough that every thread gets one."""
    starts = source.sentences.starts
    num_tokens = starts[-1]
    batch_tokens = max(1, min(_MAX_TOKENS_PER_BATCH, num_tokens // thread_count()))
    inner_boundaries = np.searchsorted(starts, np.arange(batch_tokens, num_tokens, batch_tokens)).tolist()
    boundaries = sorted({0, *inner_boundaries, source.sentences.size})
    return [source.select(np.arange(first, end)) for first, end in pairwise(boundaries)]


def _decode_sentence(inputs: SearchInputs, first_token: int, num_words: int, beam: int, nbest: int) -> NBestList:
    max_beam = _MAX_HYPOTHESES // (_SCORED_PER_KEPT * max(num_words, 1))
    beam = max(1, min(beam, max_beam))
    lattice = Lattice.allocate(inputs, num_words, beam, pop_limit=_SCORED_PER_KEPT * beam)
    best = stack_search(inputs, first_token, num_words, lattice)

    paths = Paths.allocate(num_words, nbest)
    derivations = np.empty((nbest, num_words), np.int32)
    features = np.empty((nbest, len(inputs.weights)))
    scores = np.empty(nbest)
    count = extract_nbest(inputs.options, lattice, best, num_words, paths, derivations, features, scores)
    return _nbest_list(inputs.options, first_token, derivations[:count], features[:count], scores[:count])


def _nbest_list(
    options: TranslationOptions,
    first_token: int,
    derivations: Int32[np.ndarray, "translation word"],
    features: Float64[np.ndarray, "translation weight"],
    scores: Float64[np.ndarray, " translation"],
) -> NBestList:
    """Look up the words and the phrases of each derivation, which is a row of options padded with -1."""
    is_option = derivations >= 0
    used_options = derivations[is_option]
    phrase_starts = starts_from_lengths(is_option.sum(axis=1))

    token_starts = options.token_starts[used_options]
    phrase_lengths = options.token_starts[used_options + 1] - token_starts
    words = options.tokens[concat_ranges(token_starts, phrase_lengths), 0]
    outputs = Sentences(words, starts_from_lengths(phrase_lengths)[phrase_starts])

    source_starts = options.span[used_options] // options.max_length - first_token
    return NBestList(outputs, scores, features, phrase_starts, options.entry[used_options], source_starts)
