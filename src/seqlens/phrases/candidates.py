"""The decoder's numbers as text, with the phrases that it is made of."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from seqlens.core.examples import Candidate
from seqlens.phrases.search.decoder import Translations
from seqlens.phrases.system import Outputs, System


@dataclass(frozen=True, slots=True)
class Phrase:
    source: tuple[int, int]  # from its first token to just after its last
    target: tuple[int, int]
    probability: float  # p(target | source)
    count: int  # in the training data; 0 for a word that was passed through


@dataclass(frozen=True, slots=True)
class PhraseCandidate(Candidate):
    """`score` is the weighted sum of the features, `log_prob` that of the phrases, and a confidence its phrase's."""

    phrases: list[Phrase]  # in the order of the output


def spell_candidates(
    system: System, outputs: Outputs, source: str, source_tokens: Sequence[str], found: Translations
) -> Iterator[PhraseCandidate]:
    """Translations that differ only in a capital at the start are given once."""
    texts = set()
    for index, score in enumerate(found.scores.tolist()):
        numbers = found.outputs.words[found.outputs.starts[index] : found.outputs.starts[index + 1]]
        tokens = [outputs.spelling(number) for number in numbers.tolist()]
        own = slice(found.phrase_starts[index], found.phrase_starts[index + 1])
        phrases, positions = _phrases(system, found.entries[own].tolist(), found.sources[own].tolist())
        copies = [at if token == source_tokens[at] else None for token, at in zip(tokens, positions, strict=True)]
        tokens, text = system.writing.write(tokens, source, source_tokens, copies)
        if text not in texts:
            texts.add(text)
            log_prob = sum(math.log(phrase.probability) for phrase in phrases)
            confidences = [phrase.probability for phrase in phrases for _ in range(*phrase.target)]
            yield PhraseCandidate(text, log_prob, score, tokens, confidences, positions, False, phrases)


def _phrases(system: System, entries: list[int], starts: list[int]) -> tuple[list[Phrase], list[int]]:
    """Also the source token that each output token is linked to, or else the first of its phrase."""
    table, phrases = system.table, []
    positions: list[int] = []
    for entry, start in zip(entries, starts, strict=True):
        written = len(positions)
        if entry < 0:
            phrases.append(Phrase((start, start + 1), (written, written + 1), 1.0, 0))
            positions.append(start)
            continue
        (length, target_length), origin, at = (
            table.lengths[entry].tolist(),
            int(table.source[entry]),
            table.target[entry],
        )
        positions += [start + max(anchor - origin, 0) for anchor in system.anchors[at : at + target_length].tolist()]
        probability, count = math.exp(table.scores[entry, 2]), int(table.counts[entry])
        phrases.append(Phrase((start, start + length), (written, len(positions)), probability, count))
    return phrases, positions
