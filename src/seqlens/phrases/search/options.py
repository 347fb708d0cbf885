"""Translation options: the ways to translate each span of a batch of sentences, from best to worst."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float32, Float64, Int8, Int32, Int64

from seqlens.phrases.arrays import concat_ranges, find_sorted, pack_pairs, starts_from_lengths, top_k_per_group
from seqlens.phrases.kernels import kernel
from seqlens.phrases.language.model import Automaton, score_word
from seqlens.phrases.search.features import (
    COPIED_WORDS,
    DROPPED_WORDS,
    INSERTED_WORDS,
    LANGUAGE_MODELS,
    NUM_PHRASE_FEATURES,
    PHRASE_PENALTY,
    SEEN_ONCE,
    SEEN_TWICE,
    WORD_PENALTY,
)
from seqlens.phrases.sentences import Sentences
from seqlens.phrases.table.scoring import NUM_SCORES, PhraseTable
from seqlens.phrases.text.punctuation import TIED, WALL

COPIED = -1  # stands in for an entry of the phrase table, where a source word is copied to the output
_COPY_ORIENTATIONS = np.log([0.6, 0.2, 0.2, 0.6, 0.2, 0.2])
_MIN_LETTERLESS_COUNT = 3  # a rarer translation of a number or a sign is more likely a wrong link


class SourceBatch(NamedTuple):
    """Sentences to translate, with what the decoder needs to know about each token."""

    sentences: Sentences
    copy_tokens: Int32[np.ndarray, "token model"]  # what each language model reads if the token is copied
    letterless: Bool[np.ndarray, " token"]  # whether it is a number or a sign
    constraints: Int8[np.ndarray, " token"]  # on reordering: `FREE`, `WALL` or `TIED`

    def select(self, rows: Int64[np.ndarray, " chosen"]) -> "SourceBatch":
        """Return the batch of the sentences with the given indices."""
        tokens = concat_ranges(self.sentences.starts[rows], self.sentences.lengths[rows])
        sentences = self.sentences.select(rows)
        return SourceBatch(sentences, self.copy_tokens[tokens], self.letterless[tokens], self.constraints[tokens])


class TranslationOptions(NamedTuple):
    """The options of all spans of a batch, sorted by span and then from the best estimate to the worst.

    The span of n words that starts at token t of the batch has the index t × max_length + n - 1.
    """

    max_length: int  # of a source phrase
    words_to_wall: Int64[np.ndarray, " token+1"]  # how many words from each token on come before the next wall
    tied_words: Int64[np.ndarray, " token+1"]  # how many words from each token on must follow without a jump
    span_starts: Int64[np.ndarray, " span+1"]  # the first option of each span
    span: Int64[np.ndarray, " option"]
    entry: Int64[np.ndarray, " option"]  # in the phrase table, or `COPIED`
    features: Float32[np.ndarray, "option phrase_feature"]
    orientations: Float32[np.ndarray, "option 6"]  # as in `PhraseTable`
    score: Float64[np.ndarray, " option"]  # the weighted sum of `features`
    estimate: Float64[np.ndarray, " option"]  # `score` plus the language models' scores of the phrase without context
    token_starts: Int64[np.ndarray, " option+1"]  # the first row of each option in `tokens`
    tokens: Int32[np.ndarray, "target_token model"]  # the target phrases, as each language model reads them


def collect_options(
    source: SourceBatch,
    table: PhraseTable,
    lm_tokens: Int32[np.ndarray, "corpus_token model"],
    automaton: Automaton,
    weights: Float64[np.ndarray, " weight"],
    max_length: int,
    max_per_span: int,
) -> TranslationOptions:
    """Look up every span of a batch in the phrase table, score its translations, and keep the best.

    Args:
        source: The sentences to translate.
        table: The phrase table.
        lm_tokens: The target side of the corpus that the table points into, as each language model reads it.
        automaton: The language models.
        weights: The weights of the features.
        max_length: The length of the table's longest phrases.
        max_per_span: How many options of each span to keep.
    """
    options_per_span, span, entry = _list_entries(source, table, max_length)
    in_table = entry != COPIED
    table_entries = entry[in_table]

    lengths = np.ones(len(entry), np.int64)
    lengths[in_table] = table.lengths[table_entries, 1]
    token_starts = starts_from_lengths(lengths)
    tokens = np.empty((token_starts[-1], lm_tokens.shape[1]), np.int32)
    token_in_table = np.repeat(in_table, lengths)
    tokens[token_in_table] = lm_tokens[concat_ranges(table.target[table_entries], lengths[in_table])]
    tokens[~token_in_table] = source.copy_tokens[span[~in_table] // max_length]

    features = _phrase_features(table, entry, lengths)
    score = np.einsum("of,f->o", features, weights[:NUM_PHRASE_FEATURES])
    estimate = score.copy()
    _add_language_model_scores(automaton, weights[LANGUAGE_MODELS:], token_starts, tokens, estimate)

    kept = top_k_per_group(span, estimate, max_per_span)
    return TranslationOptions(
        max_length=max_length,
        words_to_wall=_distance_to_next(source.constraints == WALL),
        tied_words=_distance_to_next(source.constraints != TIED),
        span_starts=starts_from_lengths(np.minimum(options_per_span, max_per_span)),
        span=span[kept],
        entry=entry[kept],
        features=features[kept],
        orientations=_orientations(table, entry[kept]),
        score=score[kept],
        estimate=estimate[kept],
        token_starts=starts_from_lengths(lengths[kept]),
        tokens=tokens[concat_ranges(token_starts[kept], lengths[kept])],
    )


def _list_entries(
    source: SourceBatch, table: PhraseTable, max_length: int
) -> tuple[Int64[np.ndarray, " span"], Int64[np.ndarray, " option"], Int64[np.ndarray, " option"]]:
    """Return the number of options of each span, and the span and the table entry of each option."""
    phrase_ids = _find_phrases(source.sentences, table, max_length)
    first_entries = table.firsts[phrase_ids]
    num_entries = np.where(phrase_ids > 0, table.firsts[phrase_ids + 1] - first_entries, 0)

    # A word is copied if it has no translation of its own, or if its best one is too rare to be trusted.
    has_entries = num_entries[:, 0] > 0
    best_entry_counts = np.zeros(len(phrase_ids), np.int64)
    best_entry_counts[has_entries] = table.counts[first_entries[has_entries, 0]]
    min_counts = np.where(source.letterless, _MIN_LETTERLESS_COUNT, 1)
    is_copied = np.zeros(phrase_ids.shape, bool)
    is_copied[:, 0] = best_entry_counts < min_counts

    options_per_span = np.where(is_copied, 1, num_entries).ravel()
    span = np.repeat(np.arange(len(options_per_span)), options_per_span)
    entry = concat_ranges(first_entries.ravel(), options_per_span)
    entry[is_copied.ravel()[span]] = COPIED
    return options_per_span, span, entry


def _find_phrases(sentences: Sentences, table: PhraseTable, max_length: int) -> Int64[np.ndarray, "token max_length"]:
    """Return the table's id of the phrase of each length that starts at each token, or 0 if the table lacks it."""
    sentence_ends = np.repeat(sentences.starts[1:], sentences.lengths)
    num_tokens = len(sentence_ends)
    phrase_ids = np.zeros((num_tokens, max_length), np.int64)
    # Walk down the trie from every token at once, dropping the walks that leave the trie or their sentence.
    starts = np.arange(num_tokens)
    prefix_ids = np.zeros(num_tokens, np.int64)
    for offset in range(max_length):
        ids = 1 + find_sorted(table.keys, pack_pairs(prefix_ids, sentences.words[starts + offset]))
        phrase_ids[starts, offset] = ids
        can_grow = (ids > 0) & (starts + offset + 1 < sentence_ends[starts])
        starts = starts[can_grow]
        prefix_ids = ids[can_grow]
    return phrase_ids


