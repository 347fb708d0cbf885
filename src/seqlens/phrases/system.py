"""All that a phrase-based model has learned, apart from its weights, and how that is stored."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Int32

from seqlens.phrases.alignment.aligner import Aligner
from seqlens.phrases.alignment.em import Parameters
from seqlens.phrases.config import PhraseConfig
from seqlens.phrases.language.model import UNKNOWN, Automaton, LanguageModel
from seqlens.phrases.search.decoder import Decoder
from seqlens.phrases.search.options import Source
from seqlens.phrases.sentences import Sentences, Vocabulary
from seqlens.phrases.table.scoring import PhraseTable
from seqlens.phrases.text.punctuation import FREE, bonds
from seqlens.phrases.text.tokenizer import Writing
from seqlens.phrases.text.tokens import split

Arrays = TypeVar("Arrays", PhraseTable, LanguageModel, Parameters)


class Outputs(dict[str, int]):
    """Numbers for the tokens of outputs: the target vocabulary's, and further ones for words that it lacks."""

    def __init__(self, vocabulary: Vocabulary, spellings: Sequence[str]) -> None:
        self._vocabulary, self._spellings = vocabulary, spellings
        self._added: list[str] = []

    def __missing__(self, word: str) -> int:
        if (number := self._vocabulary.get(word)) is None:
            number = self[word] = len(self._spellings) + len(self._added)
            self._added.append(word)
        return number

    def spelling(self, number: int) -> str:
        return self._spellings[number] if number < len(self._spellings) else self._added[number - len(self._spellings)]


@dataclass(frozen=True)
class System:
    config: PhraseConfig
    writing: Writing
    source_words: Vocabulary
    target_words: Vocabulary
    aligner: Aligner
    table: PhraseTable
    language_models: dict[str, LanguageModel]  # by the name of their feature; the one over words comes first
    streams: Int32[np.ndarray, "corpus_token model"]  # the corpus' targets, as each language model reads them
    alone: Int32[np.ndarray, "target_word model"]  # and a target word that was passed through
    anchors: Int32[np.ndarray, " corpus_token"]  # the first source token that each target token is linked to, or -1

    @cached_property
    def decoder(self) -> Decoder:
        automaton = Automaton.of(list(self.language_models.values()))
        return Decoder(self.table, self.streams, automaton, self.config.table.longest, self.config.search)

    @cached_property
    def target_spellings(self) -> list[str]:
        return list(self.target_words)

    def outputs(self) -> Outputs:
        return Outputs(self.target_words, self.target_spellings)

    def split(self, text: str) -> list[str]:
        """A source's tokens as typed. An unknown compound is cut at its hyphens if the parts are known."""
        tokens = []
        for token in split(text, self.writing.source_units):
            parts = token.split("-")
            if len(parts) > 1 and not self.knows(token) and all(map(self.knows, parts)):
                tokens += parts
            else:
                tokens.append(token)
        return tokens

    def knows(self, token: str) -> bool:
        return self.writing.source_key(token) in self.source_words

    def encode(self, sentences: Sequence[Sequence[str]], outputs: Outputs) -> Source:
        typed = Vocabulary()
        numbered = typed.encode(sentences)
        keys = [self.source_words.get(self.writing.source_key(token), len(self.source_words)) for token in typed]
        words = np.array([outputs[token] for token in typed], np.int32)
        copies = self.alone[np.where(words < len(self.alone), words, UNKNOWN)]
        copies[:, 0] = words
        prose = self.writing.source_units == self.writing.target_units == "words"
        letterless = np.array([prose and not any(map(str.isalpha, token)) for token in typed], bool)
        limits = np.full(len(numbered.words), FREE, np.int8)
        if prose and self.config.search.walls:
            limits[:] = [bond for tokens in sentences for bond in bonds(tokens)]
        return Source(numbered.renamed(np.array(keys)), copies[numbered.words], letterless[numbered.words], limits)

    def encode_references(self, texts: Sequence[str], outputs: Outputs) -> Sentences:
        typed = Vocabulary()
        numbered = typed.encode(map(self.writing.target_tokens, texts))
        return numbered.renamed(np.array([outputs[token] for token in typed]))

    def as_json(self) -> dict[str, Any]:
        return {
            "writing": self.writing.as_json(),
            "language_models": list(self.language_models),
            "source": list(self.source_words),
            "target": self.target_spellings,
            "stems": self.aligner.stems,
        }

    def as_arrays(self) -> dict[str, np.ndarray]:
        groups: dict[str, Any] = {"table": self.table, "aligner": self.aligner.parameters, **self.language_models}
        arrays = {f"{group}.{name}": array for group, each in groups.items() for name, array in each._asdict().items()}
        arrays |= {"streams": self.streams, "alone": self.alone, "anchors": self.anchors}
        return arrays | {"aligner.word_pairs": self.aligner.word_pairs}

    def checksum(self) -> int:
        total = zlib.crc32(json.dumps(self.as_json()).encode())
        for array in self.as_arrays().values():
            total = zlib.crc32(np.ascontiguousarray(array).tobytes(), total)
        return total

    @staticmethod
    def restore(config: PhraseConfig, saved: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "System":
        def group(kind: type[Arrays], prefix: str) -> Arrays:
            return kind(*(arrays[f"{prefix}.{name}"] for name in kind._fields))

        return System(
            config,
            Writing.from_json(saved["writing"]),
            Vocabulary(saved["source"]),
            Vocabulary(saved["target"]),
            Aligner(config.alignment, saved["stems"], arrays["aligner.word_pairs"], group(Parameters, "aligner")),
            group(PhraseTable, "table"),
            {name: group(LanguageModel, name) for name in saved["language_models"]},
            arrays["streams"],
            arrays["alone"],
            arrays["anchors"],
        )
