"""From pairs to a system: tokenise, align, extract phrases and estimate the language models."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Int32

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.phrases.alignment.aligner import Aligner, Text
from seqlens.phrases.config import LanguageModelConfig, PhraseConfig
from seqlens.phrases.kernels import in_threads
from seqlens.phrases.language.classes import word_classes
from seqlens.phrases.language.kneser_ney import estimate
from seqlens.phrases.language.model import RESERVED, UNKNOWN, LanguageModel
from seqlens.phrases.sentences import Sentences, Vocabulary, joined, pair_keys
from seqlens.phrases.system import System
from seqlens.phrases.table.extraction import Bitext
from seqlens.phrases.table.scoring import build_table
from seqlens.phrases.text.tokenizer import Writing


@dataclass(frozen=True)
class Corpus:
    writing: Writing
    source_words: Vocabulary
    target_words: Vocabulary
    source: Sentences
    target: Sentences

    @staticmethod
    def of(examples: Iterable[Example], writing: Writing) -> "Corpus":
        """Goes through the examples twice."""
        source_words, target_words = Vocabulary(), Vocabulary(RESERVED)
        source = source_words.encode(writing.source_tokens(example.source) for example in examples)
        target = target_words.encode(writing.target_tokens(example.target or "") for example in examples)
        return Corpus(writing, source_words, target_words, source, target)


class _Reader(NamedTuple):
    """A language model, and what it reads for each target token of the corpus and for each word on its own."""

    model: LanguageModel
    stream: Int32[np.ndarray, " corpus_token"]
    alone: Int32[np.ndarray, " target_word"]


def build_system(
    corpus: Corpus, config: PhraseConfig, more_text: Sentences | None, given: LanguageModel | None
) -> tuple[System, Bitext]:
    """`more_text` and the `given` model use the corpus' target vocabulary."""
    rows = _short_pairs(corpus, config.training.max_tokens)
    source, target = corpus.source.select(rows), corpus.target.select(rows)
    sides = Text(source, list(corpus.source_words)), Text(target, list(corpus.target_words))
    aligner, links = Aligner.train(*sides, config.alignment)
    text = Bitext.of(source, target, links)
    log.info(f"Word links: {len(links.source):,}")
    table = build_table(text, config.table)

    readers = _readers(corpus, text, config.language_model, more_text, given)
    anchors = np.full(len(target.words), len(source.words), np.int32)
    np.minimum.at(anchors, text.link_target, text.link_source.astype(np.int32))
    anchors[anchors == len(source.words)] = -1
    models = {name: reader.model for name, reader in readers.items()}
    streams = np.stack([reader.stream for reader in readers.values()], axis=1)
    alone = np.stack([reader.alone for reader in readers.values()], axis=1)
    words = corpus.source_words, corpus.target_words
    return System(config, corpus.writing, *words, aligner, table, models, streams, alone, anchors), text


def _short_pairs(corpus: Corpus, limit: int) -> np.ndarray:
    rows = np.flatnonzero(np.maximum(corpus.source.lengths, corpus.target.lengths) <= limit)
    advice = "--set training.max_tokens=N raises the limit."
    if not len(rows):
        raise SeqlensError(f"Every training pair has a side of over {limit:,} tokens. {advice}")
    if left_out := corpus.source.size - len(rows):
        log.warning(f"Left out of the phrase table: {left_out:,} pairs with a side of over {limit:,} tokens. {advice}")
    return rows


def _readers(
    corpus: Corpus, text: Bitext, config: LanguageModelConfig, more_text: Sentences | None, given: LanguageModel | None
) -> dict[str, _Reader]:
    words = np.arange(len(corpus.target_words), dtype=np.int32)
    everything = corpus.target if more_text is None else joined(corpus.target, more_text)

    def over_words() -> _Reader:
        return _Reader(given or estimate(everything, config.order, len(words)), text.target.words, words)

    def over_targets() -> _Reader:
        """Other text may be of another kind, so tuning gets to weigh the targets on their own."""
        return _Reader(estimate(corpus.target, config.order, len(words)), text.target.words, words)

    def over_classes() -> _Reader:
        """Wuebker et al. 2013."""
        classes = word_classes(everything, len(words), config.classes)
        model = estimate(everything.renamed(classes), config.class_order, len(RESERVED) + config.classes)
        return _Reader(model, classes[text.target.words], classes)

    def over_links() -> _Reader:
        """Niehues et al. 2011."""
        tokens = _bilingual_tokens(text)
        model = estimate(Sentences(tokens, text.target.starts), config.bilingual_order, tokens.max() + 1)
        return _Reader(model, tokens, np.full_like(words, UNKNOWN))

    wanted = {"language_model": over_words}
    wanted |= {"targets_model": over_targets} if more_text is not None or given is not None else {}
    wanted |= {"class_model": over_classes} if config.classes else {}
    wanted |= {"bilingual_model": over_links} if config.bilingual_order else {}
    return dict(zip(wanted, in_threads(lambda make: make(), wanted.values()), strict=True))


def _bilingual_tokens(text: Bitext) -> Int32[np.ndarray, " corpus_token"]:
    """A number for each target word together with the set of source words that it is linked to."""
    codes = np.random.default_rng(0).integers(2**62, size=text.source.words.max() + 1)
    linked = np.zeros(len(text.target.words), np.int64)
    np.add.at(linked, text.link_target, codes[text.source.words[text.link_source]])
    sets = np.unique(linked, return_inverse=True)[1]
    return len(RESERVED) + np.unique(pair_keys(text.target.words, sets), return_inverse=True)[1].astype(np.int32)
