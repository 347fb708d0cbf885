"""Numbers that say how well a target fits its source, as a whole and at each of its units."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Float64, Int64
from rapidfuzz.distance import Indel
from rapidfuzz.process import cpdist

from seqlens.auditing.ngrams import NgramModel, shifted
from seqlens.auditing.translation import Explained, Grid, TranslationTable
from seqlens.auditing.units import TextUnits
from seqlens.core.examples import Example
from seqlens.data.tokens.tokenizers import split_features
from seqlens.phrases.arrays import concat_ranges, pack_pairs, starts_from_lengths, unpack_pairs
from seqlens.phrases.sentences import Sentences, Vocabulary

MAX_CELLS = 3_000_000  # source units × target units, summed over the pairs that are counted or judged together

_END = ""  # the unit that ends each text
_MAX_CHARACTERS = 40  # of a text, which are enough to tell its language
_MIN_LOG_PROB = -20.0
_HOPELESS = -5.0  # a log-probability
_NEAR_TENSION = 8.0


class Pair(NamedTuple):
    """A pair to judge: a row, or one that was made from a row.

    Attributes:
        example: The texts.
        block: The block of rows that it comes from. No model that judges the pair has learned from that block.
        shares_target: Whether a row with another input has the same target.
        shares_with_neighbour: Whether the row before or after it has.
    """

    example: Example
    block: int
    shares_target: bool = False
    shares_with_neighbour: bool = False


class Features(NamedTuple):
    """The features of some pairs. The end of a target counts as one of its units.

    Attributes:
        of_pairs: Those of each pair as a whole.
        of_units: Those of each unit of the targets.
        lengths: The number of units in each target.
        affinity: A plain measure, in nats for each unit, of how well the two sides go together.
        orientation: Another, of how much better each side's letters suit that side than the other.
    """

    of_pairs: Float32[np.ndarray, "pair feature"]
    of_units: Float32[np.ndarray, "unit unit_feature"]
    lengths: Int64[np.ndarray, " pair"]
    affinity: Float64[np.ndarray, " pair"]
    orientation: Float64[np.ndarray, " pair"]

    @staticmethod
    def of(
        of_pairs: Sequence[np.ndarray], of_units: Sequence[np.ndarray], target: Sentences, affinity: np.ndarray
    ) -> "Features":
        """Make features from a column for each, with an orientation of 0."""
        return Features(
            np.array(of_pairs, np.float32).T,
            np.array(of_units, np.float32).T,
            target.lengths,
            affinity,
            np.zeros(target.size),
        )

    @staticmethod
    def joined(parts: Sequence["Features"]) -> "Features":
        """Join the same features of different pairs."""
        return Features(*map(np.concatenate, zip(*parts, strict=True)))

    def beside(self, other: "Features") -> "Features":
        """Join two sets of features of the same pairs."""
        of_pairs = np.hstack([self.of_pairs, other.of_pairs])
        of_units = np.hstack([self.of_units, other.of_units])
        return Features(
            of_pairs, of_units, self.lengths, self.affinity + other.affinity, self.orientation + other.orientation
        )

    def select(self, pairs: Int64[np.ndarray, " chosen"]) -> "Features":
        lengths = self.lengths[pairs]
        of_units = self.of_units[concat_ranges(starts_from_lengths(self.lengths)[pairs], lengths)]
        return Features(self.of_pairs[pairs], of_units, lengths, self.affinity[pairs], self.orientation[pairs])


class _Encoded(NamedTuple):
    """Some pairs in each form that a model of counts reads."""

    source_stems: Sentences
    target_stems: Sentences
    target_words: Sentences
    target_shapes: Sentences
    source_letters: Sentences
    target_letters: Sentences
    blocks: Int64[np.ndarray, " pair"]


class CountModels:
    """The models that only count, fitted on the rows or on a sample of them. They judge a pair without its block."""

    def __init__(self, rows: Sequence[Pair], source_units: TextUnits, target_units: TextUnits) -> None:
        self._source_units = source_units
        self._target_units = target_units
        self._vocabulary = Vocabulary()
        shuffled = random.Random(0).sample(rows, len(rows))
        encoded = self._encode(next(self._chunks(shuffled)))
        blocks = encoded.blocks
        self._table = TranslationTable(encoded.source_stems, encoded.target_stems, blocks)
        self._words = NgramModel(encoded.target_words, blocks, (1, 2))
        self._gaps = NgramModel(encoded.target_words, blocks, (2,))
        self._shapes = NgramModel(encoded.target_shapes, blocks, (1, 2))
        self._source_letters = NgramModel(encoded.source_letters, blocks, (1, 2))
        self._target_letters = NgramModel(encoded.target_letters, blocks, (1, 2))

    def features(self, pairs: Sequence[Pair]) -> Features:
        return Features.joined([self._features(chunk) for chunk in self._chunks(pairs)])

    def _features(self, pairs: Sequence[Pair]) -> Features:
        encoded = self._encode(pairs)
        return self._fluency(encoded, pairs).beside(self._translation(encoded))

    def _fluency(self, encoded: _Encoded, pairs: Sequence[Pair]) -> Features:
        """Describe how well each unit fits among its neighbours. An odd one also makes the next ones unlikely."""
        target = encoded.target_words
        alone, after_one, after_two = self._words.log_probs(target, encoded.blocks)
        _, over_gap = self._gaps.log_probs(target, encoded.blocks)
        shape_alone, _, shape_after_two = self._shapes.log_probs(encoded.target_shapes, encoded.blocks)
        gains = [after_one - alone, after_two - alone, shape_after_two - shape_alone]
        of_units = [alone, shape_alone, *gains, shifted(alone, target, -1), shifted(alone, target, 1)]
        of_units += [shifted(gain, target, 1) for gain in [*gains, over_gap - alone]]
        of_units += [
            shifted(gains[1], target, -1),
            shifted(gains[1] - gains[0], target, 2),
            shifted(gains[2], target, 2),
        ]
        of_pairs = [_means(alone, target), _means(after_two, target), _sums(after_two, target)]
        source_language = self._language(encoded.source_letters, encoded.blocks)
        target_language = self._language(encoded.target_letters, encoded.blocks)
        of_pairs += [source_language, target_language, *_from_texts(pairs)]
        features = Features.of(of_pairs, of_units, target, affinity=-_means(alone, target))
        return features._replace(orientation=source_language - target_language)

    def _translation(self, encoded: _Encoded) -> Features:
        """Describe how well the sides explain each other. An odd unit leaves one of the source's unexplained."""
        source = encoded.source_stems
        target = encoded.target_stems
        grid = Grid.of(source, target)
        in_source, in_target = self._table.explain(source, target, encoded.blocks, grid)
        source_likeness, target_likeness = self._likeness(source, target, grid)

        of_pairs = [np.log(source.lengths), np.log(target.lengths), np.log(target.lengths / source.lengths)]
        for side, explained, likeness in [(source, in_source, source_likeness), (target, in_target, target_likeness)]:
            near, anywhere = _gains(explained)
            of_pairs += [_sums(near, side), _means(near, side), _means(anywhere, side), _means(explained.linked, side)]
            of_pairs += [_means(explained.times == 0, side), _means(likeness, side)]

        sources, targets = grid.tokens
        nearness = grid.nearness(_NEAR_TENSION if self._table.tension >= 0 else -_NEAR_TENSION)
        source_gain, _ = _gains(in_source)
        unlinked = (1 - in_source.linked) * (1 - source_likeness)
        is_known = in_source.times / (in_source.times + 3)
        of_units = [*_gains(in_target), in_target.linked, np.log1p(in_target.times), target_likeness]
        of_units += [shifted(in_target.linked, target, offset) for offset in (-1, 1)]
        for of_source in (unlinked * is_known, unlinked * (1 - is_known), np.exp(-source_gain) * is_known):
            of_units.append(_maxima(targets, nearness * of_source[sources]))
            of_units.append(np.bincount(targets, np.sqrt(nearness) * of_source[sources]))
        affinity = _means(source_gain, source) + _means(_gains(in_target)[0], target)
        return Features.of(of_pairs, of_units, target, affinity)

    def _likeness(self, source: Sentences, target: Sentences, grid: Grid) -> list[np.ndarray]:
        """Return how like a unit of the other side each unit of a side is spelled, as names and numbers are."""
        cells = pack_pairs(source.words[grid.tokens[0]], target.words[grid.tokens[1]])
        distinct, indices = np.unique(cells, return_inverse=True)
        stems = np.array(list(self._vocabulary), dtype=object)
        first, second = unpack_pairs(distinct)
        likeness = cpdist(stems[first], stems[second], scorer=Indel.normalized_similarity)[indices]
        return [_maxima(tokens, likeness.astype(np.float64) ** 2) for tokens in grid.tokens]

    def _language(self, letters: Sentences, blocks: np.ndarray) -> np.ndarray:
        """Return how much more each text looks like the sources than like the targets."""
        as_source = self._source_letters.log_probs(letters, blocks)[-1]
        as_target = self._target_letters.log_probs(letters, blocks)[-1]
        return _means(as_source - as_target, letters)

    def _encode(self, pairs: Sequence[Pair]) -> _Encoded:
        def encoded(texts: Iterable[Iterable[str]], form: Callable[[str], str] = str) -> Sentences:
            form = cache(form)
            return self._vocabulary.encode([*map(form, text), _END] for text in texts)

        units = self._target_units
        examples = [pair.example for pair in pairs]
        targets = [units.split(example.target or "") for example in examples]
        return _Encoded(
            source_stems=encoded(map(self._input_units, examples), self._source_units.stem),
            target_stems=encoded(targets, units.stem),
            target_words=encoded(targets),
            target_shapes=encoded(targets, units.shape),
            source_letters=encoded(example.source[:_MAX_CHARACTERS] for example in examples),
            target_letters=encoded((example.target or "")[:_MAX_CHARACTERS] for example in examples),
            blocks=np.array([pair.block for pair in pairs]),
        )

    def _input_units(self, example: Example) -> list[str]:
        split = self._source_units.split
        return [*split(example.source), *split(example.second_source or ""), *split_features(example.features)]

    def _chunks(self, pairs: Sequence[Pair]) -> Iterator[Sequence[Pair]]:
        start = 0
        cells = 0
        for end, pair in enumerate(pairs, 1):
            target = self._target_units.split(pair.example.target or "")
            cells += (len(self._input_units(pair.example)) + 1) * (len(target) + 1)
            if cells >= MAX_CELLS or end == len(pairs):
                yield pairs[start:end]
                start = end
                cells = 0


