"""Building a segmenter of text from its stored settings, which the runtime does without the configuration classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from seqlens.core.predictor import Units
from seqlens.data.tokens.bpe import Subwords
from seqlens.data.tokens.segmenters import Characters, Labels, Segmenter
from seqlens.data.tokens.spaced import Symbols, Verbatim, Words


def text_segmenter(settings: Mapping[str, Any], learned: str) -> Segmenter:
    """Return the segmenter for one side's table of `tokens`, with what it learned from the training text."""
    kind = settings["kind"]
    if kind == "characters":
        return Characters(settings["decompose"])
    if kind == "labels":
        return Labels()
    keep_spaces = settings["keep_spaces"]
    split_digits = settings["split_digits"]
    if kind == "bpe":
        return Subwords(learned, keep_spaces, split_digits)
    segmenter: Segmenter
    if kind == "words":
        segmenter = Words(settings["lowercase"])
    elif kind == "symbols":
        segmenter = Symbols()
    else:
        raise ValueError(f"there are no tokens of the kind {kind}")
    if keep_spaces or split_digits:
        return Verbatim(segmenter, keep_spaces, split_digits)
    return segmenter


@dataclass(frozen=True)
class StoredKind:
    """All that reading and writing text needs of a `SegmenterConfig`. It cannot learn."""

    settings: Mapping[str, Any]
    units: Units

    def build(self, learned: str) -> Segmenter:
        return text_segmenter(self.settings, learned)


class StoredKinds(NamedTuple):
    """The same for a `TokensConfig`."""

    source: StoredKind
    target: StoredKind
