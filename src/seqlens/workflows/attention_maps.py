"""One attention map for one pair, from any kind of model, for the pages that show a few side by side."""

from dataclasses import replace

from jaxtyping import Float
from torch import Tensor

from seqlens.analysis.layers import CROSS
from seqlens.core.examples import Example, Prediction
from seqlens.core.predictor import Predictor, Traceable
from seqlens.core.trace import Trace
from seqlens.inference.searcher import Searcher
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


def most_attended(predictor: Predictor, pair: Example, prefix: str) -> list[str]:
    """Return the source token with the most weight at each step of a pair's target, or none if that is unknown.

    A prefix is passed over, and so are a pretrained model's special tokens, on which its heads rest.
    """
    if predictor.source_units == "files" or not isinstance(predictor, Traceable):
        return []
    found = _top_layer(predictor, pair)
    if found is None:
        return []
    trace, weights = found
    source = trace.with_prefix(prefix).source
    is_passed_over = source.prefix[0]
    if not isinstance(predictor, Searcher):
        is_passed_over = is_passed_over | source.special[0]
    positions = weights.masked_fill(is_passed_over[: weights.shape[1]], -1).argmax(dim=1)
    return [source.labels[0][position] for position in positions.tolist()]


def _top_layer_map(predictor: Traceable, pair: Example) -> AttentionMap | None:
    found = _top_layer(predictor, pair)
    if found is None:
        return None
    trace, weights = found
    return AttentionMap(trace.source.labels[0], trace.outputs.labels[0], weights.tolist())


def _top_layer(predictor: Traceable, pair: Example) -> tuple[Trace, Float[Tensor, "output source"]] | None:
    """Return the trace of one pair, and the mean of the heads of its top cross-attention layer."""
    traces = list(predictor.trace([pair], sites=CROSS))
    if not traces:
        return None
    trace = traces[0]
    layers = [layer for layer in trace.attention if layer.site == "cross"]
    if not layers:
        return None
    top_layer = max(layers, key=lambda layer: layer.layer)
    weights = top_layer.weights[0].mean(0)
    return trace, weights[: len(trace.outputs.labels[0]), : len(trace.source.labels[0])]


def _source_position_map(prediction: Prediction) -> AttentionMap | None:
    """Mark the source token that each output token translates, for a model that has no attention."""
    best = prediction.candidates[0]
    if best.source_positions is None:
        return None
    columns = range(len(prediction.source_tokens))
    marks = [[float(column == position) for column in columns] for position in best.source_positions]
    return AttentionMap(prediction.source_tokens, best.tokens, marks)
