"""`Explanation`, and the steps that build one: decode a sample, analyse the model, and gather the report's content."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from seqlens.analysis.heads.head import Head
from seqlens.analysis.layers import SELF_ATTENTION
from seqlens.core.arguments import check_count
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import with_progress
from seqlens.core.option_names import by_interface, option
from seqlens.core.predictor import Predictor, Reporter, TextModel, Traceable, Units
from seqlens.core.sections import Section
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.evaluation import Evaluation
from seqlens.metrics.units import length_units
from seqlens.report.content import Content, ShownExample
from seqlens.report.figures.curves import draw_figures
from seqlens.report.outcomes import choose_examples, common_errors
from seqlens.report.page import notebook_frame, render_page
from seqlens.report.save import summary, write_report
from seqlens.report.sections.advice import advice_sections
from seqlens.report.sections.alignment import alignment_sections
from seqlens.report.sections.confidence import confidence_sections
from seqlens.report.sections.learning import learning_sections
from seqlens.report.sections.states import dynamics_sections
from seqlens.workflows.explain.advice import find_advice
from seqlens.workflows.explain.dynamics import dynamics_for_report
from seqlens.workflows.explain.maps import with_attention_maps
from seqlens.workflows.explain.measure import (
    ExplainOptions,
    analyze_heads,
    check_interventions,
    first_trace,
    trace_and_measure_heads,
)
from seqlens.workflows.explain.sample import (
    Sample,
    as_given,
    decode,
    held_out_first,
    sample_along_outputs,
    sample_along_references,
    sample_of_texts,
)
from seqlens.workflows.explain.views import view_sections
from seqlens.workflows.explain.views.base import ViewData
from seqlens.workflows.model_steps import ModelSteps
from seqlens.workflows.research.components import Components

_QUICK_PLAN = ExplainOptions()
_TEXTS_SHOWN = 8
_SNAPSHOT_EXAMPLES = 200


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
        "mixed" or None, and "verdict" says whether an intervention "confirmed" or "refuted" it, or is "unsure".
        "shares" maps a query component and a key component to that term's share of the score.
        """
        return self.summary["heads"]

    @cached_property
    def components(self) -> Components:
        """The temporal and input components of every head, fitted on all the measured examples. They can be saved."""
        analysis = self._content.analysis
        if analysis is None or not self._content.heads:
            raise SeqlensError("This model has no attention heads, so it has no components.")
        return Components.of(analysis.measurements)

    def terms(self, trace: Any) -> Any:
        """Split the scores in what `Model.trace` returned into their nine terms, by the fitted `components`.

        Returns:
            A mapping from the name of a head, such as "cross.0.1", to an array [3, 3, query, key], or a list of those
            for a list of traces. The first two axes are the component of the query and of the key: temporal, input
            and delta.
        """
        return self.components.terms(trace)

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
    model: ModelSteps,
    examples: Sequence[Example],
    *,
    texts: Sequence[Example] = (),
    limit: int = 1000,
    plan: ExplainOptions = _QUICK_PLAN,
    evaluation: Evaluation | None = None,
    sections: Sequence[Section] = (),
) -> Explanation:
    """Decode a sample of the examples, run every analysis that applies to the model, and gather the results.

    Args:
        model: Any model. Its heads are measured if its predictor is `Traceable`.
        examples: The data to sample from, with the prefix.
        texts: The user's own inputs. They are shown first, and enter no measurement unless there are no `examples`.
        limit: The most distinct inputs to measure on.
        plan: How much to measure. The default gives the quick report: cross-attention alone, and no interventions.
        evaluation: An evaluation of `examples` that exists already. Nothing is then decoded again, and the scores and
            errors are those of all its inputs.
        sections: What the caller has to add, which comes before the other sections.
    """
    predictor = model.predictor
    info = model.info
    plan = replace(plan, prefix=model.prefix)
    _check_request(predictor, examples or texts, limit, plan)
    is_text_model = isinstance(predictor, TextModel)
    if is_text_model:
        num_scored = plan.scored if plan.along_references else limit
        sample = sample_of_texts(model, examples or texts, limit, num_scored, evaluation)
    elif plan.along_references:
        sample = sample_along_references(model, examples, limit, plan.scored)
    else:
        sample = sample_along_outputs(model, examples or texts, limit, evaluation)

    source_units, target_units = _units(predictor, sample)
    head_analysis = None
    if isinstance(predictor, Traceable) and (not is_text_model or _has_self_attention(predictor, sample)):
        if is_text_model:
            plan = replace(plan, sites=SELF_ATTENTION)
        # A source without spaces would be merged into a single word.
        merge_words = target_units == "words" and source_units == predictor.source_units
        head_analysis = analyze_heads(predictor, sample, plan, merge_words)

    shows_texts = is_text_model and head_analysis is not None
    if shows_texts:
        shown = _texts_to_show(predictor, texts, sample if examples else None)
    else:
        shown = _outputs_to_show(model, texts, sample if examples else None)
    answered = [example.outcome for example in shown if example.outcome.prediction.candidates]
    if isinstance(predictor, Traceable) and head_analysis is not None:
        shown = with_attention_maps(predictor, shown, head_analysis, plan)

    sections = [*sections, *advice_sections(find_advice(predictor, info.record, sample.outcomes))]
    sections += alignment_sections(head_analysis)
    if head_analysis is not None and head_analysis.measurements.heads:
        sections += learning_sections(_measure_snapshots(model, sample, plan))
    if plan.states:
        sections += dynamics_sections(dynamics_for_report(predictor, sample, head_analysis, plan.decoded_again))
    if isinstance(predictor, Reporter):
        sections += predictor.sections([outcome.example for outcome in answered])
    inputs = [*texts, *_sampled_inputs(sample, examples, limit)]
    # The views of a model of text choose among the inputs for themselves, after the user's own.
    sections += view_sections(
        predictor, ViewData(answered[: len(texts)] if shows_texts else answered, sample.outcomes, inputs)
    )
    sections += confidence_sections(sample.evaluation, is_calibrated=info.confidence.calibration.inputs > 0)

    content = Content(
        title=_title(model.path),
        facts=info.facts,
        source_units=source_units,
        target_units=target_units,
        prefix=plan.prefix,
        evaluation=sample.evaluation,
        outcomes=sample.outcomes,
        analysis=head_analysis,
        examples=shown,
        errors=common_errors(sample.outcomes),
        history=info.history,
        sections=sections,
        search_note=_describe_search(predictor),
        is_text_only=shows_texts,
    )
    return Explanation(content)


