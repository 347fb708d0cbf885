"""Compares outputs with their references: where they differ, which errors recur, and which examples to show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median

from rapidfuzz.distance import Levenshtein

from seqlens.core.examples import Example, Prediction
from seqlens.core.predictor import Units
from seqlens.metrics.units import as_read, nearest_reference, split_units

_EXAMPLES_PER_GROUP = 5
_MAX_COMMON_ERRORS = 10
_TOKENS_OF_DOUBT = 3
# How far the length of an output must be from its reference's: in tokens, and as a share of the reference.
_MIN_LENGTH_GAP = 3
_MIN_MISSING_SHARE = 0.15
_MIN_SURPLUS_SHARE = 0.3

Spans = list[tuple[str, bool]]  # the pieces of a text, each with whether it differs from the other text
Edit = tuple[str | None, str | None]  # the reference's token and the output's, with None on a side that has none


@dataclass(frozen=True)
class Outcome:
    """The model's prediction for one input, beside that input's references."""

    example: Example
    references: list[str]
    prediction: Prediction
    units: Units
    keeps_layout: bool = False  # as in `Scoring`

    @cached_property
    def output(self) -> str:
        """The best output, in the form that is scored."""
        return as_read(self.prediction.text, self.keeps_layout)

    @cached_property
    def reference(self) -> str | None:
        """The reference that is nearest to the output, or None if there are no references."""
        if not self.references:
            return None
        return nearest_reference(self.output, self.references, self.units)[0]

    @cached_property
    def edit_units(self) -> Units:
        """What the edits count. Where only the spacing is wrong, words would show no edit, so they count characters."""
        if self.reference is None or self.reference == self.output:
            return self.units
        if split_units(self.output, self.units) == split_units(self.reference, self.units):
            return "characters"
        return self.units

    @cached_property
    def reference_tokens(self) -> list[str]:
        return split_units(self.reference or "", self.edit_units)

    @cached_property
    def output_tokens(self) -> list[str]:
        return split_units(self.output, self.edit_units)

    @cached_property
    def edits(self) -> list[Edit]:
        """The fewest substitutions, insertions and deletions that turn the reference into the output."""
        if self.reference is None:
            return []
        edits: list[Edit] = []
        for edit in Levenshtein.editops(self.reference_tokens, self.output_tokens):
            if edit.tag == "insert":
                edits.append((None, self.output_tokens[edit.dest_pos]))
            elif edit.tag == "delete":
                edits.append((self.reference_tokens[edit.src_pos], None))
            else:
                edits.append((self.reference_tokens[edit.src_pos], self.output_tokens[edit.dest_pos]))
        return edits

    @property
    def unlikeness(self) -> float:
        """The share of the two texts' tokens that have no equal in the other text, wherever they stand."""
        output = Counter(self.output_tokens)
        reference = Counter(self.reference_tokens)
        return 1 - 2 * (output & reference).total() / max(output.total() + reference.total(), 1)

    @property
    def stops_early(self) -> bool:
        """Whether the output is far shorter than its reference."""
        missing = len(self.reference_tokens) - len(self.output_tokens)
        return missing >= max(_MIN_LENGTH_GAP, _MIN_MISSING_SHARE * len(self.reference_tokens))

    @property
    def loops(self) -> bool:
        """Whether the output is far longer than its reference, mostly by runs of tokens that it has written before."""
        surplus = len(self.output_tokens) - len(self.reference_tokens)
        if surplus < max(_MIN_LENGTH_GAP, _MIN_SURPLUS_SHARE * len(self.reference_tokens)):
            return False
        return 2 * (_count_repeats(self.output_tokens) - _count_repeats(self.reference_tokens)) >= surplus

    @property
    def has_several_lines(self) -> bool:
        """Whether the output or the reference has a layout to show, as code does."""
        return "\n" in self.output or "\n" in (self.reference or "")

    @property
    def mean_log_prob(self) -> float:
        """The mean log-probability of the output's tokens and the end token."""
        best = self.prediction.candidates[0]
        return best.log_prob / (len(best.tokens) + 1)

    def marked(self) -> tuple[Spans, Spans]:
        """Return the output and the reference, each cut into spans that agree with the other or differ from it."""
        if self.reference is None:
            return [(self.output, False)], []
        reference, output = marked_differences(self.reference, self.output, self.reference_tokens, self.output_tokens)
        return output, reference


