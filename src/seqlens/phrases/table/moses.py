"""Writing the phrase table and the reordering table in Moses' text formats."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from jaxtyping import Float16, Int32, Int64, UInt8

from seqlens.phrases.arrays import concat_ranges, starts_from_lengths
from seqlens.phrases.escaping import escape
from seqlens.phrases.table.extraction import Bitext
from seqlens.phrases.table.scoring import PhraseTable

_LINES_PER_CHUNK = 50_000
_PHRASE_LINE = "%s ||| %.6g %.6g %.6g %.6g ||| %s\n"  # twice as fast as an f-string
_ORIENTATION_ROW_AS_BYTES = "V12"  # six float16


def moses_text(
    table: PhraseTable, bitext: Bitext, source_words: Sequence[str], target_words: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Yield the text of the phrase table and of the reordering table, a chunk of each at a time.

    A line of the phrase table is `source ||| target ||| p(s|t) lex(s|t) p(t|s) lex(t|s) ||| links`. A line of the
    reordering table is `source ||| target |||` with the probabilities of monotone, swap and discontinuous, first before
    the phrase and then after it. The lines of one source phrase stay together.

    Args:
        table: The table to write.
        bitext: The word-aligned corpus that its entries point into.
        source_words: The word of each source id.
        target_words: The word of each target id.
    """
    source_text = _CorpusText(bitext.source.words, source_words)
    target_text = _CorpusText(bitext.target.words, target_words)
    link_starts = np.searchsorted(bitext.link_source, np.arange(len(bitext.source.words) + 1))
    for start in range(0, len(table.counts), _LINES_PER_CHUNK):
        entries = slice(start, start + _LINES_PER_CHUNK)
        sources = source_text.phrases(table.source[entries], table.lengths[entries, 0])
        targets = target_text.phrases(table.target[entries], table.lengths[entries, 1])
        pairs = list(map(" ||| ".join, zip(sources, targets, strict=True)))

        score_columns = np.exp(table.scores[entries].astype(np.float64)).T.tolist()
        links = _format_links(table, entries, bitext, link_starts)
        phrase_lines = [_PHRASE_LINE % fields for fields in zip(pairs, *score_columns, links, strict=True)]

        orientations = _format_orientations(table.orientations[entries])
        reordering_lines = [f"{pair} ||| {probs}\n" for pair, probs in zip(pairs, orientations, strict=True)]
        yield "".join(phrase_lines), "".join(reordering_lines)


class _CorpusText:
    """One side of the corpus as one escaped string, of which each phrase is a slice."""

    def __init__(self, tokens: Int32[np.ndarray, " token"], words: Sequence[str]) -> None:
        escaped_words = np.array([escape(word) for word in words], object)
        lengths_with_space = np.array([len(word) + 1 for word in escaped_words])
        self._text = " ".join(escaped_words[tokens].tolist())
        self._token_offsets = starts_from_lengths(lengths_with_space[tokens])

    def phrases(self, starts: Int32[np.ndarray, " phrase"], lengths: UInt8[np.ndarray, " phrase"]) -> list[str]:
        """Return the text of each span of tokens."""
        text_starts = self._token_offsets[starts].tolist()
        text_ends = (self._token_offsets[starts + lengths] - 1).tolist()
        return [self._text[start:end] for start, end in zip(text_starts, text_ends, strict=True)]


def _format_links(
    table: PhraseTable, entries: slice, bitext: Bitext, link_starts: Int64[np.ndarray, " token+1"]
) -> list[str]:
    """Return the links inside each entry, such as `0-0 1-2`. `link_starts` has the first link of each source token."""
    source_starts = table.source[entries]
    source_ends = source_starts + table.lengths[entries, 0]
    links_per_entry = link_starts[source_ends] - link_starts[source_starts]
    links = concat_ranges(link_starts[source_starts], links_per_entry)
    source = bitext.link_source[links] - np.repeat(source_starts, links_per_entry)
    target = bitext.link_target[links] - np.repeat(table.target[entries], links_per_entry)

    # Few distinct alignments occur, so each entry's is packed into bytes, two a link, that serve as a cache key.
    @cache
    def format_alignment(packed: bytes) -> str:
        return " ".join(f"{i}-{j}" for i, j in zip(packed[::2], packed[1::2], strict=True))

    all_packed = np.stack([source, target], axis=1).astype(np.uint8).tobytes()
    offsets = (2 * starts_from_lengths(links_per_entry)).tolist()
    return [format_alignment(all_packed[start:end]) for start, end in pairwise(offsets)]


def _format_orientations(log_probs: Float16[np.ndarray, "entry 6"]) -> list[str]:
    """Return the six probabilities of each entry as text. Most pairs were seen once, so few rows are distinct."""

    @cache
    def format_row(packed: bytes) -> str:
        probs = np.exp(np.frombuffer(packed, np.float16).astype(float))
        return " ".join(f"{prob:.3g}" for prob in probs.tolist())

    packed_rows = log_probs.view(_ORIENTATION_ROW_AS_BYTES).ravel().tolist()
    return list(map(format_row, packed_rows))
