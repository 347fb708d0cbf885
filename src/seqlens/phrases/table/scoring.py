"""Scoring the extracted phrase pairs: translation probabilities, lexical weights and lexicalised reordering."""

from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float16, Float32, Float64, Int32, Int64, Shaped, UInt8

from seqlens.phrases.arrays import pack_pairs, starts_from_lengths, top_k_per_group, unpack_pairs
from seqlens.phrases.config import TableConfig
from seqlens.phrases.language.kneser_ney import kneser_ney_discounts
from seqlens.phrases.ngrams import ngram_levels
from seqlens.phrases.sentences import Sentences
from seqlens.phrases.table.extraction import NUM_ORIENTATIONS, Bitext, extract_phrase_pairs

# The columns of `PhraseTable.scores`, in Moses' order.
PHRASE_INVERSE = 0  # log p(source | target)
LEXICAL_INVERSE = 1  # log lex(source | target)
PHRASE_DIRECT = 2  # log p(target | source)
LEXICAL_DIRECT = 3  # log lex(target | source)
NUM_SCORES = 4

_ORIENTATION_PRIOR = 0.5  # the weight of the overall distribution of orientations, in occurrences
_LEXICAL_WEIGHT_IN_PRUNING = 0.2  # beside a weight of 1 for the phrase probability


class PhraseTable(NamedTuple):
    """The phrase table and the reordering table, with an entry for each phrase pair.

    The source phrases form a trie, in which 0 is the empty phrase. The phrase with id p has `keys[p - 1]`, and its
    entries are `firsts[p] : firsts[p + 1]`, best first. An entry holds no words. It points to the occurrence in the
    training corpus that has the highest lexical weights. The fields are stored in the model's folder under these names.
    """

    keys: Int64[np.ndarray, " phrase"]  # sorted pairs: the id of the phrase without its last word, and that word
    firsts: Int64[np.ndarray, " phrase+2"]
    source: Int32[np.ndarray, " entry"]  # the position of the first source token in the corpus
    target: Int32[np.ndarray, " entry"]  # the position of the first target token in the corpus
    lengths: UInt8[np.ndarray, "entry 2"]  # of the source phrase and the target phrase
    scores: Float32[np.ndarray, "entry 4"]
    orientations: Float16[np.ndarray, "entry 6"]  # log p of the three orientations to the phrase before, then after
    counts: Int32[np.ndarray, " entry"]  # how often the pair occurs in the corpus
    unlinked: UInt8[np.ndarray, "entry 2"]  # how many of its source tokens and its target tokens are unaligned


class _PhrasePairs(NamedTuple):
    """The distinct phrase pairs of a corpus, sorted by source phrase and then by target phrase."""

    source_ids: Int32[np.ndarray, " pair"]
    target_ids: Int32[np.ndarray, " pair"]
    starts: Int64[np.ndarray, " pair"]  # the first of each pair's instances, which follow each other
    counts: Int32[np.ndarray, " pair"]  # how many instances it has


def build_table(bitext: Bitext, config: TableConfig) -> PhraseTable:
    """Extract the phrase pairs of a word-aligned corpus, score them, and keep each source phrase's best."""
    instances, pairs, source_keys = _extract_and_group(bitext, config.longest)
    source_sums = _PrefixSums.of_source(bitext)
    target_sums = _PrefixSums.of_source(bitext.flipped())

    # A pair may occur with different links inside it. It is represented by the instance with the best lexical weights.
    best_instances = _argmax_per_pair(_lexical_weights(instances, source_sums, target_sums).sum(axis=1), pairs)
    entries = instances[best_instances]
    scores = np.empty((len(entries), NUM_SCORES), np.float32)
    scores[:, [LEXICAL_INVERSE, LEXICAL_DIRECT]] = _lexical_weights(entries, source_sums, target_sums)
    scores[:, PHRASE_INVERSE] = _phrase_log_probs(pairs.counts, pairs.source_ids, pairs.target_ids, config.smoothing)
    scores[:, PHRASE_DIRECT] = _phrase_log_probs(pairs.counts, pairs.target_ids, pairs.source_ids, config.smoothing)

    pruning_scores = scores[:, PHRASE_DIRECT] + _LEXICAL_WEIGHT_IN_PRUNING * scores[:, LEXICAL_DIRECT]
    kept = top_k_per_group(pairs.source_ids, pruning_scores, config.translations)
    orientations = np.hstack([_orientation_log_probs(instances[side], pairs, kept) for side in ("before", "after")])
    del instances  # the largest array by far

    entries = entries[kept]
    source_keys, source_ids = _prune_trie(source_keys, pairs.source_ids[kept])
    unaligned_source = _sum_over_phrases(source_sums.unaligned, entries, "source")
    unaligned_target = _sum_over_phrases(target_sums.unaligned, entries, "target")
    return PhraseTable(
        keys=source_keys,
        firsts=starts_from_lengths(np.bincount(source_ids, minlength=len(source_keys) + 1)),
        source=entries["source"].copy(),
        target=entries["target"].copy(),
        lengths=np.stack([entries["source_length"], entries["target_length"]], axis=1),
        scores=scores[kept],
        orientations=orientations,
        counts=pairs.counts[kept],
        unlinked=np.stack([unaligned_source, unaligned_target], axis=1).astype(np.uint8),
    )


