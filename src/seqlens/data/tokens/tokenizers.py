"""Vocabularies, and the pair of tokenizers that a model carries."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

from seqlens.core.constants import END, PAD, SPECIAL_LABELS, START, UNKNOWN
from seqlens.core.examples import Example
from seqlens.core.media_shape import MediaShape
from seqlens.data.tokens.config import TokensConfig
from seqlens.data.tokens.segmenters import Attachment, Segmenter, SegmenterConfig

_FEATURE = re.compile(r"[^;|,\s]+")
_BETWEEN_SOURCES = "⟨and⟩"


def split_features(features: str | None) -> list[str]:
    return _FEATURE.findall(features) if features else []


class Tokenizer:
    """One side's splitter and vocabulary. `complete` means that no training token was left out."""

    def __init__(self, config: SegmenterConfig, segmenter: Segmenter, tokens: Sequence[str], complete: bool) -> None:
        self.config, self.segmenter, self.complete = config, segmenter, complete
        self.vocabulary = list(tokens)
        self.tokens = [*SPECIAL_LABELS, *tokens]  # by id
        self._ids = {token: index for index, token in enumerate(tokens, len(SPECIAL_LABELS))} | dict(segmenter.reserved)

    @classmethod
    def counted(cls, config: SegmenterConfig, segmenter: Segmenter, counts: Counter[str]) -> "Tokenizer":
        counts.update(dict.fromkeys(segmenter.inventory(), 0))
        tokens = sorted(counts.keys() - segmenter.reserved.keys(), key=lambda token: (-counts[token], token))
        common = [token for token in tokens if not 0 < counts[token] < config.min_count]
        kept = common[: config.max_vocabulary]
        left_out = set(tokens).difference(kept)
        return cls(config, segmenter, kept, complete=not any(counts[token] for token in left_out))

    def __len__(self) -> int:
        return len(self.tokens)

    def ids(self, tokens: Iterable[str]) -> list[int]:
        return list(map(self._ids.get, tokens, repeat(UNKNOWN)))

    def encode(self, text: str) -> list[int]:
        return self.ids(self.segmenter.split(text))

    def decode(self, ids: Iterable[int]) -> str:
        return self.segmenter.join([self.tokens[index] for index in ids])

    def labels(self, text: str) -> list[str]:
        return list(map(self.segmenter.label, self.segmenter.split(text)))

    @cached_property
    def token_labels(self) -> list[str]:
        """By id."""
        return list(map(self.segmenter.label, self.tokens))

    def as_json(self) -> dict[str, Any]:
        return {"tokens": self.vocabulary, "complete": self.complete, "learned": self.segmenter.learned}

    @classmethod
    def from_json(cls, config: SegmenterConfig, saved: dict[str, Any]) -> "Tokenizer":
        return cls(config, config.build(saved["learned"]), saved["tokens"], saved["complete"])


