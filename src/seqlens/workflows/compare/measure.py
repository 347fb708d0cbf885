"""Measures one model of a comparison: its scores, size, speed and attention."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from seqlens.analysis.heads.measure import measure_heads
from seqlens.analysis.layers import CROSS
from seqlens.analysis.trace_cache import TraceCache
from seqlens.core.examples import Example, Prediction, typical_outputs
from seqlens.core.predictor import SearchOptions, Traceable, Units
from seqlens.inference.diagnostics import Diagnostics
from seqlens.metrics.alignment import GoldLinks
from seqlens.metrics.evaluation import score_predictions
from seqlens.metrics.scoring import Scoring
from seqlens.metrics.significance import resample
from seqlens.report.comparison_data import AttentionSummary, ComparedModel
from seqlens.workflows.attention_maps import attention_map
from seqlens.workflows.compare.agreement import link_agreement
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.model import Model

_WARM_UP_EXAMPLES = 2


@dataclass(frozen=True)
class SharedTest:
    """The test that every model of a comparison takes. A row is an index into `inputs`."""

    examples: Sequence[Example]
    inputs: Sequence[Example]  # the examples with each distinct input once
    sample_rows: list[int]  # the inputs that attention is measured on
    shown_rows: list[int]  # the inputs that the page shows
    links: Sequence[GoldLinks]  # the statistical word links of each sampled input, or none at all
    metric: str
    options: SearchOptions
    # What every model's tokens are taken to count as, so that lengths and errors can be compared.
    source_units: Units
    target_units: Units


def measure_model(name: str, model: Model, test: SharedTest) -> ComparedModel:
    """Decode the test set with one model, and measure all that the comparison shows of it."""
    predictions, seconds = _timed_search(model, test)
    scoring = Scoring.of(model.predictor, test.examples, test.target_units)
    evaluation = score_predictions(scoring, predictions, test.source_units)
    diagnostics = Diagnostics("line")
    diagnostics.note(test.inputs, predictions)
    diagnostics.warn()

    sample = [test.inputs[row] for row in test.sample_rows]
    attention = _summarize_attention(model, sample, [predictions[row] for row in test.sample_rows])
    agreement = None
    if attention and test.links:
        agreement = link_agreement(model, sample, test.links)

    outputs = [prediction.text for prediction in predictions]
    return ComparedModel(
        name=name,
        description=model.info.summary,
        parameters=model.info.parameters,
        megabytes=_megabytes(model),
        inputs_per_second=len(test.inputs) / seconds,
        evaluation=evaluation,
        resampled=resample(scoring, test.metric, outputs),
        attention=attention,
        agreement=agreement,
        attention_maps=[
            attention_map(model.predictor, model.prefixed(test.inputs[row]), predictions[row])
            for row in test.shown_rows
        ],
    )


def _timed_search(model: Model, test: SharedTest) -> tuple[list[Prediction], float]:
    """Return the model's prediction for each input, and the seconds that they took after a warm-up."""
    diagnostics = Diagnostics("line")
    model.answer(test.inputs[:_WARM_UP_EXAMPLES], test.options, diagnostics)
    started = time.perf_counter()
    predictions = model.answer(test.inputs, test.options, diagnostics)
    return predictions, time.perf_counter() - started


def _megabytes(model: Model) -> float | None:
    """Return the size of the weights or tables in the model's folder, or None if it has no such files."""
    folder = ModelFolder(model.path)
    files = list(model.path.glob("*.safetensors"))
    if folder.is_ours():
        files = [member.weights_file for member in (folder, *folder.later_members())]
    size = sum(file.stat().st_size for file in files if file.exists())
    if size == 0:
        return None
    return size / 1e6


def _summarize_attention(
    model: Model, inputs: Sequence[Example], predictions: Sequence[Prediction]
) -> AttentionSummary | None:
    """Measure the cross-attention along the model's own outputs. Return None for a model that has none."""
    predictor = model.predictor
    if not isinstance(predictor, Traceable):
        return None
    pairs = [
        replace(model.prefixed(inputs[row]), target=predictions[row].text)
        for row in typical_outputs(predictions)
        if predictions[row].text
    ]
    if not pairs:
        return None

    traces = TraceCache(lambda: (trace.with_prefix(model.prefix) for trace in predictor.trace(pairs, sites=CROSS)))
    heads = measure_heads(traces, CROSS).heads
    if not heads:
        return None
    sharpest = max(heads, key=lambda head: (head.label != "sink", head.patterns.focus or 0))
    labels = Counter[str](head.label or "unlabelled" for head in heads)
    return AttentionSummary(labels, sharpest.patterns.focus, sharpest.patterns.forward, sharpest.terms.groups)