def _extract_and_group(
    bitext: Bitext, max_length: int
) -> tuple[Shaped[np.ndarray, " instance"], _PhrasePairs, Int64[np.ndarray, " ngram"]]:
    """Return the instances sorted by phrase pair, the distinct pairs, and the trie of all the source's n-grams."""
    instances = extract_phrase_pairs(bitext, max_length)
    source_ids, source_keys = _phrase_ids(bitext.source, instances["source"], instances["source_length"], max_length)
    target_ids, _ = _phrase_ids(bitext.target, instances["target"], instances["target_length"], max_length)
    # These arrays have a row for each instance, so each is freed as soon as it has served.
    pair_keys = pack_pairs(source_ids, target_ids)
    del source_ids, target_ids
    order = np.argsort(pair_keys, kind="stable")
    instances = instances[order]
    pair_keys = pair_keys[order]
    del order

    starts = np.flatnonzero(np.diff(pair_keys, prepend=-1))
    counts = np.diff(starts, append=len(pair_keys)).astype(np.int32)
    source_ids, target_ids = unpack_pairs(pair_keys[starts])
    return instances, _PhrasePairs(source_ids, target_ids, starts, counts), source_keys


def _phrase_ids(
    sentences: Sentences, starts: Int32[np.ndarray, " n"], lengths: UInt8[np.ndarray, " n"], max_length: int
) -> tuple[Int32[np.ndarray, " n"], Int64[np.ndarray, " ngram"]]:
    """Return the n-gram id of each of the given spans, and the keys of the trie of all the sentences' n-grams."""
    vocab_size = sentences.words.max(initial=0) + 1
    ids = np.empty(len(starts), np.int32)
    keys = []
    for length, level in enumerate(ngram_levels(sentences, max_length, vocab_size), 1):
        has_length = lengths == length
        ids[has_length] = level.id_at[starts[has_length]]
        keys.append(level.keys)
    return ids, np.concatenate(keys)


class _PrefixSums(NamedTuple):
    """Running totals over the tokens of one side, so that a phrase's total is the difference of two of them.

    This works because all of a token's links lie inside any consistent phrase pair that holds the token.
    """

    log_weights: Float64[np.ndarray, " token+1"]  # of each token's factor in a lexical weight
    unaligned: Int64[np.ndarray, " token+1"]  # of the tokens without a link

    @staticmethod
    def of_source(bitext: Bitext) -> "_PrefixSums":
        """Compute the totals of the source side (Koehn, Och and Marcu 2003, section 4.4).

        The factor of a source token s is the mean of w(s | t) over its links, or w(s | NULL) if it has none.
        """
        source = bitext.source.words
        target = bitext.target.words
        links_per_source = np.bincount(bitext.link_source, minlength=len(source))
        links_per_target = np.bincount(bitext.link_target, minlength=len(target))

        # w(s | t) = count(s, t) / count(t), for each link. An unaligned target token counts once, for NULL.
        linked_targets = target[bitext.link_target]
        link_keys = pack_pairs(linked_targets, source[bitext.link_source])
        _, word_pair_of_link, word_pair_counts = np.unique(link_keys, return_inverse=True, return_counts=True)
        target_counts = np.bincount(target, np.maximum(links_per_target, 1))
        link_probs = word_pair_counts[word_pair_of_link] / target_counts[linked_targets]
        weights = np.bincount(bitext.link_source, link_probs, len(source)) / np.maximum(links_per_source, 1)

        is_unaligned = links_per_source == 0
        unaligned_words = source[is_unaligned]
        weights[is_unaligned] = np.bincount(unaligned_words)[unaligned_words] / max(len(unaligned_words), 1)
        log_weights = np.concatenate([[0], np.cumsum(np.log(weights))])
        return _PrefixSums(log_weights, starts_from_lengths(is_unaligned))


