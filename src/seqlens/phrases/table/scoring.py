"""From the phrase pairs of a corpus to their probabilities."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float16, Float32, Float64, Int, Int32, Int64, Shaped, UInt8

from seqlens.phrases.config import TableConfig
from seqlens.phrases.language.kneser_ney import discounts
from seqlens.phrases.ngrams import ngram_levels
from seqlens.phrases.sentences import Sentences, pair_keys, starts_of, unpair
from seqlens.phrases.table.extraction import Bitext, extract

_ORIENTATION_PRIOR = 0.5  # occurrences


class PhraseTable(NamedTuple):
    """An entry holds no words. It points to the place in the training corpus where its links are likeliest."""

    keys: Int64[np.ndarray, " phrase"]  # sorted; phrase n + 1 is the phrase of one word less, and its last word
    firsts: Int64[np.ndarray, " phrase+2"]  # of each source phrase's entries
    source: Int32[np.ndarray, " entry"]
    target: Int32[np.ndarray, " entry"]
    lengths: UInt8[np.ndarray, "entry 2"]  # of the source and the target
    scores: Float32[np.ndarray, "entry 4"]  # log p(s|t), lex(s|t), p(t|s) and lex(t|s): Moses' order
    orientations: Float16[np.ndarray, "entry 6"]  # log p of the three orientations before it, and after it
    counts: Int32[np.ndarray, " entry"]
    unlinked: UInt8[np.ndarray, "entry 2"]  # source and target words without a link


def build_table(text: Bitext, config: TableConfig) -> PhraseTable:
    instances = extract(text, config.longest)
    source, keys = _phrase_numbers(text.source, instances["source"], instances["source_length"], config.longest)
    target, _ = _phrase_numbers(text.target, instances["target"], instances["target_length"], config.longest)
    pairs = pair_keys(source, target)
    del source, target
    order = np.argsort(pairs, kind="stable")
    instances, pairs = instances[order], pairs[order]
    del order
    firsts = np.flatnonzero(np.diff(pairs, prepend=-1))
    counts = np.diff(firsts, append=len(pairs)).astype(np.int32)
    source, target = unpair(pairs[firsts])
    del pairs

    words = [_Words.of(text), _Words.of(Bitext(text.target, text.source, text.link_target, text.link_source))]
    best = instances[_best_of_each(_lexical_weights(words, instances).sum(axis=1), firsts, counts)]
    scores = np.empty((len(best), 4), np.float32)
    scores[:, 1::2] = _lexical_weights(words, best)
    scores[:, 0] = _conditional(counts, source, target, config.smoothing)
    scores[:, 2] = _conditional(counts, target, source, config.smoothing)
    kept = best_in_groups(source, scores[:, 2] + 0.2 * scores[:, 3], config.translations)
    orientations = np.hstack([_orientations(instances[side], firsts, counts, kept) for side in ("before", "after")])
    del instances

    best, (keys, source) = best[kept], _needed(keys, source[kept])
    unlinked = [_total(side.unlinked, best, name) for side, name in zip(words, ("source", "target"), strict=True)]
    return PhraseTable(
        keys,
        starts_of(np.bincount(source, minlength=len(keys) + 1)),
        best["source"].copy(),
        best["target"].copy(),
        np.stack([best["source_length"], best["target_length"]], axis=1),
        scores[kept],
        orientations,
        counts[kept],
        np.stack(unlinked, axis=1).astype(np.uint8),
    )


def best_in_groups(
    groups: Int[np.ndarray, " item"], scores: Float32[np.ndarray, " item"], limit: int
) -> Int64[np.ndarray, " kept"]:
    """The `limit` best items of each group, by group and then from best to worst. `groups` must be sorted."""
    bits = (-scores).astype(np.float32).view(np.int32)
    rising = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) + 2**31  # whole numbers in the order of the floats
    order = np.argsort(pair_keys(groups, rising), kind="stable")
    within = np.ones(len(groups), bool)
    within[limit:] = groups[limit:] != groups[: max(len(groups) - limit, 0)]
    return order[within]


class _Words(NamedTuple):
    """Running totals over one side's tokens. All of a word's links are inside any phrase that holds it."""

    log_weights: Float64[np.ndarray, " token+1"]
    unlinked: Int64[np.ndarray, " token+1"]

    @staticmethod
    def of(text: Bitext) -> "_Words":
        """A source word's weight is the mean of w(it | t) over its links (Koehn, Och and Marcu 2003, section 4.4)."""
        words, others = text.source.words, text.target.words
        links = np.bincount(text.link_source, minlength=len(words))
        other_links = np.bincount(text.link_target, minlength=len(others))
        given = others[text.link_target]
        _, pair, together = np.unique(
            pair_keys(given, words[text.link_source]), return_inverse=True, return_counts=True
        )
        chances = together[pair] / np.bincount(others, np.maximum(other_links, 1))[given]
        weights = np.bincount(text.link_source, chances, len(words)) / np.maximum(links, 1)
        alone = words[links == 0]
        weights[links == 0] = np.bincount(alone)[alone] / max(len(alone), 1)
        return _Words(np.concatenate([[0], np.cumsum(np.log(weights))]), starts_of(links == 0))