def marked_differences(
    first: str, second: str, first_tokens: list[str], second_tokens: list[str]
) -> tuple[Spans, Spans]:
    """Cut each of two texts into spans that agree with the other or differ from it, given their tokens."""
    blocks = Levenshtein.opcodes(first_tokens, second_tokens)
    first_runs = [(first_tokens[block.src_start : block.src_end], block.tag) for block in blocks]
    second_runs = [(second_tokens[block.dest_start : block.dest_end], block.tag) for block in blocks]
    return _spans(first, first_runs), _spans(second, second_runs)


def _count_repeats(tokens: Sequence[str]) -> int:
    pairs = list(pairwise(tokens))
    return len(pairs) - len(set(pairs))


def _spans(text: str, runs: Sequence[tuple[list[str], str]]) -> Spans:
    """Cut a text at the ends of runs of its tokens, each with its kind of edit. The text's own spacing is kept."""
    spans: Spans = []
    end = 0
    for tokens, kind in runs:
        if not any(tokens):
            continue
        start = text.index(tokens[0], end)
        if start > end:
            spans.append((text[end:start], False))
        for token in tokens:
            end = text.index(token, end) + len(token)
        spans.append((text[start:end], kind != "equal"))
    return spans


@dataclass(frozen=True)
class CommonError:
    """An edit that the outputs make, with how often they make it."""

    reference: str | None  # None where the model added a token
    output: str | None  # None where the model left a token out
    count: int
    instance: Outcome  # the output that shows the error most plainly


def common_errors(outcomes: Sequence[Outcome]) -> list[CommonError]:
    """Return the commonest edits between the references and the outputs, from the commonest down."""
    answered = [outcome for outcome in outcomes if outcome.prediction.candidates]
    counts: Counter[Edit] = Counter()
    for outcome in answered:
        counts.update(outcome.edits)

    errors = []
    for edit, count in counts.most_common(_MAX_COMMON_ERRORS):
        instances = [outcome for outcome in answered if edit in outcome.edits]
        plainest = min(instances, key=lambda outcome: (len(outcome.edits), len(outcome.reference_tokens)))
        reference, output = edit
        errors.append(CommonError(reference, output, count, plainest))
    return errors


def choose_examples(shuffled: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    """Choose the examples to show, grouped under their headings. No example is chosen twice.

    The best and the worst are shown, and some at random so that the extremes are not taken for the rule. Without
    references, the model's confidence decides what is best.
    """
    answered = [outcome for outcome in shuffled if outcome.prediction.candidates]
    if not answered:
        return {}
    with_references = [outcome for outcome in answered if outcome.references]
    median_length = median(len(outcome.example.source) for outcome in answered)

    def rank(outcome: Outcome) -> tuple[float, bool, float]:
        # Without the added tokens, one slip in a short output would be as bad as a long output with nothing right.
        error_rate = len(outcome.edits) / (len(outcome.reference_tokens) + _TOKENS_OF_DOUBT)
        # The shortest inputs are the easiest, and their maps show the least.
        is_trivial = bool(with_references) and len(outcome.example.source) < median_length
        return error_rate, is_trivial, -outcome.mean_log_prob

    ranked = sorted(with_references or answered, key=rank)
    size = min(_EXAMPLES_PER_GROUP, len(ranked) // 2)
    best = ranked[:size]
    worst = ranked[::-1][:size]
    if with_references:
        worst = [outcome for outcome in worst if outcome.edits]  # a right output is never called the worst
    taken = {id(outcome) for outcome in best + worst}
    others = [outcome for outcome in answered if id(outcome) not in taken]
    at_random = others[:_EXAMPLES_PER_GROUP]

    if with_references:
        groups = {"Best": best, "At random": at_random, "Worst": worst}
    else:
        groups = {"Most confident": best, "At random": at_random, "Least confident": worst}
    return {heading: outcomes for heading, outcomes in groups.items() if outcomes}
