"""The word aligner. It is trained on sentence pairs, and links their words and the words of later pairs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int64

from seqlens.core.links import Links
from seqlens.core.scripts import strip_punctuation
from seqlens.phrases.alignment.em import MAX_LENGTH, MIN_PROB, Parameters, Stage, em_step
from seqlens.phrases.alignment.grid import Grid
from seqlens.phrases.alignment.links import symmetrized_links
from seqlens.phrases.arrays import concat_ranges, find_sorted, pack_pairs, starts_from_lengths
from seqlens.phrases.config import AlignmentConfig
from seqlens.phrases.sentences import Sentences, Vocabulary

_CHUNK_LENGTH = 100  # words; the HMM's work grows with the cube of the length
_PRUNE_BELOW = 1e-4  # a trained aligner forgets the word pairs that are no likelier than this in either direction
_SAME_SPELLING_PROB = 0.1  # of a word translating as itself, where the aligner has no entry for that


@dataclass(frozen=True)
class CorpusSide:
    """The sources or the targets of some pairs as word ids, with the word that each id stands for."""

    sentences: Sentences
    words: Sequence[str]

    @staticmethod
    def of(sentences: Iterable[Iterable[str]]) -> "CorpusSide":
        """Encode tokenised sentences with a vocabulary of their own."""
        vocabulary = Vocabulary()
        encoded = vocabulary.encode(sentences)
        return CorpusSide(encoded, list(vocabulary))


@dataclass(frozen=True)
class Aligner:
    """A trained alignment model for both directions. It sees words as stems: lowercased, without outer punctuation."""

    config: AlignmentConfig
    stems: list[str]  # one vocabulary for both sides, so that words that are spelled alike have the same id
    word_pairs: Int64[np.ndarray, " word_pair"]  # the sorted (source, target) stems of each row of the t-table
    parameters: Parameters

    @staticmethod
    def train(source: CorpusSide, target: CorpusSide, config: AlignmentConfig) -> tuple["Aligner", Links]:
        """Train an aligner by EM, and return it with the links of the pairs that it was trained on."""
        stems = Vocabulary()
        chunks = _Chunks(_stemmed(source, stems, config), _stemmed(target, stems, config))
        grid = Grid.of(chunks.source, chunks.target)
        parameters = Parameters.uniform(grid)
        parameters.translation[grid.pair_source == grid.pair_target] *= config.alike
        for stage in _schedule(config):
            parameters, _ = em_step(grid, parameters, stage)

        word_pairs, pruned = _prune(grid, parameters)
        links = chunks.merge_links(_links(grid, parameters, config))
        return Aligner(config, list(stems), word_pairs, pruned), links

    def align(self, source: CorpusSide, target: CorpusSide) -> Links:
        """Link the words of new pairs, without learning from them."""
        stems = Vocabulary(self.stems)
        chunks = _Chunks(_stemmed(source, stems, self.config), _stemmed(target, stems, self.config))
        grid = Grid.of(chunks.source, chunks.target)
        parameters = self._parameters_for(grid, len(stems))
        return chunks.merge_links(_links(grid, parameters, self.config))

    def _parameters_for(self, grid: Grid, num_stems: int) -> Parameters:
        """Look up the word pairs of a new grid in the trained t-table, with defaults for those that it lacks."""
        rows = find_sorted(self.word_pairs, pack_pairs(grid.pair_source, grid.pair_target))
        translation = np.full((len(rows), 2), MIN_PROB, np.float32)
        # New words most likely translate each other, above all if they are spelled alike.
        both_new = (grid.pair_source >= len(self.stems)) & (grid.pair_target >= len(self.stems))
        translation[both_new] = _PRUNE_BELOW
        translation[grid.pair_source == grid.pair_target] = _SAME_SPELLING_PROB
        in_table = rows >= 0
        translation[in_table] = self.parameters.translation[rows[in_table]]

        num_missing = num_stems - self.parameters.unlinked.shape[1]
        unlinked = np.pad(self.parameters.unlinked, [(0, 0), (0, num_missing)], constant_values=MIN_PROB)
        return Parameters(translation, unlinked, self.parameters.jumps)


def _schedule(config: AlignmentConfig) -> list[Stage]:
    """Return the model of each EM iteration. Each model starts from the t-table of the one before."""
    model1 = Stage(hmm=False, tension=0.0, null_prob=config.empty, agreement=config.agreement)
    model2 = model1._replace(tension=config.tension)
    hmm = model1._replace(hmm=True)
    return [model1] * config.model1 + [model2] * config.model2 + [hmm] * config.hmm


def _links(grid: Grid, parameters: Parameters, config: AlignmentConfig) -> Links:
    last_stage = _schedule(config)[-1]
    return symmetrized_links(grid, parameters, last_stage, config.symmetrize, config.threshold)


def _prune(grid: Grid, parameters: Parameters) -> tuple[Int64[np.ndarray, " word_pair"], Parameters]:
    """Drop the unlikely word pairs. Return the sorted keys of the others, and parameters with a row for each key."""
    forward, reverse = parameters.translation.T
    kept = np.flatnonzero(np.maximum(forward, reverse) > _PRUNE_BELOW)
    keys = pack_pairs(grid.pair_source[kept], grid.pair_target[kept])
    order = np.argsort(keys)
    return keys[order], parameters._replace(translation=parameters.translation[kept[order]])


def _stemmed(side: CorpusSide, stems: Vocabulary, config: AlignmentConfig) -> Sentences:
    """Replace words by the ids of their stems. Case and outer punctuation say nothing about a word's translation."""
    stem_of_word = []
    for word in side.words:
        bare = strip_punctuation(word)
        stem = bare.lower()
        if config.stem:
            stem = stem[: config.stem]
        stem_of_word.append(stem)
    return side.sentences.map_words(stems.ids(stem_of_word))


class _Chunks:
    """Sentence pairs in which each pair that is too long to align is cut at the same fractions of both its sides."""

    def __init__(self, source: Sentences, target: Sentences) -> None:
        longer_side = np.maximum(source.lengths, target.lengths)
        chunks_if_cut = (longer_side + _CHUNK_LENGTH - 1) // _CHUNK_LENGTH
        chunks_per_pair = np.where(longer_side > MAX_LENGTH, chunks_if_cut, 1)
        self._first_chunks = starts_from_lengths(chunks_per_pair)
        pair_of_chunk = np.repeat(np.arange(source.size), chunks_per_pair)
        index_in_pair = concat_ranges(np.zeros_like(chunks_per_pair), chunks_per_pair)

        def cut(side: Sentences) -> tuple[Sentences, Int64[np.ndarray, " chunk"]]:
            """Return one side's chunks, and where each starts in its sentence."""
            offsets = side.lengths[pair_of_chunk] * index_in_pair // chunks_per_pair[pair_of_chunk]
            starts = np.append(side.starts[pair_of_chunk] + offsets, side.starts[-1])
            return Sentences(side.words, starts), offsets

        self.source, self._source_offsets = cut(source)
        self.target, self._target_offsets = cut(target)

    def merge_links(self, links: Links) -> Links:
        """Turn the links of the chunks into links of the whole pairs."""
        links_per_chunk = np.diff(links.starts)
        source = links.source + np.repeat(self._source_offsets, links_per_chunk).astype(np.int32)
        target = links.target + np.repeat(self._target_offsets, links_per_chunk).astype(np.int32)
        return Links(source, target, links.starts[self._first_chunks])
