"""All that a phrase-based model has learned, apart from the weights of its features, and how that is stored."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Int32

from seqlens.data.tokens.segmenters import Characters
from seqlens.data.tokens.twins import Twin, TwinReader
from seqlens.phrases.alignment.aligner import Aligner
from seqlens.phrases.alignment.em import Parameters
from seqlens.phrases.config import PhraseConfig
from seqlens.phrases.language.model import UNKNOWN, Automaton, LanguageModel
from seqlens.phrases.search.decoder import Decoder
from seqlens.phrases.search.options import SourceBatch
from seqlens.phrases.sentences import Sentences, Vocabulary
from seqlens.phrases.table.scoring import PhraseTable
from seqlens.phrases.text.punctuation import FREE, reordering_constraints
from seqlens.phrases.text.tokenizer import PhraseTokenizer
from seqlens.phrases.text.tokens import tokenize

ArrayGroup = TypeVar("ArrayGroup", PhraseTable, LanguageModel, Parameters)


class OutputVocabulary(dict[str, int]):
    """The target vocabulary, extended by the words that one call may copy from its sources.

    New words get ids after those of the target vocabulary, which itself never changes.
    """

    def __init__(self, target_ids: Vocabulary, words_by_id: Sequence[str]) -> None:
        self._target_ids = target_ids
        self._words_by_id = words_by_id
        self._added_words: list[str] = []

    def __missing__(self, word: str) -> int:
        word_id = self._target_ids.get(word)
        if word_id is None:
            word_id = len(self._words_by_id) + len(self._added_words)
            self[word] = word_id
            self._added_words.append(word)
        return word_id

    def word(self, word_id: int) -> str:
        """Return the word that has this id."""
        if word_id < len(self._words_by_id):
            return self._words_by_id[word_id]
        return self._added_words[word_id - len(self._words_by_id)]


@dataclass(frozen=True)
class System:
    """A trained phrase-based system: its tokenizer, vocabularies, aligner, phrase table and language models.

    The phrase table holds no target words. Its entries point into the target side of the training corpus, which
    `lm_tokens` and `aligned_source` describe. Nothing here changes after training, so threads may share a system.
    """

    config: PhraseConfig
    tokenizer: PhraseTokenizer
    source_vocabulary: Vocabulary
    target_vocabulary: Vocabulary
    aligner: Aligner
    table: PhraseTable
    language_models: dict[str, LanguageModel]  # by the name of their feature; the one over words comes first
    lm_tokens: Int32[np.ndarray, "corpus_token model"]  # the corpus' targets, as each language model reads them
    lm_copy_tokens: Int32[np.ndarray, "target_word model"]  # what each one reads for a word copied from the source
    aligned_source: Int32[np.ndarray, " corpus_token"]  # the first source token linked to each target token, or -1

    @cached_property
    def decoder(self) -> Decoder:
        """The decoder, which is built on first use. Threads that race here build equal ones."""
        automaton = Automaton.of(list(self.language_models.values()))
        return Decoder(self.table, self.lm_tokens, automaton, self.config.table.longest, self.config.search)

    @cached_property
    def target_words_by_id(self) -> list[str]:
        """The words of the target vocabulary, by id."""
        return list(self.target_vocabulary)

    @property
    def _reads_twins(self) -> bool:
        """Whether unknown letters are replaced. Other models copy them, but a copied letter would be no phone."""
        return self.tokenizer.source_units == "characters" and self.tokenizer.target_units == "symbols"

    @cached_property
    def _twin_reader(self) -> TwinReader:
        return TwinReader(Characters(decompose=False), list(self.source_vocabulary))

    def new_output_vocabulary(self) -> OutputVocabulary:
        """Return a fresh output vocabulary, for encoding some sources and then spelling their translations."""
        return OutputVocabulary(self.target_vocabulary, self.target_words_by_id)

    def split(self, text: str) -> list[str]:
        """Tokenise a source, keeping its case. An unknown compound is cut at its hyphens if all its parts are known."""
        if self._reads_twins:
            return self._twin_reader.read(text).tokens
        tokens = []
        for token in tokenize(text, self.tokenizer.source_units):
            parts = token.split("-")
            if len(parts) > 1 and not self.knows(token) and all(map(self.knows, parts)):
                tokens += parts
            else:
                tokens.append(token)
        return tokens

    def twins(self, text: str) -> list[Twin]:
        """Return the unknown characters that `split` replaces, each with what it reads in its place."""
        if not self._reads_twins:
            return []
        return list(self._twin_reader.read(text).twins)

    def knows(self, token: str) -> bool:
        """Return whether a source token occurred in the training data."""
        return self.tokenizer.normalize_source(token) in self.source_vocabulary

    def encode(self, sentences: Sequence[Sequence[str]], vocabulary: OutputVocabulary) -> SourceBatch:
        """Turn tokenised sources into the decoder's input.

        Args:
            sentences: The tokens of each source, from `split`.
            vocabulary: Gains the tokens that the target vocabulary lacks, since any token may be copied to the output.
        """
        # Each distinct token is looked up once. `tokens.words` then carries the results to its occurrences.
        distinct = Vocabulary()
        tokens = distinct.encode(sentences)
        unknown_id = len(self.source_vocabulary)
        source_ids = [
            self.source_vocabulary.get(self.tokenizer.normalize_source(token), unknown_id) for token in distinct
        ]

        output_ids = np.array([vocabulary[token] for token in distinct], np.int32)
        in_target_vocabulary = output_ids < len(self.lm_copy_tokens)
        copy_tokens = self.lm_copy_tokens[np.where(in_target_vocabulary, output_ids, UNKNOWN)]
        copy_tokens[:, 0] = output_ids  # the output is spelled from the first model's column

        is_prose = self.tokenizer.source_units == "words" and self.tokenizer.target_units == "words"
        letterless = np.array([is_prose and not any(map(str.isalpha, token)) for token in distinct], bool)
        constraints = np.full(len(tokens.words), FREE, np.int8)
        if is_prose and self.config.search.walls:
            constraints[:] = list(chain.from_iterable(map(reordering_constraints, sentences)))

        return SourceBatch(
            sentences=tokens.map_words(np.array(source_ids)),
            copy_tokens=copy_tokens[tokens.words],
            letterless=letterless[tokens.words],
            constraints=constraints,
        )

    def encode_references(self, texts: Sequence[str], vocabulary: OutputVocabulary) -> Sentences:
        """Tokenise and truecase reference translations, and give them the ids that the decoder's outputs have."""
        distinct = Vocabulary()
        tokens = distinct.encode(map(self.tokenizer.target_tokens, texts))
        output_ids = np.array([vocabulary[token] for token in distinct])
        return tokens.map_words(output_ids)

    def as_json(self) -> dict[str, Any]:
        """Return the part of the system that is stored as JSON: the tokenizer and the vocabularies."""
        return {
            "writing": self.tokenizer.as_json(),
            "language_models": list(self.language_models),
            "source": list(self.source_vocabulary),
            "target": self.target_words_by_id,
            "stems": self.aligner.stems,
        }

    def as_arrays(self) -> dict[str, np.ndarray]:
        """Return the part of the system that is stored as arrays. The names and their order are part of the format."""
        groups: dict[str, Any] = {"table": self.table, "aligner": self.aligner.parameters, **self.language_models}
        arrays = {}
        for prefix, group in groups.items():
            for name, array in group._asdict().items():
                arrays[f"{prefix}.{name}"] = array
        arrays["streams"] = self.lm_tokens
        arrays["alone"] = self.lm_copy_tokens
        arrays["anchors"] = self.aligned_source
        arrays["aligner.word_pairs"] = self.aligner.word_pairs
        return arrays

    def checksum(self) -> int:
        """Return a CRC-32 of everything that is stored."""
        crc = zlib.crc32(json.dumps(self.as_json()).encode())
        for array in self.as_arrays().values():
            crc = zlib.crc32(np.ascontiguousarray(array).tobytes(), crc)
        return crc

    @staticmethod
    def restore(config: PhraseConfig, saved: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "System":
        """Rebuild a system from the results of `as_json` and `as_arrays`."""

        def load_group(group_type: type[ArrayGroup], prefix: str) -> ArrayGroup:
            return group_type(*(arrays[f"{prefix}.{name}"] for name in group_type._fields))

        aligner_parameters = load_group(Parameters, "aligner")
        return System(
            config=config,
            tokenizer=PhraseTokenizer.from_json(saved["writing"]),
            source_vocabulary=Vocabulary(saved["source"]),
            target_vocabulary=Vocabulary(saved["target"]),
            aligner=Aligner(config.alignment, saved["stems"], arrays["aligner.word_pairs"], aligner_parameters),
            table=load_group(PhraseTable, "table"),
            language_models={name: load_group(LanguageModel, name) for name in saved["language_models"]},
            lm_tokens=arrays["streams"],
            lm_copy_tokens=arrays["alone"],
            aligned_source=arrays["anchors"],
        )
