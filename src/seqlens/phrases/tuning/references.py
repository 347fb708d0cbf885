"""The references of the sentences that are tuned on, in the tokens that BLEU counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np
from jaxtyping import Int32

from seqlens.core.scripts import UNSPACED_CHARACTER
from seqlens.metrics.bleu import DEFAULT_TOKENIZER, Bleu
from seqlens.phrases.sentences import Sentences, Vocabulary
from seqlens.phrases.system import OutputVocabulary, System
from seqlens.phrases.tuning.bleu import bleu_statistics


class References(Protocol):
    """The references of one sentence. Those of different sentences may be used by different threads at once."""

    def statistics(self, outputs: Sentences) -> Int32[np.ndarray, "output statistic"]:
        """Return BLEU's statistics for each of the decoder's translations of the sentence."""


def tuning_references(
    system: System, vocabulary: OutputVocabulary, references: Sequence[Sequence[str]], bleu: Bleu
) -> Sequence[References]:
    """Prepare the references of each sentence for MERT.

    The decoder's own tokens stand in for those of `13a` and `zh`, which are much the same and take longer than the
    decoding. For any other tokenizer, each translation is written out and cut by sacreBLEU.

    Args:
        system: The system that is tuned.
        vocabulary: The output vocabulary that the sources were encoded with.
        references: The references of each sentence, as they are written.
        bleu: The metric that the system is to be scored by.
    """
    units = system.tokenizer.target_units
    if bleu.tokenizer == DEFAULT_TOKENIZER or (bleu.tokenizer == "zh" and units == "words"):
        return [_InDecoderTokens(system.encode_references(texts, vocabulary)) for texts in references]
    spellings = _Spellings(vocabulary, are_characters=units == "characters")
    return [_InBleuTokens(texts, bleu, spellings) for texts in references]


@dataclass(frozen=True)
class _InDecoderTokens:
    """References that have the ids of the decoder's outputs."""

    references: Sentences

    def statistics(self, outputs: Sentences) -> Int32[np.ndarray, "output statistic"]:
        return bleu_statistics(outputs, self.references)


class _Spellings(dict[int, str]):
    """The text of each word id, with the spaces around it. Joining these is far quicker than detokenising."""

    def __init__(self, vocabulary: OutputVocabulary, are_characters: bool) -> None:
        self._vocabulary = vocabulary
        self._are_characters = are_characters

    def __missing__(self, word_id: int) -> str:
        spelling = self._vocabulary.word(word_id)
        if not self._are_characters and not UNSPACED_CHARACTER.match(spelling):
            spelling = f" {spelling} "
        self[word_id] = spelling
        return spelling


class _InBleuTokens:
    """References in the tokens of one of sacreBLEU's tokenizers, into which the outputs are cut as well."""

    def __init__(self, texts: Sequence[str], bleu: Bleu, spellings: _Spellings) -> None:
        self._bleu = bleu
        self._spellings = spellings
        self._vocabulary = Vocabulary()  # of this sentence alone, so that threads share none
        self._references = self._vocabulary.encode(map(bleu.split, texts))

    def statistics(self, outputs: Sentences) -> Int32[np.ndarray, "output statistic"]:
        pieces = [self._spellings[word_id] for word_id in outputs.words.tolist()]
        texts = ("".join(pieces[start:end]) for start, end in pairwise(outputs.starts.tolist()))
        return bleu_statistics(self._vocabulary.encode(map(self._bleu.split, texts)), self._references)
