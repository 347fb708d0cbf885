"""The tokens of a classifier, whose target is a single label."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, final

from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import reading_option
from seqlens.core.predictor import Units
from seqlens.data.tokens.segmenters import Segmenter, SegmenterConfig

_MANY_LABELS = 20


@final
class Labels(Segmenter):
    """Makes the whole text one token."""

    def split(self, text: str) -> list[str]:
        if not text:
            return []
        return [text]

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class LabelsConfig(SegmenterConfig):
    """The whole target is one token, whatever it holds."""

    kind: str = "labels"
    units: ClassVar[Units] = "labels"
    sides: ClassVar[tuple[str, ...]] = ("target",)

    def check(self, sets: Mapping[str, Iterable[Example]], learned: str = "") -> None:
        """Warn if most training examples have a label of their own, since the column is then likely the wrong one."""
        name, examples = next(iter(sets.items()))
        counts = Counter(example.target for example in examples)
        if len(counts) > max(_MANY_LABELS, counts.total() / 2):
            log.warning(
                f"{name} has {len(counts):,} distinct labels in {counts.total():,} examples. "
                f"If its labels are in another column, choose that with {reading_option('target')}."
            )

    def build(self, learned: str) -> Segmenter:
        return Labels()
