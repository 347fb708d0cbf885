"""Recognising text that another tool has already split into subwords."""

import re
from collections.abc import Sequence

from seqlens.core.examples import Example
from seqlens.core.log import log

# Each mark, with a pattern that leaves out its other uses: the `@@` of a diff, a Markdown heading, a bar of a chart.
_MARKS = {
    "@@": re.compile(r"[^\s@]@@ (?=[^\s@])"),  # subword-nmt and fastBPE
    "▁": re.compile(r"(?<!\S)▁ ?\w"),  # SentencePiece
    "##": re.compile(r"(?<=[^\W_]) ##[^\W_]"),  # WordPiece
    "￭": re.compile(r"\S￭ | ￭\S"),  # OpenNMT's tokenizer
}
_MIN_SHARE_OF_TEXTS = 0.05  # a large vocabulary leaves most short sentences whole
_MIN_MARKS = 2


def subword_mark(texts: Sequence[str]) -> str | None:
    """Return the mark with which these texts are split into subwords, or None if they are plain text."""
    for mark, pattern in _MARKS.items():
        counts = [len(pattern.findall(text)) for text in texts if mark in text]
        marked_texts = sum(map(bool, counts))
        if sum(counts) >= _MIN_MARKS and marked_texts >= _MIN_SHARE_OF_TEXTS * len(texts):
            return mark
    return None


def warn_if_presplit(examples: Sequence[Example]) -> None:
    """Warn of each side of some training examples that is split into subwords."""
    sources = [example.source for example in examples]
    targets = [example.target or "" for example in examples]
    for side, texts in {"sources": sources, "targets": targets}.items():
        mark = subword_mark(texts)
        if mark:
            log.warning(
                'The training %s are already split into subwords, marked with "%s", so the model will know only text '
                "in that form. seqlens learns subwords of its own: give it plain text.",
                side,
                mark,
            )
