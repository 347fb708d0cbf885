"""The phrase table and the reordering table in Moses' text formats."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from seqlens.phrases.escaping import escape
from seqlens.phrases.sentences import spread, starts_of
from seqlens.phrases.table.extraction import Bitext
from seqlens.phrases.table.scoring import PhraseTable

_LINES_AT_ONCE = 50_000


def moses_text(
    table: PhraseTable, text: Bitext, source_words: Sequence[str], target_words: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Both files in pieces, with the lines of one source phrase together.

    `source ||| target ||| p(s|t) lex(s|t) p(t|s) lex(t|s) ||| links`, and `source ||| target |||` with the chances of
    monotone, swap and discontinuous before the phrase and then after it.
    """
    sources, targets = _Running(text.source.words, source_words), _Running(text.target.words, target_words)
    first_links = np.searchsorted(text.link_source, np.arange(len(text.source.words) + 1))
    for first in range(0, len(table.counts), _LINES_AT_ONCE):
        part = PhraseTable(table.keys, table.firsts, *(column[first : first + _LINES_AT_ONCE] for column in table[2:]))
        sides = sources.phrases(part.source, part.lengths[:, 0]), targets.phrases(part.target, part.lengths[:, 1])
        pairs = list(map(" ||| ".join, zip(*sides, strict=True)))
        scores = np.exp(part.scores.astype(np.float64)).T.tolist()
        rows = zip(pairs, *scores, _links(part, text, first_links), strict=True)
        yield (
            "".join(["%s ||| %.6g %.6g %.6g %.6g ||| %s\n" % row for row in rows]),  # noqa: UP031 (twice as fast)
            "".join([f"{pair} ||| {chances}\n" for pair, chances in zip(pairs, _orientations(part), strict=True)]),
        )


class _Running:
    """One side of the corpus as one string, of which each phrase is a slice."""

    def __init__(self, tokens: np.ndarray, words: Sequence[str]) -> None:
        spellings = np.array([escape(word) for word in words], object)
        self._text = " ".join(spellings[tokens].tolist())
        self._starts = starts_of(np.array([len(spelling) + 1 for spelling in spellings])[tokens])

    def phrases(self, starts: np.ndarray, lengths: np.ndarray) -> list[str]:
        bounds = zip(self._starts[starts].tolist(), (self._starts[starts + lengths] - 1).tolist(), strict=True)
        return [self._text[start:end] for start, end in bounds]


def _links(part: PhraseTable, text: Bitext, first_links: np.ndarray) -> list[str]:
    counts = first_links[part.source + part.lengths[:, 0]] - first_links[part.source]
    links = spread(first_links[part.source], counts)
    within = (
        text.link_source[links] - np.repeat(part.source, counts),
        text.link_target[links] - np.repeat(part.target, counts),
    )
    packed, bounds = np.stack(within, axis=1).astype(np.uint8).tobytes(), (2 * starts_of(counts)).tolist()
    spell = cache(lambda codes: " ".join(f"{i}-{j}" for i, j in zip(codes[::2], codes[1::2], strict=True)))
    return [spell(packed[start:end]) for start, end in pairwise(bounds)]


def _orientations(part: PhraseTable) -> list[str]:
    """Most pairs were seen once, so there are few distinct rows."""
    spell = cache(
        lambda row: " ".join(f"{p:.3g}" for p in np.exp(np.frombuffer(row, np.float16).astype(float)).tolist())
    )
    return list(map(spell, part.orientations.view("V12").ravel().tolist()))