@dataclass(frozen=True)
class Tokenizers:
    """A second source follows the first after a start token. Features come next, with ids of their own: the tag N
    is not the letter N. The end token closes all that is text.

    With `copies`, an unknown token that first stands at position i of the source is `target_size` + i on both sides.
    """

    source: Tokenizer
    target: Tokenizer
    features: dict[str, int]
    copies: bool = False

    @classmethod
    def fit(
        cls,
        config: TokensConfig,
        sample: Sequence[Example],
        examples: Iterable[Example],
        joint: bool,
        copies: bool = False,
        inherited: Tokenizer | None = None,
    ) -> "Tokenizers":
        """Learn the splitters from a sample, and count tokens over all the examples. `inherited` is the source's."""
        sources, targets = [example.source for example in sample], [example.target or "" for example in sample]
        sources += [example.second_source for example in sample if example.second_source]
        source = (
            inherited.segmenter
            if inherited
            else config.source.build(config.source.learn(sources + targets if joint else sources))
        )
        target = source if joint else config.target.build(config.target.learn(targets))
        source_counts, features = Counter[str](), set()
        target_counts = source_counts if joint else Counter[str]()
        for example in examples:
            source_counts.update(source.split(example.source))
            if example.second_source:
                source_counts.update(source.split(example.second_source))
            if not (joint and example.target == example.source):  # a text that is its own target counts once
                target_counts.update(target.split(example.target or ""))
            features.update(split_features(example.features))
        first = inherited or Tokenizer.counted(config.source, source, source_counts)
        second = first if joint else Tokenizer.counted(config.target, target, target_counts)
        return cls._with_features(first, second, sorted(features), copies)

    @classmethod
    def _with_features(
        cls, source: Tokenizer, target: Tokenizer, features: Sequence[str], copies: bool
    ) -> "Tokenizers":
        return cls(source, target, {feature: index for index, feature in enumerate(features, len(source))}, copies)

    @property
    def source_size(self) -> int:
        return len(self.source) + len(self.features)

    @property
    def target_size(self) -> int:
        return self.source_size if self.source is self.target else len(self.target)

    @property
    def media_shape(self) -> MediaShape | None:
        return self.source.segmenter.media_shape

    @property
    def attachment(self) -> Attachment | None:
        return self.source.segmenter.attachment

    @property
    def never_output(self) -> list[int]:
        return [PAD, START, *([UNKNOWN] if self.target.complete else []), *range(len(self.target), self.target_size)]

    def encode_source(self, example: Example) -> list[int]:
        features = (self.features.get(feature, UNKNOWN) for feature in split_features(example.features))
        text = self._copyable(example.source, example) if self.copies else self.source.encode(example.source)
        if second := example.second_source:
            text += [START, *(self._copyable(second, example) if self.copies else self.source.encode(second))]
        return [*text, *features] if self.media_shape else [*text, *features, END]

    def encode_target(self, example: Example) -> list[int]:
        text = example.target or ""
        return [*(self._copyable(text, example) if self.copies else self.target.encode(text)), END]

    def _copyable(self, text: str, example: Example) -> list[int]:
        tokens = self.source.segmenter.split(text)
        if UNKNOWN not in (ids := self.source.ids(tokens)):
            return ids
        firsts: dict[str, int] = {}
        for index, token in enumerate(self.source.segmenter.split(example.source), self.target_size):
            firsts.setdefault(token, index)
        return [
            firsts.get(token, index) if index == UNKNOWN else index for token, index in zip(tokens, ids, strict=True)
        ]

    def output_tokens(self, ids: Iterable[int], example: Example) -> list[str]:
        """Copied tokens come back as the source has them."""
        known, size = self.target.tokens, self.target_size
        given = self.source.segmenter.split(example.source) if self.copies else []
        return [known[index] if index < size else given[index - size] for index in ids]

    def source_labels(self, example: Example) -> list[str]:
        second = [_BETWEEN_SOURCES, *self.source.labels(example.second_source)] if example.second_source else []
        labels = [*self.source.labels(example.source), *second, *split_features(example.features)]
        return labels if self.media_shape else [*labels, SPECIAL_LABELS[END]]

    def unknown(self, example: Example) -> list[str]:
        """The tokens of either side that have no id."""
        labels = [*self.source_labels(example), *self.target.labels(example.target or ""), SPECIAL_LABELS[END]]
        ids = self.encode_source(example) + self.encode_target(example)
        return [label for label, index in zip(labels, ids, strict=True) if index == UNKNOWN]

    def same_as(self, other: "Tokenizers") -> bool:
        same_splitters = (self.source.config, self.target.config) == (other.source.config, other.target.config)
        return same_splitters and self.as_json() == other.as_json()

    def as_json(self) -> dict[str, Any]:
        target = None if self.source is self.target else self.target.as_json()
        return {"source": self.source.as_json(), "target": target, "features": list(self.features)} | (
            {"copies": True} if self.copies else {}
        )

    @classmethod
    def from_json(cls, config: TokensConfig, saved: dict[str, Any]) -> "Tokenizers":
        source = Tokenizer.from_json(config.source, saved["source"])
        target = source if saved["target"] is None else Tokenizer.from_json(config.target, saved["target"])
        return cls._with_features(source, target, saved["features"], saved.get("copies", False))