def network_features(pairs: Sequence[Pair], log_probs: Sequence[Sequence[float] | None], units: TextUnits) -> Features:
    """Describe the log-probabilities that a network gave to the tokens of each target, or None if it is too long."""
    of_targets = []
    for pair, of_tokens in zip(pairs, log_probs, strict=True):
        text = pair.example.target or ""
        count = len(units.split(text))
        if of_tokens is None:
            of_targets.append(np.full(count + 1, _MIN_LOG_PROB))
        else:
            of_targets.append(np.bincount([*units.unit_of_tokens(text), count], of_tokens, minlength=count + 1))
    starts = starts_from_lengths(np.array(list(map(len, of_targets))))
    target = Sentences(np.zeros(starts[-1], np.int32), starts)
    rows = target.sentence_indices()

    of_units = np.fmax(np.concatenate(of_targets), _MIN_LOG_PROB)
    totals = _sums(of_units, target)
    running = np.cumsum(of_units)
    after = running[starts[rows + 1] - 1] - running
    before = totals[rows] - after - of_units
    neighbours = [shifted(of_units, target, offset) for offset in (-1, 1, 2)]
    is_end = np.arange(len(rows)) == starts[rows + 1] - 1
    is_first = np.arange(len(rows)) == starts[rows]
    unit_features = [
        of_units,
        np.exp(of_units),
        *neighbours,
        np.log1p(abs(before)),
        np.log1p(abs(after)),
        is_end,
        is_first,
    ]
    pair_features = [
        totals,
        np.log1p(abs(totals)),
        _means(of_units, target),
        of_units[is_end],
        -_maxima(rows, -of_units),
    ]
    pair_features += [_means(np.exp(of_units), target), _sums(of_units < _HOPELESS, target)]
    return Features.of(pair_features, unit_features, target, affinity=_means(of_units, target))


def _from_texts(pairs: Sequence[Pair]) -> list[np.ndarray]:
    sources = [pair.example.source for pair in pairs]
    targets = [pair.example.target or "" for pair in pairs]
    likeness = cpdist(sources, targets, scorer=Indel.normalized_similarity)
    ratios = [(len(target) + 1) / (len(source) + 1) for source, target in zip(sources, targets, strict=True)]
    shares = np.array([(pair.shares_target, pair.shares_with_neighbour) for pair in pairs])
    return [likeness, np.log(ratios), *shares.T]


def _gains(explained: Explained) -> list[Float64[np.ndarray, " token"]]:
    """Return how much likelier the other side makes each token, in nats: with the pull to the diagonal and without."""
    return [np.log(explained.near / explained.usual), np.log(explained.anywhere / explained.usual)]


def _sums(values: np.ndarray, sentences: Sentences) -> np.ndarray:
    return np.bincount(sentences.sentence_indices(), values)


def _means(values: np.ndarray, sentences: Sentences) -> np.ndarray:
    return _sums(values, sentences) / sentences.lengths


def _maxima(indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the largest value for each index. No value may be negative."""
    maxima = np.zeros(indices.max() + 1)
    np.maximum.at(maxima, indices, values)
    return maxima
