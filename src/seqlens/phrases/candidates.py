"""Turning the decoder's n-best lists into candidates: detokenised text, with the phrases that it is made of."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from seqlens.core.examples import Candidate
from seqlens.phrases.search.decoder import NBestList
from seqlens.phrases.search.options import COPIED
from seqlens.phrases.system import OutputVocabulary, System
from seqlens.phrases.table.scoring import PHRASE_DIRECT


@dataclass(frozen=True, slots=True)
class Phrase:
    """One phrase pair of a translation. Each span runs from its first token to just after its last."""

    source: tuple[int, int]
    target: tuple[int, int]
    probability: float  # p(target | source)
    count: int  # in the training data; 0 for a word that was copied from the source


@dataclass(frozen=True, slots=True)
class PhraseCandidate(Candidate):
    """A translation with its segmentation into phrases.

    `score` is the weighted sum of the features. `log_prob` is the sum of the phrases' log p(target | source), and a
    token's confidence is the probability of its phrase.
    """

    phrases: list[Phrase]  # in the order of the output


def make_candidates(
    system: System, vocabulary: OutputVocabulary, source: str, source_tokens: Sequence[str], nbest: NBestList
) -> Iterator[PhraseCandidate]:
    """Yield one sentence's translations as text, best first.

    Translations that give the same text, as when they differ only in a capital at the start, are yielded once.

    Args:
        system: The system that was decoded with.
        vocabulary: The output vocabulary that the source was encoded with.
        source: The source as the user typed it.
        source_tokens: Its tokens, from `System.split`.
        nbest: The decoder's translations of it.
    """
    seen_texts = set()
    for index, score in enumerate(nbest.scores.tolist()):
        word_ids = nbest.outputs.words[nbest.outputs.starts[index] : nbest.outputs.starts[index + 1]]
        tokens = [vocabulary.word(word_id) for word_id in word_ids.tolist()]
        phrases, source_positions = _segmentation(system, nbest, index)
        copied_from = _copied_from(tokens, source_tokens, source_positions)
        tokens, text = system.tokenizer.detokenize(tokens, source, source_tokens, copied_from)
        if text in seen_texts:
            continue
        seen_texts.add(text)

        confidences = []
        for phrase in phrases:
            start, end = phrase.target
            confidences += [phrase.probability] * (end - start)
        yield PhraseCandidate(
            text=text,
            log_prob=sum(math.log(phrase.probability) for phrase in phrases),
            score=score,
            tokens=tokens,
            confidences=confidences,
            source_positions=source_positions,
            truncated=False,
            phrases=phrases,
        )


def _segmentation(system: System, nbest: NBestList, index: int) -> tuple[list[Phrase], list[int]]:
    """Return the phrases of one translation, and the source position of each of its tokens.

    A token's position is that of the first source token it is linked to, or else the start of its source phrase.
    """
    table = system.table
    rows = slice(nbest.phrase_starts[index], nbest.phrase_starts[index + 1])
    phrases = []
    positions: list[int] = []
    for entry, source_start in zip(nbest.entries[rows].tolist(), nbest.source_starts[rows].tolist(), strict=True):
        target_start = len(positions)
        if entry == COPIED:
            positions.append(source_start)
            phrases.append(Phrase((source_start, source_start + 1), (target_start, target_start + 1), 1.0, 0))
            continue

        # The entry points into the training corpus, which has the links inside the phrase pair.
        source_length, target_length = table.lengths[entry].tolist()
        corpus_source = int(table.source[entry])
        corpus_target = table.target[entry]
        for aligned in system.aligned_source[corpus_target : corpus_target + target_length].tolist():
            positions.append(source_start + max(aligned - corpus_source, 0))
        phrase = Phrase(
            source=(source_start, source_start + source_length),
            target=(target_start, target_start + target_length),
            probability=math.exp(table.scores[entry, PHRASE_DIRECT]),
            count=int(table.counts[entry]),
        )
        phrases.append(phrase)
    return phrases, positions


def _copied_from(tokens: Sequence[str], source_tokens: Sequence[str], positions: Sequence[int]) -> list[int | None]:
    """Return the source position of each output token that repeats its source token, and None for the others."""
    return [
        position if token == source_tokens[position] else None
        for token, position in zip(tokens, positions, strict=True)
    ]
