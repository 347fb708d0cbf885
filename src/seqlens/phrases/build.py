"""Building a system from sentence pairs: align the words, extract phrases and estimate the language models."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Int32, Int64

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.data.too_long import remedy_for_long_pairs, warn_of_long_pairs
from seqlens.phrases.alignment.aligner import Aligner, CorpusSide
from seqlens.phrases.arrays import pack_pairs
from seqlens.phrases.config import LanguageModelConfig, PhraseConfig
from seqlens.phrases.kernels import thread_map
from seqlens.phrases.language.classes import word_classes
from seqlens.phrases.language.kneser_ney import estimate_kneser_ney
from seqlens.phrases.language.model import RESERVED, UNKNOWN, LanguageModel
from seqlens.phrases.sentences import Sentences, Vocabulary, concat_sentences
from seqlens.phrases.system import System
from seqlens.phrases.table.extraction import Bitext
from seqlens.phrases.table.scoring import build_table
from seqlens.phrases.text.tokenizer import PhraseTokenizer


@dataclass(frozen=True)
class Corpus:
    """The training pairs as word ids, with the tokenizer and the vocabularies that made them."""

    tokenizer: PhraseTokenizer
    source_vocabulary: Vocabulary
    target_vocabulary: Vocabulary
    source: Sentences
    target: Sentences

    @staticmethod
    def of(examples: Iterable[Example], tokenizer: PhraseTokenizer) -> "Corpus":
        """Tokenise the examples and build both vocabularies. This iterates over `examples` twice."""
        source_vocabulary = Vocabulary()
        target_vocabulary = Vocabulary(RESERVED)
        source = source_vocabulary.encode(tokenizer.source_tokens(example.source) for example in examples)
        target = target_vocabulary.encode(tokenizer.target_tokens(example.target or "") for example in examples)
        return Corpus(tokenizer, source_vocabulary, target_vocabulary, source, target)


def build_system(
    corpus: Corpus, config: PhraseConfig, more_text: Sentences | None, arpa_model: LanguageModel | None
) -> tuple[System, Bitext]:
    """Learn everything that a phrase-based model needs but the weights of its features.

    Args:
        corpus: The training pairs.
        config: The model's configuration.
        more_text: Further text for the language models, in the ids of the corpus' target vocabulary.
        arpa_model: A language model over those same ids, to use in place of estimating one over words.

    Returns:
        The system, and the word-aligned pairs that the entries of its phrase table point into.
    """
    rows = _rows_within_limit(corpus, config.training.max_tokens)
    source = CorpusSide(corpus.source.select(rows), list(corpus.source_vocabulary))
    target = CorpusSide(corpus.target.select(rows), list(corpus.target_vocabulary))
    aligner, links = Aligner.train(source, target, config.alignment)
    bitext = Bitext.of(source.sentences, target.sentences, links)
    log.info(f"Word links: {len(links.source):,}")

    table = build_table(bitext, config.table)
    features = _language_model_features(corpus, bitext, config.language_model, more_text, arpa_model)
    system = System(
        config=config,
        tokenizer=corpus.tokenizer,
        source_vocabulary=corpus.source_vocabulary,
        target_vocabulary=corpus.target_vocabulary,
        aligner=aligner,
        table=table,
        language_models={name: feature.model for name, feature in features.items()},
        lm_tokens=np.stack([feature.corpus_tokens for feature in features.values()], axis=1),
        lm_copy_tokens=np.stack([feature.copy_tokens for feature in features.values()], axis=1),
        aligned_source=_first_aligned_source(bitext),
    )
    return system, bitext


def _rows_within_limit(corpus: Corpus, max_tokens: int) -> Int64[np.ndarray, " row"]:
    """Return the indices of the pairs that are short enough to train on, and warn of the others."""
    longer_side = np.maximum(corpus.source.lengths, corpus.target.lengths)
    rows = np.flatnonzero(longer_side <= max_tokens)
    long_lengths = longer_side[longer_side > max_tokens].tolist()
    if not len(rows):
        remedy = remedy_for_long_pairs(long_lengths)
        raise SeqlensError(f"Every training pair has a side of over {max_tokens:,} tokens. {remedy}")
    warn_of_long_pairs(long_lengths, corpus.source.size, max_tokens)
    return rows


def _first_aligned_source(bitext: Bitext) -> Int32[np.ndarray, " corpus_token"]:
    """Return the position of the first source token that each target token is linked to, or -1 if there is none."""
    beyond_end = len(bitext.source.words)
    positions = np.full(len(bitext.target.words), beyond_end, np.int32)
    np.minimum.at(positions, bitext.link_target, bitext.link_source.astype(np.int32))
    positions[positions == beyond_end] = -1
    return positions


class _LanguageModelFeature(NamedTuple):
    """A language model with its view of the target side, which may be words, word classes or bilingual tokens."""

    model: LanguageModel
    corpus_tokens: Int32[np.ndarray, " corpus_token"]  # what it reads for each target token of the corpus
    copy_tokens: Int32[np.ndarray, " target_word"]  # what it reads for a word that is copied from the source


def _language_model_features(
    corpus: Corpus,
    bitext: Bitext,
    config: LanguageModelConfig,
    more_text: Sentences | None,
    arpa_model: LanguageModel | None,
) -> dict[str, _LanguageModelFeature]:
    """Estimate the language models that the configuration asks for, in parallel, and return them by feature name."""
    vocab_size = len(corpus.target_vocabulary)
    all_text = corpus.target
    if more_text is not None:
        all_text = concat_sentences(corpus.target, more_text)

    jobs: dict[str, Callable[[], _LanguageModelFeature]] = {}
    jobs["language_model"] = partial(_word_model, all_text, bitext, vocab_size, config.order, arpa_model)
    if more_text is not None or arpa_model is not None:
        # The other text may be of another kind, so tuning gets to weigh the training targets on their own.
        jobs["targets_model"] = partial(_word_model, corpus.target, bitext, vocab_size, config.order)
    if config.classes:
        jobs["class_model"] = partial(_class_model, all_text, bitext, vocab_size, config)
    if config.bilingual_order:
        jobs["bilingual_model"] = partial(_bilingual_model, bitext, vocab_size, config.bilingual_order)
    features = thread_map(lambda job: job(), jobs.values())
    return dict(zip(jobs, features, strict=True))


def _word_model(
    text: Sentences, bitext: Bitext, vocab_size: int, order: int, model: LanguageModel | None = None
) -> _LanguageModelFeature:
    """Estimate a language model over words, unless `model` is one already."""
    if model is None:
        model = estimate_kneser_ney(text, order, vocab_size)
    return _LanguageModelFeature(model, bitext.target.words, np.arange(vocab_size, dtype=np.int32))


def _class_model(
    text: Sentences, bitext: Bitext, vocab_size: int, config: LanguageModelConfig
) -> _LanguageModelFeature:
    """Estimate a language model over word classes (Wuebker et al. 2013)."""
    classes = word_classes(text, vocab_size, config.classes)
    model = estimate_kneser_ney(text.map_words(classes), config.class_order, len(RESERVED) + config.classes)
    return _LanguageModelFeature(model, classes[bitext.target.words], classes)


def _bilingual_model(bitext: Bitext, vocab_size: int, order: int) -> _LanguageModelFeature:
    """Estimate a language model over target words joined with their source words (Niehues et al. 2011)."""
    tokens = _bilingual_tokens(bitext)
    model = estimate_kneser_ney(Sentences(tokens, bitext.target.starts), order, tokens.max() + 1)
    return _LanguageModelFeature(model, tokens, np.full(vocab_size, UNKNOWN, np.int32))


def _bilingual_tokens(bitext: Bitext) -> Int32[np.ndarray, " corpus_token"]:
    """Return an id for each target token that stands for its word together with the source words it is linked to."""
    # The sum of a random code for each linked word is a hash of the set, whatever its order.
    word_codes = np.random.default_rng(0).integers(2**62, size=bitext.source.words.max() + 1)
    set_hashes = np.zeros(len(bitext.target.words), np.int64)
    np.add.at(set_hashes, bitext.link_target, word_codes[bitext.source.words[bitext.link_source]])
    _, set_ids = np.unique(set_hashes, return_inverse=True)
    _, token_ids = np.unique(pack_pairs(bitext.target.words, set_ids), return_inverse=True)
    return len(RESERVED) + token_ids.astype(np.int32)
