"""How a model attends, in the few figures and pictures that can stand beside another model's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from seqlens.analysis.heads.measure import take_census
from seqlens.analysis.layers import CROSS
from seqlens.analysis.trace_cache import Replay
from seqlens.core.examples import Example, Prediction, typical_outputs
from seqlens.core.predictor import Predictor, Traceable
from seqlens.core.trace import Trace
from seqlens.report.sections.comparison import Attending, Picture

_TOKENS_DRAWN = 40


def attending(
    predictor: Predictor, inputs: Sequence[Example], predictions: Sequence[Prediction], prefix: str
) -> Attending | None:
    """None for a model without attention over its source."""
    outputs = [
        replace(inputs[row], target=text) for row in typical_outputs(predictions) if (text := predictions[row].text)
    ]
    if not isinstance(predictor, Traceable) or not outputs:
        return None
    traces = Replay(lambda: (trace.with_prefix(prefix) for trace in predictor.trace(outputs, sites=CROSS)))
    if not (heads := take_census(traces, CROSS).heads):
        return None
    sharpest = max(heads, key=lambda head: (head.label != "sink", head.habits.focus or 0))
    labels = Counter[str](head.label or "unlabelled" for head in heads)
    return Attending(labels, sharpest.habits.focus, sharpest.habits.forward, sharpest.terms.groups)


def picture(predictor: Predictor, example: Example, prediction: Prediction) -> Picture | None:
    if not prediction.text:
        return None
    best = prediction.candidates[0]
    if isinstance(predictor, Traceable):
        drawn = next(map(_top_layer, predictor.trace([replace(example, target=best.text)], sites=CROSS)), None)
    elif best.source_positions is not None:
        columns = range(len(prediction.source_tokens))
        marks = [[float(column == position) for column in columns] for position in best.source_positions]
        drawn = Picture(prediction.source_tokens, best.tokens, marks)
    else:
        return None
    return drawn if drawn and max(len(drawn.source), len(drawn.output)) <= _TOKENS_DRAWN else None


def _top_layer(trace: Trace) -> Picture | None:
    if not (layers := [layer for layer in trace.attention if layer.site == "cross"]):
        return None
    source, output = trace.source.labels[0], trace.outputs.labels[0]
    weights = max(layers, key=lambda layer: layer.layer).weights[0].mean(0)
    return Picture(source, output, weights[: len(output), : len(source)].tolist())
