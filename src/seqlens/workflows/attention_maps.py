"""One attention map for one pair, from any kind of model, for the pages that show a few side by side."""

from dataclasses import replace

from seqlens.analysis.layers import CROSS
from seqlens.core.examples import Example, Prediction
from seqlens.core.predictor import Predictor, Traceable
from seqlens.report.comparison_data import AttentionMap

_MAX_DRAWN_TOKENS = 40


def attention_map(predictor: Predictor, pair: Example, prediction: Prediction | None = None) -> AttentionMap | None:
    """Return where a model looks as it writes a pair's target, or None if that is unknown or too large to draw.

    Args:
        predictor: The model.
        pair: The source, with any prefix.
        prediction: An output to take in place of the target. A model without attention can show only its own.
    """
    if predictor.source_units == "files" or (prediction is not None and not prediction.candidates):
        return None
    found = None
    if prediction is not None:
        pair = replace(pair, target=prediction.text)
    if isinstance(predictor, Traceable):
        found = _top_layer_map(predictor, pair)
    elif prediction is not None:
        found = _source_position_map(prediction)
    if found is None or max(len(found.source), len(found.output)) > _MAX_DRAWN_TOKENS:
        return None
    return found


def _top_layer_map(predictor: Traceable, pair: Example) -> AttentionMap | None:
    """Average the heads of the top cross-attention layer on one pair."""
    traces = list(predictor.trace([pair], sites=CROSS))
    if not traces:
        return None
    trace = traces[0]
    layers = [layer for layer in trace.attention if layer.site == "cross"]
    if not layers:
        return None
    top_layer = max(layers, key=lambda layer: layer.layer)
    weights = top_layer.weights[0].mean(0)
    source = trace.source.labels[0]
    output = trace.outputs.labels[0]
    return AttentionMap(source, output, weights[: len(output), : len(source)].tolist())


def _source_position_map(prediction: Prediction) -> AttentionMap | None:
    """Mark the source token that each output token translates, for a model that has no attention."""
    best = prediction.candidates[0]
    if best.source_positions is None:
        return None
    columns = range(len(prediction.source_tokens))
    marks = [[float(column == position) for column in columns] for position in best.source_positions]
    return AttentionMap(prediction.source_tokens, best.tokens, marks)