def _title(path: Path) -> str:
    if not path.exists():  # it is a name, such as that of a Hugging Face model
        return path.as_posix()
    return path.resolve().name


def _has_self_attention(model: Traceable, sample: Sample) -> bool:
    """Return whether a model of text has heads to measure. A VAE's depend on a drawn code, and are left out."""
    if "cross" in model.sites:
        return False
    trace = first_trace(model, sample.to_trace)
    return trace is None or bool(trace.attention)


def _outputs_to_show(model: ModelSteps, texts: Sequence[Example], sample: Sample | None) -> list[ShownExample]:
    shown = [ShownExample("Your texts", outcome) for outcome in decode(model, texts)]
    if sample is not None:
        for group, outcomes in choose_examples(sample.outcomes).items():
            shown += [ShownExample(group, outcome) for outcome in outcomes]
    return shown


def _texts_to_show(model: Predictor, texts: Sequence[Example], sample: Sample | None) -> list[ShownExample]:
    groups = {"Your texts": texts, "At random": held_out_first(sample.to_trace)[:_TEXTS_SHOWN] if sample else []}
    return [
        ShownExample(group, as_given(model, example), is_given=True)
        for group, examples in groups.items()
        for example in examples
    ]


def _measure_snapshots(model: ModelSteps, sample: Sample, plan: ExplainOptions) -> dict[int, list[Head]]:
    heads = {}
    for step, load in with_progress(list(model.info.snapshots.items()), "Measuring snapshots"):
        snapshot = load()
        assert isinstance(snapshot, Traceable)
        heads[step] = trace_and_measure_heads(snapshot, sample.to_trace[:_SNAPSHOT_EXAMPLES], plan).heads
    return heads


def _describe_search(model: Predictor) -> str:
    if not isinstance(model, NeuralPredictor) or isinstance(model, TextModel):
        return ""
    if model.config.beam == 1:
        return "These outputs come from greedy search."
    return f"These outputs come from a beam of {model.config.beam}, unlike the greedy ones of the training curve."


def _check_request(model: Predictor, examples: Sequence[Example], limit: int, plan: ExplainOptions) -> None:
    check_count("limit", limit)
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


def _sampled_inputs(sample: Sample, examples: Sequence[Example], limit: int) -> Sequence[Example]:
    if not sample.outcomes:  # a model of text is scored without decoding
        return examples[:limit]
    return [outcome.example for outcome in sample.outcomes[:limit]]
