"""A word aligner: trained on pairs, it links their words and those of later pairs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import regex
from jaxtyping import Int64

from seqlens.core.links import Links
from seqlens.phrases.alignment.em import LONGEST, SMALLEST, Parameters, Stage, improve
from seqlens.phrases.alignment.grid import Grid
from seqlens.phrases.alignment.links import choose_links
from seqlens.phrases.config import AlignmentConfig
from seqlens.phrases.sentences import Sentences, Vocabulary, look_up, pair_keys, spread, starts_of

_PIECE = 100  # words; the HMM's work grows with the cube of the length
_KEPT = 1e-4  # the least probability that a trained aligner remembers
_OUTER_PUNCTUATION = regex.compile(r"^\p{P}+|(?<!\p{P})\p{P}+$")


@dataclass(frozen=True)
class Text:
    """One side of some pairs, and the spelling of each word number."""

    sentences: Sentences
    spellings: Sequence[str]

    @staticmethod
    def of(sentences: Iterable[Iterable[str]]) -> "Text":
        vocabulary = Vocabulary()
        return Text(vocabulary.encode(sentences), list(vocabulary))


@dataclass(frozen=True)
class Aligner:
    config: AlignmentConfig
    stems: list[str]  # of both sides
    word_pairs: Int64[np.ndarray, " word_pair"]  # sorted; the rows of the parameters' translation table
    parameters: Parameters

    @staticmethod
    def train(source: Text, target: Text, config: AlignmentConfig) -> tuple["Aligner", Links]:
        stems = Vocabulary()
        pieces = _Pieces(*(_stemmed(text, stems, config) for text in (source, target)))
        grid = Grid.of(pieces.source, pieces.target)
        parameters = Parameters.uniform(grid)
        parameters.translation[grid.pair_source == grid.pair_target] *= config.alike
        for stage in _schedule(config):
            parameters, _ = improve(grid, parameters, stage)
        kept = np.flatnonzero(np.maximum(*parameters.translation.T) > _KEPT)
        keys = pair_keys(grid.pair_source[kept], grid.pair_target[kept])
        order = np.argsort(keys)
        remembered = parameters._replace(translation=parameters.translation[kept[order]])
        return Aligner(config, list(stems), keys[order], remembered), pieces.joined(_links(grid, parameters, config))

    def align(self, source: Text, target: Text) -> Links:
        stems = Vocabulary(self.stems)
        pieces = _Pieces(*(_stemmed(text, stems, self.config) for text in (source, target)))
        grid = Grid.of(pieces.source, pieces.target)
        known, unlinked = len(self.stems), self.parameters.unlinked
        rows = look_up(self.word_pairs, pair_keys(grid.pair_source, grid.pair_target))
        translation = np.full((len(rows), 2), SMALLEST, np.float32)
        # New words most likely translate each other, above all if they are spelled alike.
        translation[(grid.pair_source >= known) & (grid.pair_target >= known)] = _KEPT
        translation[grid.pair_source == grid.pair_target] = 0.1
        translation[rows >= 0] = self.parameters.translation[rows[rows >= 0]]
        unlinked = np.pad(unlinked, [(0, 0), (0, len(stems) - unlinked.shape[1])], constant_values=SMALLEST)
        return pieces.joined(_links(grid, Parameters(translation, unlinked, self.parameters.jumps), self.config))


def _schedule(config: AlignmentConfig) -> list[Stage]:
    """Each model starts from the translation table of the one before."""
    model1 = Stage(False, 0.0, config.empty, config.agreement)
    model2, hmm = model1._replace(tension=config.tension), model1._replace(hmm=True)
    return [model1] * config.model1 + [model2] * config.model2 + [hmm] * config.hmm


def _links(grid: Grid, parameters: Parameters, config: AlignmentConfig) -> Links:
    return choose_links(grid, parameters, _schedule(config)[-1], config.symmetrize, config.threshold)


def _stemmed(text: Text, stems: Vocabulary, config: AlignmentConfig) -> Sentences:
    """Case, and the punctuation that clings to a word, say nothing about its translation."""
    bare = (_OUTER_PUNCTUATION.sub("", word) or word for word in text.spellings)
    return text.sentences.renamed(stems.numbers(word.lower()[: config.stem or None] for word in bare))


class _Pieces:
    """Pairs, with each very long one cut at the same fractions of both sides."""

    def __init__(self, source: Sentences, target: Sentences) -> None:
        longer = np.maximum(source.lengths, target.lengths)
        counts = np.where(longer > LONGEST, -(-longer // _PIECE), 1)
        self._first = starts_of(counts)
        pair, index = np.repeat(np.arange(source.size), counts), spread(np.zeros_like(counts), counts)
        self._offsets = [side.lengths[pair] * index // counts[pair] for side in (source, target)]
        self.source, self.target = (
            Sentences(side.words, np.append(side.starts[pair] + offsets, side.starts[-1]))
            for side, offsets in zip((source, target), self._offsets, strict=True)
        )

    def joined(self, links: Links) -> Links:
        source, target = (np.repeat(offsets, np.diff(links.starts)).astype(np.int32) for offsets in self._offsets)
        return Links(links.source + source, links.target + target, links.starts[self._first])
