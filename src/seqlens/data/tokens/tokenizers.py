"""Map tokens to ids and back: the vocabulary of one side, and the pair of tokenizers that a model carries."""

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
    """Return the tags in a cell of features: "V;PST" gives "V" and "PST"."""
    if not features:
        return []
    return _FEATURE.findall(features)


class Tokenizer:
    """The segmenter and the vocabulary of one side. The special tokens take the first ids.

    Args:
        config: The settings that the segmenter was built from.
        segmenter: What cuts text into tokens.
        tokens: The vocabulary without the special tokens, in the order of its ids.
        complete: Whether the vocabulary holds every token of the training data.

    Attributes:
        vocabulary: The tokens as they were given.
        tokens: Every token by its id, the special ones included.
    """

    def __init__(self, config: SegmenterConfig, segmenter: Segmenter, tokens: Sequence[str], complete: bool) -> None:
        self.config = config
        self.segmenter = segmenter
        self.complete = complete
        self.vocabulary = list(tokens)
        self.tokens = [*SPECIAL_LABELS, *tokens]
        self._ids = {token: index for index, token in enumerate(tokens, len(SPECIAL_LABELS))}
        self._ids.update(segmenter.reserved)

    @classmethod
    def from_counts(cls, config: SegmenterConfig, segmenter: Segmenter, counts: Counter[str]) -> "Tokenizer":
        """Build the vocabulary from the counts of the training tokens: the commonest first, within the limits."""
        counts.update(dict.fromkeys(segmenter.inventory(), 0))
        tokens = sorted(counts.keys() - segmenter.reserved.keys(), key=lambda token: (-counts[token], token))
        # A count of 0 marks a token of the inventory, which `min_count` does not apply to.
        frequent = [token for token in tokens if counts[token] >= config.min_count or counts[token] == 0]
        kept = frequent[: config.max_vocabulary]
        left_out = set(tokens).difference(kept)
        return cls(config, segmenter, kept, complete=not any(counts[token] for token in left_out))

    def __len__(self) -> int:
        return len(self.tokens)

    def ids(self, tokens: Iterable[str]) -> list[int]:
        """Return the id of each token, which is `UNKNOWN` for one outside the vocabulary."""
        return list(map(self._ids.get, tokens, repeat(UNKNOWN)))

    def encode(self, text: str) -> list[int]:
        """Return the ids of a text's tokens, without a start or end token."""
        return self.ids(self.segmenter.split(text))

    def decode(self, ids: Iterable[int]) -> str:
        """Return the text that these ids spell."""
        return self.segmenter.join([self.tokens[index] for index in ids])

    def labels(self, text: str) -> list[str]:
        """Return a text's tokens as a person should see them. Unknown ones keep their spelling."""
        return list(map(self.segmenter.label, self.segmenter.split(text)))

    @cached_property
    def token_labels(self) -> list[str]:
        """Every token by its id, as a person should see it."""
        return list(map(self.segmenter.label, self.tokens))

    def as_json(self) -> dict[str, Any]:
        return {"tokens": self.vocabulary, "complete": self.complete, "learned": self.segmenter.learned}

    @classmethod
    def from_json(cls, config: SegmenterConfig, saved: dict[str, Any]) -> "Tokenizer":
        return cls(config, config.build(saved["learned"]), saved["tokens"], saved["complete"])


