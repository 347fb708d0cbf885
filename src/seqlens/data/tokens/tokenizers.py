"""The pair of tokenizers that a model carries, which turn an example into ids."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from seqlens.core.constants import END, PAD, SPECIAL_LABELS, START, UNKNOWN
from seqlens.core.examples import Example
from seqlens.core.media_shape import MediaShape
from seqlens.data.tokens.leading_zeros import always_have_leading_zeros, have_lone_digits, with_leading_zeros
from seqlens.data.tokens.segmenters import Attachment, Segmenter
from seqlens.data.tokens.tokenizer import Tokenizer
from seqlens.data.tokens.twins import Reading, Twin, TwinReader

if TYPE_CHECKING:
    from seqlens.data.tokens.config import TokensConfig
    from seqlens.data.tokens.kinds import SegmenterConfig

_FEATURE = re.compile(r"[^;|,\s]+")
_BETWEEN_SOURCES = "⟨and⟩"
_RELATED = "⟨related⟩"


def related_tag(number: int) -> str:
    """Return the feature that marks the examples of a set of related pairs in training."""
    return f"{_RELATED}{number}"


def split_features(features: str | None) -> list[str]:
    """Return the tags in a cell of features: "V;PST" gives "V" and "PST"."""
    if not features:
        return []
    return _FEATURE.findall(features)


@dataclass(frozen=True)
class Tokenizers:
    """The tokenizers of a model's two sides, which turn an `Example` into ids.

        source ids:  source  [START  second source]  [features]  END
        target ids:  target  END

    A source that is a picture or a clip has no end token.

    Attributes:
        source: The tokenizer of the source and the second source.
        target: The tokenizer of the target. With a joint vocabulary and the same kind of tokens, it is `source`.
        features: The id of each tag. These follow the source's ids, since the tag N is not the letter N.
        copies: Whether the model can copy unknown tokens. One that first stands at position i of the source then has
            the id `target_size` + i on both sides.
        joint: Whether both sides have one vocabulary. They may still cut their texts in different ways.
        leading_zeros: Whether a source's 5 is read as 05, since that is all that training showed.
        allows_twins: Whether an unknown token of a source may be read as its known twin.
    """

    source: Tokenizer
    target: Tokenizer
    features: dict[str, int]
    copies: bool = False
    joint: bool = False
    leading_zeros: bool = False
    allows_twins: bool = True

    @classmethod
    def fit(
        cls,
        config: "TokensConfig",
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
            joint: Whether the target shares the source's vocabulary.
            copies: Whether the model can copy unknown tokens from the source.
            inherited: Another model's tokenizer, which is used for the source as it is.
        """
        source_texts = _source_texts(sample)
        target_texts = [example.target or "" for example in sample]
        shares_segmenter = joint and config.source == config.target
        reads_other_text = config.source.units != "files" and source_texts != target_texts
        leading_zeros = reads_other_text and always_have_leading_zeros(source_texts)
        if shares_segmenter:
            source_texts += target_texts

        if inherited is None:
            source_segmenter = config.source.build(config.source.learn(source_texts))
        else:
            source_segmenter = inherited.segmenter
        target_segmenter = source_segmenter
        if not shares_segmenter:
            target_segmenter = config.target.build(config.target.learn(target_texts))
        source_counts, target_counts, features = _count_tokens(examples, source_segmenter, target_segmenter)

        if joint:
            segmenters = (source_segmenter, target_segmenter)
            source, target = _joint_tokenizers(config.source, config.target, *segmenters, source_counts, target_counts)
        else:
            source = inherited or Tokenizer.from_counts(config.source, source_segmenter, source_counts)
            target = Tokenizer.from_counts(config.target, target_segmenter, target_counts)
        return cls(source, target, _feature_ids(sorted(features), source), copies, joint, leading_zeros)

    def for_fine_tuning(self, sample: Sequence[Example]) -> "Tokenizers":
        """Return the tokenizers for training on other data. If that has a 5, it is no longer read as 05."""
        if self.leading_zeros and have_lone_digits(_source_texts(sample)):
            return replace(self, leading_zeros=False)
        return self

    def extended(self, sample: Sequence[Example], examples: Iterable[Example]) -> "Tokenizers":
        """Return tokenizers that also know the tokens and features of more examples, which are given as for `fit`.

        Every token keeps its id. The features keep their order, but their ids move up to make room for new tokens.
        """
        source_texts = _source_texts(sample)
        target_texts = [example.target or "" for example in sample]
        if self.source is self.target:
            source_segmenter = target_segmenter = self.source.segmenter_for(source_texts + target_texts)
        else:
            source_segmenter = self.source.segmenter_for(source_texts)
            target_segmenter = self.target.segmenter_for(target_texts)
        source_counts, target_counts, features = _count_tokens(examples, source_segmenter, target_segmenter)

        if self.joint:
            configs = (self.source.config, self.target.config)
            source_counts.update(dict.fromkeys(self.source.known, 0))
            segmenters = (source_segmenter, target_segmenter)
            source, target = _joint_tokenizers(*configs, *segmenters, source_counts, target_counts, self.target)
        else:
            source = Tokenizer.from_counts(self.source.config, source_segmenter, source_counts, self.source)
            target = Tokenizer.from_counts(self.target.config, target_segmenter, target_counts, self.target)
        all_features = [*self.features, *sorted(features - self.features.keys())]
        return replace(self, source=source, target=target, features=_feature_ids(all_features, source))

    @property
    def source_size(self) -> int:
        """The number of ids on the source side, those of the features included."""
        return len(self.source) + len(self.features)

    @property
    def target_size(self) -> int:
        """The number of ids on the target side. A joint vocabulary has the features' ids on this side too."""
        if self.joint:
            return self.source_size
        return len(self.target)

    @property
    def user_features(self) -> list[str]:
        """The tags that the user's inputs have, without those of related pairs."""
        return [feature for feature in self.features if not feature.startswith(_RELATED)]

    @property
    def reads_features(self) -> bool:
        """Whether the user's inputs have features. The tags of related pairs do not count."""
        return not all(feature.startswith(_RELATED) for feature in self.features)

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

    def read(self, text: str) -> Reading:
        """Cut a source, or a second source, into the tokens that the model reads."""
        if not self.leading_zeros:
            return self._read_tokens(text)
        padded, changes = with_leading_zeros(text)
        reading = self._read_tokens(padded)
        return reading._replace(twins=[*changes, *reading.twins])

    def twins(self, example: Example) -> list[Twin]:
        """Return what is read as a known twin in an example's sources, each with that twin."""
        twins = list(self.read(example.source).twins)
        if example.second_source:
            twins += self.read(example.second_source).twins
        return twins

    def encode_source(self, example: Example) -> list[int]:
        """Return the ids of all that the encoder reads, laid out as the class describes."""
        ids = self._ids(self.read(example.source).tokens, self.source, example)
        if example.second_source:
            ids.append(START)
            ids += self._ids(self.read(example.second_source).tokens, self.source, example)
        if example.features:
            ids += [self.features.get(feature, UNKNOWN) for feature in split_features(example.features)]
        if self.media_shape is None:
            ids.append(END)
        return ids

    def encode_target(self, example: Example) -> list[int]:
        """Return the ids of the target and the end token. For an example without a target, that is only the latter."""
        return [*self.output_ids(self.target.segmenter.split(example.target or ""), example), END]

    def output_ids(self, tokens: Sequence[str], example: Example) -> list[int]:
        """Return the ids of some tokens of an output for an example."""
        return self._ids(tokens, self.target, example)

    def output_tokens(self, ids: Iterable[int], example: Example) -> list[str]:
        """Return the tokens of a model's output for an example. Copied tokens come back as its source has them."""
        vocabulary = self.target.tokens
        size = self.target_size
        source_tokens = self.read(example.source).typed if self.copies else []
        tokens = []
        for index in ids:
            if index < size:
                tokens.append(vocabulary[index])
            else:
                tokens.append(source_tokens[index - size])
        return tokens

    def source_labels(self, example: Example) -> list[str]:
        """Return the label of each id that `encode_source` gives."""
        label = self.source.segmenter.label
        labels = list(map(label, self.read(example.source).typed))
        if example.second_source:
            labels.append(_BETWEEN_SOURCES)
            labels += map(label, self.read(example.second_source).typed)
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
        """Return the content of tokenizers.json. Its target is null where both sides have one tokenizer."""
        saved: dict[str, Any] = {"source": self.source.as_json(), "target": None, "features": list(self.features)}
        if self.target is not self.source:
            saved["target"] = self.target.as_json()
            if self.joint:
                saved["joint"] = True
        if self.leading_zeros:
            saved["leading_zeros"] = True
        if self.copies:
            saved["copies"] = True
        return saved

    @classmethod
    def from_json(cls, config: "TokensConfig", saved: dict[str, Any]) -> "Tokenizers":
        source = Tokenizer.from_json(config.source, saved["source"])
        target = source
        if saved["target"] is not None:
            target = Tokenizer.from_json(config.target, saved["target"])
        return cls(
            source,
            target,
            _feature_ids(saved["features"], source),
            copies=saved.get("copies", False),
            joint=saved.get("joint", target is source),
            leading_zeros=saved.get("leading_zeros", False),
        )

    @cached_property
    def _twin_reader(self) -> TwinReader | None:
        # A model that copies passes an unknown token on as it is, unless its target is written in other tokens.
        passes_on = self.copies and self.source is self.target
        if passes_on or not self.allows_twins or self.source.config.units == "files":
            return None
        return TwinReader(self.source.segmenter, self.source.known)

    def _read_tokens(self, text: str) -> Reading:
        if self._twin_reader is None:
            tokens = self.source.segmenter.split(text)
            return Reading(tokens, tokens, text)
        return self._twin_reader.read(text)

    def _ids(self, tokens: Sequence[str], tokenizer: Tokenizer, example: Example) -> list[int]:
        """Return the ids of some of an example's tokens. With `copies`, unknown tokens point into its source."""
        ids = tokenizer.ids(tokens)
        if not self.copies or UNKNOWN not in ids:
            return ids
        copy_ids: dict[str, int] = {}
        for copy_id, token in enumerate(self.read(example.source).tokens, self.target_size):
            copy_ids.setdefault(token, copy_id)
        for position, token in enumerate(tokens):
            if ids[position] == UNKNOWN:
                ids[position] = copy_ids.get(token, UNKNOWN)
        return ids


