"""From a model and examples to an explanation: decode, score, study, and keep what the report needs."""

import html
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from seqlens.analysis.decomposition.terms import example_maps
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.predictor import Predictor, Reporter, TextModel, Traceable
from seqlens.metrics.evaluation import Evaluation
from seqlens.report.attention_data import pack_maps
from seqlens.report.content import Content, HeadAnalysis, ShownExample
from seqlens.report.figures.curves import draw_figures
from seqlens.report.outcomes import Outcome, choose_examples, common_errors
from seqlens.report.page import render_page
from seqlens.report.save import summary, write_report
from seqlens.report.sections.alignment import alignment_sections
from seqlens.report.sections.states import dynamics_sections
from seqlens.workflows.diagnostics import Diagnostics
from seqlens.workflows.explain.measure import (
    Plan,
    along_outputs,
    along_references,
    check_interventions,
    decode,
    dynamics_for_report,
    own_output,
    study,
    traces_of,
)
from seqlens.workflows.explain.views import view_sections
from seqlens.workflows.explain.views.base import Observed

_QUICK = Plan()


class Explanation:
    """What a model does on some examples. In a notebook it shows itself as the report."""

    def __init__(self, content: Content) -> None:
        self._content = content

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        return summary(self._content)

    @property
    def heads(self) -> list[dict[str, Any]]:
        """One entry for each attention head, as in summary.json."""
        return self.summary["heads"]

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write report.html, summary.json and figures/*.svg, and return the path of the report."""
        return write_report(Path(folder).expanduser(), self._page, self.summary, self._figures)

    def __repr__(self) -> str:
        return f"<Explanation of {len(self.heads)} attention heads on {self._content.traced} examples>"

    def _repr_html_(self) -> str:
        return (
            '<iframe title="seqlens report" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 800px; border: 0" srcdoc="{html.escape(self._page)}"></iframe>'
        )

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
    plan: Plan = _QUICK,
    evaluation: Evaluation | None = None,
    history: Sequence[Mapping[str, Any]] = (),
    facts: Mapping[str, str] | None = None,
    title: str = "",
) -> Explanation:
    """Explain the model on a seeded sample of at most `limit` distinct inputs.

    `texts` are shown first, and enter no measurement unless there are no `examples`. A given `evaluation` stands for
    `examples`: nothing is decoded again, and the scores and errors are those of all its inputs.
    """
    if limit < 1:
        raise SeqlensError(f"--limit must be at least 1, not {limit}.")
    if not examples and not texts:
        raise SeqlensError("There is nothing to explain. Give a file with at least one example, or --text.")
    if isinstance(model, Traceable):
        check_interventions(model, examples or texts, plan)
    elif plan.interventions or plan.all_heads:
        raise SeqlensError("This model has no attention heads to change. Leave --intervene and --all-heads out.")

    if plan.along_references:
        sample = along_references(model, examples, limit, plan.scored, plan.prefix)
    else:
        sample = along_outputs(model, examples or texts, limit, evaluation, plan.prefix)
    groups = {"Your texts": decode(model, texts), **(choose_examples(sample.outcomes[:limit]) if examples else {})}
    unreported = sample.outcomes if examples and evaluation is None else []
    for outcome in (each for each in [*groups["Your texts"], *unreported] if each.prediction.problem):
        Diagnostics("input").problem(outcome.example.line, outcome.prediction.problem or "")
    shown = [ShownExample(group, outcome) for group, outcomes in groups.items() for outcome in outcomes]
    answered = [example.outcome for example in shown if example.outcome.prediction.candidates]
    studied = None
    if isinstance(model, Traceable) and not isinstance(model, TextModel):
        studied = study(model, sample, plan, merge_words=model.target_units == "words")
        shown = _with_maps(model, shown, answered, studied, plan)
    dynamics = dynamics_for_report(model, sample, studied, plan.decoded_again) if plan.states else None
    own_sections = model.sections([outcome.example for outcome in answered]) if isinstance(model, Reporter) else ()
    read = (
        [*texts, *(outcome.example for outcome in sample.outcomes[:limit])]
        if sample.outcomes
        else [*texts, *examples[:limit]]
    )
    views = view_sections(model, Observed(answered, sample.outcomes, read))
    return Explanation(
        Content(
            title=title,
            facts=facts or {},
            source_units=model.source_units,
            target_units=model.target_units,
            prefix=plan.prefix,
            evaluation=sample.evaluation,
            outcomes=sample.outcomes,
            study=studied,
            examples=shown,
            errors=common_errors(sample.outcomes),
            history=history,
            sections=[*alignment_sections(studied), *dynamics_sections(dynamics), *own_sections, *views],
        )
    )


def _with_maps(
    model: Traceable, shown: list[ShownExample], answered: list[Outcome], studied: HeadAnalysis, plan: Plan
) -> list[ShownExample]:
    if not studied.measurements.heads:
        return shown
    followed = [own_output(outcome) for outcome in answered]
    maps = example_maps(traces_of(model, followed, plan), studied.measurements.fits)
    packed = pack_maps(maps, model.force(followed), len(followed), plan.page_bytes, studied.cover_heads)
    map_of_outcome = {id(answered[index]): each for index, each in packed.items()}
    return [replace(example, map=map_of_outcome.get(id(example.outcome))) for example in shown]
