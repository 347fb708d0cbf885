"""All that a report shows, as numbers and plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from seqlens.analysis.heads.alignment import Aligner
from seqlens.analysis.heads.head import Head, HeadId
from seqlens.analysis.heads.measure import HeadMeasurements
from seqlens.analysis.heads.word_pairs import Step
from seqlens.analysis.interventions.ablation import AblationResults
from seqlens.core.hooks import Site
from seqlens.core.predictor import Units
from seqlens.core.sections import Section
from seqlens.metrics.evaluation import Evaluation
from seqlens.metrics.scores import main_metric
from seqlens.report.attention_data import PackedMap
from seqlens.report.format import head_name, source_text
from seqlens.report.outcomes import CommonError, Outcome

_SITES_AS_DATA_FLOWS: tuple[Site, ...] = ("encoder", "cross", "decoder")
_COVER_WORDS = 22


@dataclass(frozen=True)
class HeadAnalysis:
    """What was learned from inside a model."""

    measurements: HeadMeasurements
    follows_references: bool
    left_out: int  # examples that could not be traced
    first_left_out: str | None  # where the first is, and why
    aligners: list[Aligner]
    ablations: AblationResults | None

    @cached_property
    def by_id(self) -> dict[HeadId, Head]:
        return {head.id: head for head in self.measurements.heads}

    @cached_property
    def first_head(self) -> Head:
        """The head that is shown first: the best at linking words, or else the steadiest and sharpest, sinks last."""

        def clarity(head: Head) -> tuple[bool, bool, float, float]:
            steadiness = abs((head.patterns.forward or 0) - (head.patterns.backward or 0))
            sharpness = (head.patterns.focus or 0) * (steadiness + 0.1)
            return head.site == "cross", head.label != "sink", head.patterns.in_order or 0, sharpness

        return self.by_id[self.aligners[0].head] if self.aligners else max(self.measurements.heads, key=clarity)

    @property
    def cover_heads(self) -> dict[HeadId, Step]:
        """Those that the opening picture averages."""
        return {aligner.head: aligner.step for aligner in self.aligners} or {self.first_head.id: "writing"}

    @property
    def cover_name(self) -> str:
        heads = len(self.cover_heads)
        return f"the {heads} heads that link words best" if heads > 1 else head_name(self.first_head)

    def step_of(self, head: Head) -> Step:
        """Whether the head's weights go better with the token being written, or with the one just read."""
        return self.cover_heads.get(head.id, head.word_pairs.step)


@dataclass(frozen=True)
class ShownExample:
    group: str
    outcome: Outcome
    map: PackedMap | None = None


@dataclass(frozen=True)
class Content:
    title: str
    facts: Mapping[str, str]
    source_units: Units
    target_units: Units
    prefix: str
    evaluation: Evaluation | None
    outcomes: list[Outcome]  # of every input that was decoded, apart from the user's own texts
    study: HeadAnalysis | None  # None for a model that cannot be traced
    examples: list[ShownExample]
    errors: list[CommonError]
    history: Sequence[Mapping[str, Any]]
    sections: Sequence[Section]

    @property
    def heads(self) -> list[Head]:
        return [] if self.study is None else self.study.measurements.heads

    @property
    def traced(self) -> int:
        """How many inputs the heads were measured on."""
        return 0 if self.study is None else len(self.study.measurements.traced)

    @property
    def ablations(self) -> AblationResults | None:
        return None if self.study is None else self.study.ablations

    @property
    def grids(self) -> dict[Site, list[list[Head]]]:
        """For each site that has heads, its layers from the bottom up."""
        grids: dict[Site, dict[int, list[Head]]] = {site: {} for site in _SITES_AS_DATA_FLOWS}
        for head in self.heads:
            grids[head.site].setdefault(head.layer, []).append(head)
        return {site: list(layers.values()) for site, layers in grids.items() if layers}

    @property
    def is_audio(self) -> bool:
        return any(head.patterns.on_padding is not None for head in self.heads)

    @property
    def main_metric(self) -> str:
        if self.is_audio:
            return "edit_error"
        if self.evaluation is not None and "accuracy" not in self.evaluation.scores:
            return "perplexity"
        return main_metric(self.evaluation.scores if self.evaluation else (), self.target_units)

    @property
    def merges_words(self) -> bool:
        return self.target_units == "words" and (self.is_audio or self.source_units == "words")

    @cached_property
    def cover_example(self) -> ShownExample | None:
        """The first example that is short enough to be drawn whole in a small picture."""

        def fits(packed: PackedMap) -> bool:
            sides = [side for side in (packed.source, packed.outputs) if side.seconds is None]
            units = [side.groups if self.merges_words else range(len(side.labels)) for side in sides]
            shown = [
                {unit for unit, is_special in zip(of_side, side.special, strict=True) if not is_special}
                for of_side, side in zip(units, sides, strict=True)
            ]
            return all(0 < len(each) <= _COVER_WORDS for each in shown)

        if self.study is None or not self.heads or self.study.first_head.site != "cross":
            return None
        return next((example for example in self.examples if example.map is not None and fits(example.map)), None)

    def source_text(self, source: str) -> str:
        """As it is shown."""
        return source_text(source, self.source_units).removeprefix(self.prefix)