def _phrase_features(
    table: PhraseTable, entry: Int64[np.ndarray, " option"], target_lengths: Int64[np.ndarray, " option"]
) -> Float32[np.ndarray, "option phrase_feature"]:
    in_table = entry != COPIED
    table_entries = entry[in_table]
    counts = table.counts[table_entries]
    features = np.zeros((len(entry), NUM_PHRASE_FEATURES), np.float32)
    features[in_table, :NUM_SCORES] = table.scores[table_entries]
    features[:, PHRASE_PENALTY] = 1
    features[:, WORD_PENALTY] = target_lengths
    features[in_table, SEEN_ONCE] = counts == 1
    features[in_table, SEEN_TWICE] = counts == 2
    features[in_table, DROPPED_WORDS] = table.unlinked[table_entries, 0]
    features[in_table, INSERTED_WORDS] = table.unlinked[table_entries, 1]
    features[:, COPIED_WORDS] = ~in_table
    return features


def _orientations(table: PhraseTable, entry: Int64[np.ndarray, " option"]) -> Float32[np.ndarray, "option 6"]:
    in_table = entry != COPIED
    orientations = np.empty((len(entry), len(_COPY_ORIENTATIONS)), np.float32)
    orientations[~in_table] = _COPY_ORIENTATIONS
    orientations[in_table] = table.orientations[entry[in_table]]
    return orientations


def _distance_to_next(is_marked: Bool[np.ndarray, " token"]) -> Int64[np.ndarray, " token+1"]:
    """Return the distance from each position to the first marked token at or after it, or else to the end."""
    positions = np.arange(len(is_marked) + 1)
    marked_positions = np.flatnonzero(np.append(is_marked, True))
    return marked_positions[np.searchsorted(marked_positions, positions)] - positions


@kernel
def _add_language_model_scores(
    automaton: Automaton,
    weights: Float64[np.ndarray, " model"],
    token_starts: Int64[np.ndarray, " option+1"],
    tokens: Int32[np.ndarray, "target_token model"],
    scores: Float64[np.ndarray, " option"],
) -> None:
    """Add to each option's score the weighted log-probabilities of its tokens, starting from an empty context.

    `token_starts` and `tokens` hold the target phrases, as in `TranslationOptions`.
    """
    for option in range(len(scores)):
        for model in range(len(weights)):
            state = automaton.empty_states[model]
            for token in range(token_starts[option], token_starts[option + 1]):
                log_prob, state = score_word(automaton, state, tokens[token, model])
                scores[option] += weights[model] * log_prob
