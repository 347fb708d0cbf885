"""`Explanation`, and the steps that build one: decode a sample, analyse the model, and gather the report's content."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from seqlens.analysis.decomposition.terms import example_maps
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.option_names import by_interface, option
from seqlens.core.predictor import Predictor, Reporter, TextModel, Traceable, Units
from seqlens.inference.diagnostics import Diagnostics
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.evaluation import Evaluation
from seqlens.metrics.units import length_units
from seqlens.report.attention_data import pack_maps
from seqlens.report.content import Content, HeadAnalysis, ShownExample
from seqlens.report.figures.curves import draw_figures
from seqlens.report.outcomes import Outcome, choose_examples, common_errors
from seqlens.report.page import notebook_frame, render_page
from seqlens.report.save import summary, write_report
from seqlens.report.sections.advice import advice_sections
from seqlens.report.sections.alignment import alignment_sections
from seqlens.report.sections.confidence import confidence_sections
from seqlens.report.sections.states import dynamics_sections
from seqlens.workflows.explain.advice import find_advice
from seqlens.workflows.explain.measure import (
    ExplainOptions,
    analyze_heads,
    check_interventions,
    dynamics_for_report,
    trace_examples,
)
from seqlens.workflows.explain.sample import (
    Sample,
    decode,
    sample_along_outputs,
    sample_along_references,
    with_output_as_target,
)
from seqlens.workflows.explain.views import view_sections
from seqlens.workflows.explain.views.base import ViewData

_QUICK_PLAN = ExplainOptions()


class Explanation:
    """The result of `seqlens.explain`: what a model and each of its attention heads do on some examples.

    In a notebook it shows itself as the HTML report. `summary` and `heads` give the measurements as plain data, and
    `save` writes everything to a folder. It is made by `seqlens.explain`, and not by calling this class.
    """

    def __init__(self, content: Content) -> None:
        self._content = content

    @cached_property
    def summary(self) -> dict[str, Any]:
        """All measurements as plain data, the same as in summary.json.

        Among the keys are "findings" (the report's opening sentences), "scores", "heads" and "interventions". The
        manual describes them all.
        """
        return summary(self._content)

    @property
    def heads(self) -> list[dict[str, Any]]:
        """One dictionary for each attention head, as under "heads" in `summary`. It is empty without attention.

        "site", "layer" and "head" say which head it is. "label" is "positional", "lexical", "contextual", "sink",
        "mixed" or None. "shares" maps a query component and a key component to that term's share of the score.
        """
        return self.summary["heads"]

    @entry_point
    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write report.html, summary.json and figures/*.svg.

        Args:
            folder: Where to write. It is made if need be. An earlier report in it is replaced, and other files stay.

        Returns:
            The path of report.html.
        """
        return write_report(Path(folder).expanduser(), self._page, self.summary, self._figures)

    def __repr__(self) -> str:
        return f"<Explanation of {len(self.heads)} attention heads on {self._content.traced} examples>"

    @entry_point
    def _repr_html_(self) -> str:
        return notebook_frame("seqlens report", self._page, has_scripts=True)

    @cached_property
    def _figures(self) -> dict[str, str]:
        return draw_figures(self._content)

    @cached_property
    def _page(self) -> str:
        return render_page(self._content, self._figures)


def build_explanation(
    model: Predictor,
    examples: Sequence[Example],
    *,
    texts: Sequence[Example] = (),
    limit: int = 1000,
    plan: ExplainOptions = _QUICK_PLAN,
    evaluation: Evaluation | None = None,
    history: Sequence[Mapping[str, Any]] = (),
    facts: Mapping[str, str] | None = None,
    title: str = "",
) -> Explanation:
    """Decode a sample of the examples, run every analysis that applies to the model, and gather the results.

    Args:
        model: Any predictor. Its heads are measured if it is `Traceable`.
        examples: The data to sample from.
        texts: The user's own inputs. They are shown first, and enter no measurement unless there are no `examples`.
        limit: The most distinct inputs to measure on.
        plan: How much to measure.
        evaluation: An evaluation of `examples` that exists already. Nothing is then decoded again, and the scores and
            errors are those of all its inputs.
        history: The rows of the training log, for the curves.
        facts: Labels and values that describe the model.
        title: The heading of the report.
    """
    _check_request(model, examples or texts, limit, plan)
    if plan.along_references:
        sample = sample_along_references(model, examples, limit, plan.scored, plan.prefix, plan.confidence)
    else:
        sample = sample_along_outputs(model, examples or texts, limit, evaluation, plan.prefix, plan.confidence)

    user_outcomes = decode(model, texts)
    shown = [ShownExample("Your texts", outcome) for outcome in user_outcomes]
    _warn_of_problems(user_outcomes)
    if examples:
        for group, outcomes in choose_examples(sample.outcomes).items():
            shown += [ShownExample(group, outcome) for outcome in outcomes]
        if evaluation is None:  # whoever made an evaluation has reported its problems
            _warn_of_problems(sample.outcomes)
    answered = [example.outcome for example in shown if example.outcome.prediction.candidates]

    source_units, target_units = _units(model, sample)
    head_analysis = None
    if isinstance(model, Traceable) and not isinstance(model, TextModel):
        # A source without spaces would be merged into a single word.
        merge_words = target_units == "words" and source_units == model.source_units
        head_analysis = analyze_heads(model, sample, plan, merge_words)
        shown = _with_attention_maps(model, shown, answered, head_analysis, plan)

    sections = advice_sections(find_advice(model, plan.record, sample.outcomes))
    sections += alignment_sections(head_analysis)
    if plan.states:
        sections += dynamics_sections(dynamics_for_report(model, sample, head_analysis, plan.decoded_again))
    if isinstance(model, Reporter):
        sections += model.sections([outcome.example for outcome in answered])
    inputs = [*texts, *_sampled_inputs(sample, examples, limit)]
    sections += view_sections(model, ViewData(answered, sample.outcomes, inputs))
    is_calibrated = plan.confidence is not None and plan.confidence.calibration.inputs > 0
    sections += confidence_sections(sample.evaluation, is_calibrated)

    content = Content(
        title=title,
        facts=facts or {},
        source_units=source_units,
        target_units=target_units,
        prefix=plan.prefix,
        evaluation=sample.evaluation,
        outcomes=sample.outcomes,
        analysis=head_analysis,
        examples=shown,
        errors=common_errors(sample.outcomes),
        history=history,
        sections=sections,
        search_note=_describe_search(model),
    )
    return Explanation(content)


def _describe_search(model: Predictor) -> str:
    if not isinstance(model, NeuralPredictor) or isinstance(model, TextModel):
        return ""
    if model.config.beam == 1:
        return "These outputs come from greedy search."
    return f"These outputs come from a beam of {model.config.beam}, unlike the greedy ones of the training curve."


def _check_request(model: Predictor, examples: Sequence[Example], limit: int, plan: ExplainOptions) -> None:
    if limit < 1:
        raise SeqlensError(f"{option('limit')} must be at least 1, not {limit}.")
    if not examples:
        data = by_interface("a file", "`data`")
        raise SeqlensError(
            f"There is nothing to explain. Give {data} with at least one example, or {option('texts', flag='text')}."
        )
    if isinstance(model, Traceable):
        check_interventions(model, examples, plan)
    elif plan.interventions or plan.all_heads:
        raise SeqlensError(
            "This model has no attention heads to change. "
            f"Leave {option('interventions', flag='intervene')} and {option('all_heads')} out."
        )


def _units(model: Predictor, sample: Sample) -> tuple[Units, Units]:
    """Return what the report counts in the sources and in the targets. Without references, the outputs decide."""
    if sample.evaluation is not None:
        return sample.evaluation.source_units, sample.evaluation.scoring.units
    sources = [outcome.example.source for outcome in sample.outcomes]
    outputs = [outcome.prediction.text for outcome in sample.outcomes]
    return length_units(sources, model.source_units), length_units(outputs, model.target_units)


def _warn_of_problems(outcomes: Sequence[Outcome]) -> None:
    diagnostics = Diagnostics("input")
    for outcome in outcomes:
        if outcome.prediction.problem:
            diagnostics.problem(outcome.example.line, outcome.prediction.problem)


def _sampled_inputs(sample: Sample, examples: Sequence[Example], limit: int) -> Sequence[Example]:
    if not sample.outcomes:  # a model of text is scored without decoding
        return examples[:limit]
    return [outcome.example for outcome in sample.outcomes[:limit]]


def _with_attention_maps(
    model: Traceable,
    shown: list[ShownExample],
    answered: list[Outcome],
    head_analysis: HeadAnalysis,
    plan: ExplainOptions,
) -> list[ShownExample]:
    """Trace the shown examples that have an output along that output, and give each its packed attention maps."""
    if not head_analysis.measurements.heads:
        return shown
    to_trace = [with_output_as_target(outcome) for outcome in answered]
    maps = example_maps(trace_examples(model, to_trace, plan), head_analysis.measurements.fits)
    packed_maps = pack_maps(maps, model.force(to_trace), len(to_trace), plan.page_bytes, head_analysis.cover_heads)
    map_of_outcome = {id(answered[index]): packed for index, packed in packed_maps.items()}
    return [replace(example, map=map_of_outcome.get(id(example.outcome))) for example in shown]
