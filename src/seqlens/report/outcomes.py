"""Outputs beside their references: where they differ, which errors recur, and which examples to show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from rapidfuzz.distance import Levenshtein

from seqlens.core.examples import Example, Prediction
from seqlens.core.predictor import Units
from seqlens.metrics.scores import nearest_reference, split_units

_SHOWN_OF_EACH_KIND = 5
_COMMON_ERRORS = 10

Spans = list[tuple[str, bool]]  # pieces of a text, and whether each differs from the other text


@dataclass(frozen=True)
class Outcome:
    """What the model made of one input."""

    example: Example
    references: list[str]
    prediction: Prediction
    units: Units

    @cached_property
    def reference(self) -> str | None:
        """The one nearest to the output."""
        return nearest_reference(self.prediction.text, self.references, self.units)[0] if self.references else None

    @cached_property
    def reference_tokens(self) -> list[str]:
        return split_units(self.reference or "", self.units)

    @cached_property
    def output_tokens(self) -> list[str]:
        return split_units(self.prediction.text, self.units)

    @cached_property
    def edits(self) -> list[tuple[str | None, str | None]]:
        """Each edit as the reference's token and the output's, with None on the side that lacks one."""
        if self.reference is None:
            return []
        return [
            (
                None if edit.tag == "insert" else self.reference_tokens[edit.src_pos],
                None if edit.tag == "delete" else self.output_tokens[edit.dest_pos],
            )
            for edit in Levenshtein.editops(self.reference_tokens, self.output_tokens)
        ]

    @property
    def confidence(self) -> float:
        """The mean log-probability of the output's tokens and the end token."""
        best = self.prediction.candidates[0]
        return best.log_prob / (len(best.tokens) + 1)

    def marked(self) -> tuple[Spans, Spans]:
        """The output and the reference, with their differences marked."""
        if self.reference is None:
            return [(self.prediction.text, False)], []
        separator = "" if self.units == "characters" else " "
        output: Spans = []
        reference: Spans = []
        for block in Levenshtein.opcodes(self.reference_tokens, self.output_tokens):
            for spans, tokens in (
                (output, self.output_tokens[block.dest_start : block.dest_end]),
                (reference, self.reference_tokens[block.src_start : block.src_end]),
            ):
                if tokens and spans and separator:
                    spans.append((separator, False))
                if tokens:
                    spans.append((separator.join(tokens), block.tag != "equal"))
        return output, reference


@dataclass(frozen=True)
class CommonError:
    reference: str | None
    output: str | None
    count: int
    instance: Outcome


def common_errors(outcomes: Sequence[Outcome]) -> list[CommonError]:
    """The commonest edits, each with the output that shows it most plainly."""
    answered = [outcome for outcome in outcomes if outcome.prediction.candidates]
    counts = Counter(edit for outcome in answered for edit in outcome.edits)
    plainest_first = sorted(answered, key=lambda outcome: (len(outcome.edits), len(outcome.reference_tokens)))
    return [
        CommonError(*edit, count, next(outcome for outcome in plainest_first if edit in outcome.edits))
        for edit, count in counts.most_common(_COMMON_ERRORS)
    ]


def choose_examples(shuffled: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    """Both extremes, and some at random so that the extremes are not taken for the rule. None is chosen twice."""
    answered = [outcome for outcome in shuffled if outcome.prediction.candidates]
    if not answered:
        return {}
    judged = [outcome for outcome in answered if outcome.references]
    usual_length = median(len(outcome.example.source) for outcome in answered)

    def rank(outcome: Outcome) -> tuple[float, bool, float]:
        error_rate = len(outcome.edits) / max(len(outcome.reference_tokens), 1)
        # The shortest inputs are the easiest, and their maps show the least.
        is_trivial = bool(judged) and len(outcome.example.source) < usual_length
        return error_rate, is_trivial, -outcome.confidence

    ranked = sorted(judged or answered, key=rank)
    size = min(_SHOWN_OF_EACH_KIND, len(ranked) // 2)
    best = ranked[:size]
    worst = [outcome for outcome in ranked[::-1][:size] if outcome.edits or not judged]
    taken = {id(outcome) for outcome in best + worst}
    at_random = [outcome for outcome in answered if id(outcome) not in taken][:_SHOWN_OF_EACH_KIND]
    names = ("Best", "At random", "Worst") if judged else ("Most confident", "At random", "Least confident")
    return {name: chosen for name, chosen in zip(names, (best, at_random, worst), strict=True) if chosen}