def _sum_over_phrases(
    prefix_sums: Shaped[np.ndarray, " token+1"], instances: Shaped[np.ndarray, " n"], side: Literal["source", "target"]
) -> Shaped[np.ndarray, " n"]:
    starts = instances[side]
    lengths = instances[f"{side}_length"]
    return prefix_sums[starts + lengths] - prefix_sums[starts]


def _lexical_weights(
    instances: Shaped[np.ndarray, " n"], source_sums: _PrefixSums, target_sums: _PrefixSums
) -> Float32[np.ndarray, "n 2"]:
    """Return log lex(source | target) and log lex(target | source) of each instance."""
    weights = np.empty((len(instances), 2), np.float32)
    weights[:, 0] = np.minimum(_sum_over_phrases(source_sums.log_weights, instances, "source"), 0)
    weights[:, 1] = np.minimum(_sum_over_phrases(target_sums.log_weights, instances, "target"), 0)
    return weights


def _argmax_per_pair(values: Float32[np.ndarray, " instance"], pairs: _PhrasePairs) -> Int64[np.ndarray, " pair"]:
    """Return the index of each pair's first instance with its highest value."""
    maxima = np.maximum.reduceat(values, pairs.starts)
    at_maximum = np.flatnonzero(values == np.repeat(maxima, pairs.counts))
    return at_maximum[np.searchsorted(at_maximum, pairs.starts)]


def _phrase_log_probs(
    counts: Int32[np.ndarray, " pair"],
    phrase: Int32[np.ndarray, " pair"],
    given: Int32[np.ndarray, " pair"],
    smooth: bool,
) -> Float64[np.ndarray, " pair"]:
    """Return log p(phrase | given) by relative frequency, or with Kneser-Ney smoothing (Foster, Kuhn and Johnson 2006).

    Smoothing shares out what it discounts among the phrases, by the number of distinct pairs that each is in.
    """
    smoothed_counts = counts.astype(np.float64)
    if smooth:
        discounts = kneser_ney_discounts(counts)
        discounted_mass = np.bincount(given, discounts)
        pairs_per_phrase = np.bincount(phrase)
        smoothed_counts += discounted_mass[given] * pairs_per_phrase[phrase] / len(counts) - discounts
    given_counts = np.bincount(given, counts)
    return np.log(smoothed_counts / given_counts[given])


def _orientation_log_probs(
    orientations: UInt8[np.ndarray, " instance"], pairs: _PhrasePairs, kept: Int64[np.ndarray, " entry"]
) -> Float16[np.ndarray, "entry 3"]:
    """Return log p(orientation | phrase pair) for the kept pairs (Tillmann 2004; Koehn et al. 2005).

    Each pair's counts are smoothed towards the distribution of orientations over all instances.
    """
    overall_counts = np.bincount(orientations, minlength=NUM_ORIENTATIONS)
    priors = (overall_counts + 1) / (len(orientations) + NUM_ORIENTATIONS)
    totals = pairs.counts[kept] + _ORIENTATION_PRIOR
    log_probs = np.empty((len(kept), NUM_ORIENTATIONS), np.float16)
    for orientation, prior in enumerate(priors):
        counts = np.add.reduceat(orientations == orientation, pairs.starts, dtype=np.int32)[kept]
        log_probs[:, orientation] = np.log((counts + _ORIENTATION_PRIOR * prior) / totals)
    return log_probs


def _prune_trie(
    keys: Int64[np.ndarray, " ngram"], used_ids: Int32[np.ndarray, " entry"]
) -> tuple[Int64[np.ndarray, " phrase"], Int64[np.ndarray, " entry"]]:
    """Keep only the n-grams that are used or are a prefix of one that is. Return their keys, and the new `used_ids`."""
    prefix_ids, last_words = unpack_pairs(keys)
    is_needed = np.zeros(len(keys) + 1, bool)  # by id, and 0 is the empty n-gram
    frontier = used_ids
    while len(frontier):
        is_needed[frontier] = True
        prefixes = prefix_ids[frontier - 1]
        frontier = prefixes[(prefixes > 0) & ~is_needed[prefixes]]

    new_ids = np.cumsum(is_needed)
    kept = is_needed[1:]
    new_keys = pack_pairs(new_ids[prefix_ids[kept]], last_words[kept])
    return new_keys, new_ids[used_ids]