def _total(running: Shaped[np.ndarray, " token+1"], instances: Shaped[np.ndarray, " n"], side: str) -> np.ndarray:
    return running[instances[side] + instances[f"{side}_length"]] - running[instances[side]]


def _lexical_weights(words: list[_Words], instances: Shaped[np.ndarray, " n"]) -> Float32[np.ndarray, "n 2"]:
    weights = np.empty((len(instances), 2), np.float32)
    for column, side in enumerate(("source", "target")):
        weights[:, column] = np.minimum(_total(words[column].log_weights, instances, side), 0)
    return weights


def _phrase_numbers(
    sentences: Sentences, starts: Int32[np.ndarray, " n"], lengths: UInt8[np.ndarray, " n"], longest: int
) -> tuple[Int32[np.ndarray, " n"], Int64[np.ndarray, " phrase"]]:
    numbers, keys = np.empty(len(starts), np.int32), []
    for length, level in enumerate(ngram_levels(sentences, longest, sentences.words.max(initial=0) + 1), 1):
        chosen = lengths == length
        numbers[chosen] = level.at[starts[chosen]]
        keys.append(level.keys)
    return numbers, np.concatenate(keys)


def _best_of_each(
    values: Float32[np.ndarray, " n"], firsts: Int64[np.ndarray, " run"], counts: Int32[np.ndarray, " run"]
) -> Int64[np.ndarray, " run"]:
    tops = np.flatnonzero(values == np.repeat(np.maximum.reduceat(values, firsts), counts))
    return tops[np.searchsorted(tops, firsts)]


def _conditional(
    counts: Int32[np.ndarray, " pair"],
    phrase: Int32[np.ndarray, " pair"],
    given: Int32[np.ndarray, " pair"],
    smooth: bool,
) -> Float64[np.ndarray, " pair"]:
    """log p(phrase | given): relative frequency, or with Kneser-Ney smoothing (Foster, Kuhn and Johnson 2006)."""
    mass = counts.astype(np.float64)
    if smooth:
        discounted = discounts(counts)
        mass += np.bincount(given, discounted)[given] * np.bincount(phrase)[phrase] / len(counts) - discounted
    return np.log(mass / np.bincount(given, counts)[given])


def _orientations(
    seen: UInt8[np.ndarray, " instance"],
    firsts: Int64[np.ndarray, " pair"],
    counts: Int32[np.ndarray, " pair"],
    kept: Int64[np.ndarray, " entry"],
) -> Float16[np.ndarray, "entry 3"]:
    """Lexicalised reordering (Tillmann 2004; Koehn et al. 2005), smoothed towards the shares among all phrases."""
    shares = (np.bincount(seen, minlength=3) + 1) / (len(seen) + 3)
    log_probs = np.empty((len(kept), 3), np.float16)
    for kind, share in enumerate(shares):
        times = np.add.reduceat(seen == kind, firsts, dtype=np.int32)[kept]
        log_probs[:, kind] = np.log((times + _ORIENTATION_PRIOR * share) / (counts[kept] + _ORIENTATION_PRIOR))
    return log_probs


def _needed(
    keys: Int64[np.ndarray, " ngram"], used: Int32[np.ndarray, " entry"]
) -> tuple[Int64[np.ndarray, " phrase"], Int64[np.ndarray, " entry"]]:
    """Only the n-grams that are phrases or start one, numbered anew."""
    shorter, word = unpair(keys)
    needed, found = np.zeros(len(keys) + 1, bool), used
    while len(found):
        needed[found] = True
        found = shorter[found - 1]
        found = found[(found > 0) & ~needed[found]]
    numbers = np.cumsum(needed)
    return pair_keys(numbers[shorter[needed[1:]]], word[needed[1:]]), numbers[used]