def _source_texts(examples: Sequence[Example]) -> list[str]:
    texts = [example.source for example in examples]
    return texts + [example.second_source for example in examples if example.second_source]


def _count_tokens(
    examples: Iterable[Example], source_segmenter: Segmenter, target_segmenter: Segmenter
) -> tuple[Counter[str], Counter[str], set[str]]:
    """Return the counts of the sources' tokens, those of the targets' tokens, and the features."""
    shares_segmenter = source_segmenter is target_segmenter
    source_counts: Counter[str] = Counter()
    target_counts: Counter[str] = Counter()
    features = set()
    for example in examples:
        source_counts.update(source_segmenter.split(example.source))
        if example.second_source:
            source_counts.update(source_segmenter.split(example.second_source))
        if not (shares_segmenter and example.target == example.source):  # a text that is its own target counts once
            target_counts.update(target_segmenter.split(example.target or ""))
        features.update(split_features(example.features))
    return source_counts, target_counts, features


def _joint_tokenizers(
    source_config: "SegmenterConfig",
    target_config: "SegmenterConfig",
    source_segmenter: Segmenter,
    target_segmenter: Segmenter,
    source_counts: Counter[str],
    target_counts: Counter[str],
    base: Tokenizer | None = None,
) -> tuple[Tokenizer, Tokenizer]:
    """Return the tokenizers of the source and the target over one vocabulary, which has the target's limits."""
    source_counts.update(dict.fromkeys(source_segmenter.inventory(), 0))
    counts = source_counts.copy()
    counts.update(target_counts)
    target = Tokenizer.from_counts(target_config, target_segmenter, counts, base)
    if source_segmenter is target_segmenter:
        return target, target
    # That B is a phone does not make it a letter that the encoder has seen.
    foreign = [token for token in target.vocabulary if token not in source_counts]
    return Tokenizer(source_config, source_segmenter, target.vocabulary, target.complete, foreign), target


def _feature_ids(features: Sequence[str], source: Tokenizer) -> dict[str, int]:
    return {feature: index for index, feature in enumerate(features, len(source))}