@dataclass(frozen=True)
class Tokenizers:
    """The tokenizers of a model's two sides, which turn an `Example` into ids.

        source ids:  source  [START  second source]  [features]  END
        target ids:  target  END

    A source that is a picture or a clip has no end token.

    Attributes:
        source: The tokenizer of the source and the second source.
        target: The tokenizer of the target. With a joint vocabulary, it is the same object as `source`.
        features: The id of each tag. These follow the source's ids, since the tag N is not the letter N.
        copies: Whether the model can copy unknown tokens. One that first stands at position i of the source then has
            the id `target_size` + i on both sides.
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
        """Learn the segmenters from a sample, and the vocabularies from all the examples.

        Args:
            config: The kind of tokens on each side.
            sample: The examples that the segmenters learn from.
            examples: All the training examples. They are gone through once.
            joint: Whether the target shares the source's tokenizer.
            copies: Whether the model can copy unknown tokens from the source.
            inherited: Another model's tokenizer, which is used for the source as it is.
        """
        source_texts = [example.source for example in sample]
        source_texts += [example.second_source for example in sample if example.second_source]
        target_texts = [example.target or "" for example in sample]
        if joint:
            source_texts += target_texts

        if inherited is None:
            source_segmenter = config.source.build(config.source.learn(source_texts))
        else:
            source_segmenter = inherited.segmenter
        source_counts: Counter[str] = Counter()
        if joint:
            target_segmenter = source_segmenter
            target_counts = source_counts
        else:
            target_segmenter = config.target.build(config.target.learn(target_texts))
            target_counts = Counter()

        features = set()
        for example in examples:
            source_counts.update(source_segmenter.split(example.source))
            if example.second_source:
                source_counts.update(source_segmenter.split(example.second_source))
            if not (joint and example.target == example.source):  # a text that is its own target counts once
                target_counts.update(target_segmenter.split(example.target or ""))
            features.update(split_features(example.features))

        source = inherited or Tokenizer.from_counts(config.source, source_segmenter, source_counts)
        target = source if joint else Tokenizer.from_counts(config.target, target_segmenter, target_counts)
        return cls(source, target, _feature_ids(sorted(features), source), copies)

    @property
    def source_size(self) -> int:
        """The number of ids on the source side, those of the features included."""
        return len(self.source) + len(self.features)

    @property
    def target_size(self) -> int:
        """The number of ids on the target side. A joint vocabulary has the features' ids on this side too."""
        if self.source is self.target:
            return self.source_size
        return len(self.target)

    @property
    def media_shape(self) -> MediaShape | None:
        return self.source.segmenter.media_shape

    @property
    def attachment(self) -> Attachment | None:
        return self.source.segmenter.attachment

    @property
    def never_output(self) -> list[int]:
        """The ids that no training target holds, and that a search must not choose."""
        ids = [PAD, START]
        if self.target.complete:
            ids.append(UNKNOWN)
        ids.extend(range(len(self.target), self.target_size))  # the features, in a joint vocabulary
        return ids

    def encode_source(self, example: Example) -> list[int]:
        """Return the ids of all that the encoder reads, laid out as the class describes."""
        ids = self._encode(example.source, self.source, example)
        if example.second_source:
            ids.append(START)
            ids += self._encode(example.second_source, self.source, example)
        if example.features:
            ids += [self.features.get(feature, UNKNOWN) for feature in split_features(example.features)]
        if self.media_shape is None:
            ids.append(END)
        return ids

    def encode_target(self, example: Example) -> list[int]:
        """Return the ids of the target and the end token. For an example without a target, that is only the latter."""
        ids = self._encode(example.target or "", self.target, example)
        ids.append(END)
        return ids

    def output_tokens(self, ids: Iterable[int], example: Example) -> list[str]:
        """Return the tokens of a model's output for an example. Copied tokens come back as its source has them."""
        vocabulary = self.target.tokens
        size = self.target_size
        source_tokens = self.source.segmenter.split(example.source) if self.copies else []
        tokens = []
        for index in ids:
            if index < size:
                tokens.append(vocabulary[index])
            else:
                tokens.append(source_tokens[index - size])
        return tokens

    def source_labels(self, example: Example) -> list[str]:
        """Return the label of each id that `encode_source` gives."""
        labels = self.source.labels(example.source)
        if example.second_source:
            labels.append(_BETWEEN_SOURCES)
            labels += self.source.labels(example.second_source)
        labels += split_features(example.features)
        if self.media_shape is None:
            labels.append(SPECIAL_LABELS[END])
        return labels

    def unknown(self, example: Example) -> list[str]:
        """Return the labels of an example's tokens, on either side, that have no id."""
        labels = [*self.source_labels(example), *self.target.labels(example.target or ""), SPECIAL_LABELS[END]]
        ids = self.encode_source(example) + self.encode_target(example)
        return [label for label, index in zip(labels, ids, strict=True) if index == UNKNOWN]

    def same_as(self, other: "Tokenizers") -> bool:
        """Return whether both have the same settings and vocabularies, and so give the same ids for any example."""
        same_configs = self.source.config == other.source.config and self.target.config == other.target.config
        return same_configs and self.as_json() == other.as_json()

    def as_json(self) -> dict[str, Any]:
        """Return the content of tokenizers.json. Its target is null for a joint vocabulary."""
        saved: dict[str, Any] = {"source": self.source.as_json(), "target": None, "features": list(self.features)}
        if self.target is not self.source:
            saved["target"] = self.target.as_json()
        if self.copies:
            saved["copies"] = True
        return saved

    @classmethod
    def from_json(cls, config: TokensConfig, saved: dict[str, Any]) -> "Tokenizers":
        source = Tokenizer.from_json(config.source, saved["source"])
        target = source
        if saved["target"] is not None:
            target = Tokenizer.from_json(config.target, saved["target"])
        return cls(source, target, _feature_ids(saved["features"], source), saved.get("copies", False))

    def _encode(self, text: str, tokenizer: Tokenizer, example: Example) -> list[int]:
        """Return the ids of one of an example's texts. With `copies`, unknown tokens point into its source."""
        if not self.copies:
            return tokenizer.encode(text)

        # A model that copies has a joint vocabulary, so the source's tokenizer serves both sides.
        tokens = self.source.segmenter.split(text)
        ids = self.source.ids(tokens)
        if UNKNOWN not in ids:
            return ids
        copy_ids: dict[str, int] = {}
        for copy_id, token in enumerate(self.source.segmenter.split(example.source), self.target_size):
            copy_ids.setdefault(token, copy_id)
        for position, token in enumerate(tokens):
            if ids[position] == UNKNOWN:
                ids[position] = copy_ids.get(token, UNKNOWN)
        return ids


def _feature_ids(features: Sequence[str], source: Tokenizer) -> dict[str, int]:
    return {feature: index for index, feature in enumerate(features, len(source))}
