"""A label is a target of one token."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, final

from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.predictor import Units
from seqlens.data.tokens.segmenters import Segmenter, SegmenterConfig

_MANY_LABELS = 20


@final
class Labels(Segmenter):
    def split(self, text: str) -> list[str]:
        return [text] if text else []

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class LabelsConfig(SegmenterConfig):
    """The whole target is one token, whatever it holds."""

    kind: str = "labels"
    units: ClassVar[Units] = "labels"
    sides: ClassVar[tuple[str, ...]] = ("target",)

    def check(self, sets: Mapping[str, Iterable[Example]], learned: str = "") -> None:
        name, examples = next(iter(sets.items()))
        counts = Counter(example.target for example in examples)
        if len(counts) > max(_MANY_LABELS, counts.total() / 2):
            log.warning(
                f"{name} has {len(counts):,} distinct labels in {counts.total():,} examples. "
                "If its labels are in another column, choose that with --target."
            )

    def build(self, learned: str) -> Segmenter:
        return Labels()
