"""The ways to translate each span of some sentences, from best to worst."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float32, Float64, Int8, Int32, Int64

from seqlens.phrases.kernels import kernel
from seqlens.phrases.language.model import Automaton, advance
from seqlens.phrases.search.features import DISTORTION, LANGUAGE
from seqlens.phrases.sentences import Sentences, look_up, pair_keys, spread, starts_of
from seqlens.phrases.table.scoring import PhraseTable, best_in_groups
from seqlens.phrases.text.punctuation import TIED, WALL

_COPY_ORIENTATIONS = np.log([0.6, 0.2, 0.2] * 2)
_TRUSTED_FROM = 3  # occurrences; a rarer translation of a number or a sign is more likely a wrong link


class Source(NamedTuple):
    sentences: Sentences
    copies: Int32[np.ndarray, "token model"]  # what each language model reads if the word is passed through
    letterless: Bool[np.ndarray, " token"]
    bonds: Int8[np.ndarray, " token"]

    def select(self, rows: Int64[np.ndarray, " chosen"]) -> "Source":
        tokens = spread(self.sentences.starts[rows], self.sentences.lengths[rows])
        return Source(self.sentences.select(rows), self.copies[tokens], self.letterless[tokens], self.bonds[tokens])


class Options(NamedTuple):
    """The span of n words from token t of the batch has the number t × longest + n - 1."""

    longest: int
    before_wall: Int64[np.ndarray, " token+1"]  # how many words from each one on may be reordered
    tied: Int64[np.ndarray, " token+1"]  # and how many must follow without a jump
    firsts: Int64[np.ndarray, " span+1"]  # of each span's options
    span: Int64[np.ndarray, " option"]
    entry: Int64[np.ndarray, " option"]  # in the phrase table; -1 for a word that is passed through
    features: Float32[np.ndarray, "option feature"]
    orientations: Float32[np.ndarray, "option 6"]
    score: Float64[np.ndarray, " option"]  # of the features
    estimate: Float64[np.ndarray, " option"]  # with the language models' scores out of context
    token_starts: Int64[np.ndarray, " option+1"]
    tokens: Int32[np.ndarray, "token model"]


def collect_options(
    source: Source,
    table: PhraseTable,
    streams: Int32[np.ndarray, "corpus_token model"],
    automaton: Automaton,
    weights: Float64[np.ndarray, " weight"],
    longest: int,
    limit: int,
) -> Options:
    phrases = find_phrases(source.sentences, table, longest)
    sizes = np.where(phrases > 0, table.firsts[phrases + 1] - table.firsts[phrases], 0)
    seen = np.zeros(len(sizes), np.int64)
    seen[sizes[:, 0] > 0] = table.counts[table.firsts[phrases[sizes[:, 0] > 0, 0]]]
    copied = np.zeros(sizes.shape, bool)
    copied[:, 0] = seen < np.where(source.letterless, _TRUSTED_FROM, 1)
    sizes = np.where(copied, 1, sizes).ravel()
    span = np.repeat(np.arange(len(sizes)), sizes)
    listed = ~copied.ravel()[span]
    entry = np.where(listed, spread(table.firsts[phrases.ravel()], sizes), -1)
    rows = entry[listed]

    lengths = np.ones(len(span), np.int64)
    lengths[listed] = table.lengths[rows, 1]
    tokens, from_table = np.empty((lengths.sum(), streams.shape[1]), np.int32), np.repeat(listed, lengths)
    tokens[from_table] = streams[spread(table.target[rows], lengths[listed])]
    tokens[~from_table] = source.copies[span[~listed] // longest]

    features = np.zeros((len(span), DISTORTION), np.float32)
    features[listed, :4], features[:, 4], features[:, 5] = table.scores[rows], 1, lengths
    features[listed, 6:8] = table.counts[rows, None] == [1, 2]
    features[listed, 8:10], features[:, 10] = table.unlinked[rows], ~listed
    score, starts = np.einsum("of,f->o", features, weights[:DISTORTION]), starts_of(lengths)
    estimate = score.copy()
    _add_language_scores(automaton, weights[LANGUAGE:], starts, tokens, estimate)

    kept = best_in_groups(span, estimate, limit)
    orientations = np.empty((len(kept), 6), np.float32)
    orientations[:] = _COPY_ORIENTATIONS
    orientations[listed[kept]] = table.orientations[entry[kept][listed[kept]]]
    return Options(
        longest,
        _steps_to(source.bonds == WALL),
        _steps_to(source.bonds != TIED),
        starts_of(np.minimum(sizes, limit)),
        span[kept],
        entry[kept],
        features[kept],
        orientations,
        score[kept],
        estimate[kept],
        starts_of(lengths[kept]),
        tokens[spread(starts[kept], lengths[kept])],
    )


def _steps_to(marked: Bool[np.ndarray, " token"]) -> Int64[np.ndarray, " token+1"]:
    """From each token to the next marked one, or to the end."""
    positions, goals = np.arange(len(marked) + 1), np.flatnonzero(np.append(marked, True))
    return goals[np.searchsorted(goals, positions)] - positions


def find_phrases(sentences: Sentences, table: PhraseTable, longest: int) -> Int64[np.ndarray, "token longest"]:
    """The table's number for the phrase of each length that starts at each token, or 0."""
    ends = np.repeat(sentences.starts[1:], sentences.lengths)
    phrases = np.zeros((len(ends), longest), np.int64)
    starts, found = np.arange(len(ends)), np.zeros(len(ends), np.int64)
    for last in range(longest):
        found = phrases[starts, last] = 1 + look_up(table.keys, pair_keys(found, sentences.words[starts + last]))
        going_on = (found > 0) & (starts + last + 1 < ends[starts])
        starts, found = starts[going_on], found[going_on]
    return phrases


@kernel
def _add_language_scores(
    automaton: Automaton,
    weights: Float64[np.ndarray, " model"],
    starts: Int64[np.ndarray, " option+1"],
    tokens: Int32[np.ndarray, "token model"],
    scores: Float64[np.ndarray, " option"],
) -> None:
    for option in range(len(scores)):
        for model in range(len(weights)):
            state = automaton.empty[model]
            for token in range(starts[option], starts[option + 1]):
                log_prob, state = advance(automaton, state, tokens[token, model])
                scores[option] += weights[model] * log_prob
