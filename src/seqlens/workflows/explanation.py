"""From a model and examples to an explanation: decode, score, trace, measure, and keep what the report needs."""

import html
import os
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from seqlens.analysis.heads import analyse_heads
from seqlens.analysis.maps import attention_maps
from seqlens.analysis.replay import Replay
from seqlens.analysis.sites import CROSS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, group_references
from seqlens.core.files import write_json, write_text
from seqlens.core.predictor import Predictor, Reporter, SearchOptions, Traceable
from seqlens.core.trace import Trace
from seqlens.metrics.evaluation import Evaluation, evaluate
from seqlens.report.content import Content, ShownExample
from seqlens.report.figures import draw_figures
from seqlens.report.outcomes import Outcome, choose_examples, common_errors
from seqlens.report.page import render_page
from seqlens.report.summary import summary

_SAMPLE_SEED = 0
_WEIGHTS_IN_PAGE = 5_000_000  # over all example maps; a weight takes 4/3 bytes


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
        folder = Path(folder)
        for name, svg in self._figures.items():
            write_text(folder / "figures" / f"{name}.svg", svg)
        write_json(folder / "summary.json", self.summary)
        write_text(folder / "report.html", self._page)
        return folder / "report.html"

    def __repr__(self) -> str:
        return f"<Explanation of {len(self.heads)} attention heads on {self._content.traced or 0} examples>"

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="seqlens report" sandbox="allow-scripts" srcdoc="{html.escape(self._page)}" '
            'style="width: 100%; height: 800px; border: 0"></iframe>'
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
    evaluation: Evaluation | None = None,
    history: Sequence[Mapping[str, Any]] = (),
    facts: Mapping[str, str] | None = None,
    title: str = "",
) -> Explanation:
    """Explain the model's own outputs on a seeded sample of at most `limit` distinct inputs.

    `texts` are shown first, and enter no measurement unless there are no `examples`. A given `evaluation` stands for
    `examples`: nothing is decoded again, and the scores and errors are those of all its inputs.
    """
    if limit < 1:
        raise SeqlensError(f"--limit must be at least 1, not {limit}.")
    if not examples and not texts:
        raise SeqlensError("There is nothing to explain. Give a file with at least one example, or --text.")

    if evaluation is None:
        evaluation, outcomes = _decode_sample(model, examples or texts, limit)
    else:
        outcomes = _evaluated(model, evaluation)
    # Shuffled, since the analysis takes even and odd examples for independent halves.
    sample = random.Random(_SAMPLE_SEED).sample(outcomes, min(limit, len(outcomes)))
    measured = _fit_to_measure(sample)
    traces = Replay(lambda: _trace_outputs(model, measured), CROSS)
    heads = analyse_heads(traces, CROSS)

    groups = {"Your texts": _decode(model, texts), **(choose_examples(sample) if examples else {})}
    shown = [outcome.example for outcomes in groups.values() for outcome in outcomes if outcome.prediction.candidates]
    return Explanation(
        Content(
            title=title,
            facts=facts or {},
            source_units=model.source_units,
            target_units=model.target_units,
            evaluation=evaluation,
            outcomes=outcomes,
            traced=len(traces.indices) if isinstance(model, Traceable) else None,
            heads=heads,
            examples=_with_maps(model if heads else None, groups),
            errors=common_errors(outcomes),
            history=history,
            sections=model.sections(shown) if isinstance(model, Reporter) else (),
        )
    )


def _decode_sample(
    model: Predictor, examples: Sequence[Example], limit: int
) -> tuple[Evaluation | None, list[Outcome]]:
    inputs = list(dict.fromkeys(example.input for example in examples))
    chosen = set(random.Random(_SAMPLE_SEED).sample(inputs, min(limit, len(inputs))))
    sample = [example for example in examples if example.input in chosen]
    labelled = [example for example in sample if example.target is not None]
    labelled_inputs = {example.input for example in labelled}
    unscored = _decode(model, [example for example in sample if example.input not in labelled_inputs])
    if not labelled:
        return None, unscored
    evaluation = evaluate(model, labelled, SearchOptions())
    return evaluation, _evaluated(model, evaluation) + unscored


def _decode(model: Predictor, examples: Sequence[Example]) -> list[Outcome]:
    inputs, references = group_references(examples)
    predictions = model.search(inputs, SearchOptions()) if inputs else []
    return [Outcome(*row, model.target_units) for row in zip(inputs, references, predictions, strict=True)]


def _evaluated(model: Predictor, evaluation: Evaluation) -> list[Outcome]:
    rows = zip(evaluation.inputs, evaluation.references, evaluation.predictions, strict=True)
    return [Outcome(*row, model.target_units) for row in rows]


def _fit_to_measure(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Shares weigh all steps alike, so one runaway output would outweigh the rest. They count only if typical."""
    answered = [outcome for outcome in outcomes if outcome.prediction.candidates]
    ended = [outcome for outcome in answered if not outcome.prediction.candidates[0].truncated]
    return ended if 2 * len(ended) > len(answered) else answered


def _trace_outputs(model: Predictor | None, outcomes: Sequence[Outcome]) -> Iterable[Trace]:
    """The paper analyses free decoding, so the model is forced along its own outputs, not along the references."""
    if not outcomes or not isinstance(model, Traceable):
        return ()
    return model.trace([replace(outcome.example, target=outcome.prediction.text) for outcome in outcomes])


def _with_maps(model: Predictor | None, groups: Mapping[str, Sequence[Outcome]]) -> list[ShownExample]:
    shown = [(group, outcome) for group, outcomes in groups.items() for outcome in outcomes]
    answered = [outcome for _, outcome in shown if outcome.prediction.candidates]
    maps = attention_maps(_trace_outputs(model, answered), _WEIGHTS_IN_PAGE // max(len(answered), 1))
    map_of_outcome = {id(answered[index]): attention for index, attention in maps.items()}
    return [ShownExample(group, outcome, map_of_outcome.get(id(outcome))) for group, outcome in shown]
