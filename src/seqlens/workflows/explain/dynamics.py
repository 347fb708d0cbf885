"""Running the paper's analyses of the hidden states, which need the inside of a network that seqlens built."""

from collections.abc import Sequence

from seqlens.analysis.dynamics.main import analyze_dynamics
from seqlens.analysis.dynamics.results import Dynamics
from seqlens.core.examples import Example
from seqlens.core.predictor import TextModel
from seqlens.inference.predictor import NeuralPredictor
from seqlens.inference.readouts import find_readouts
from seqlens.models.encoders.recurrent import RecurrentEncoderConfig
from seqlens.report.content import HeadAnalysis
from seqlens.workflows.explain.sample import Sample

_MAX_DYNAMICS_TOKENS = 25_000  # counting the longer side of each pair; all their states are in memory at once
_MIN_DYNAMICS_EXAMPLES = 20


def measure_dynamics(
    model: NeuralPredictor, to_trace: Sequence[Example], to_score: Sequence[Example], head: int = 0
) -> Dynamics:
    """Find a network's readouts and analyse its hidden states. The arguments are those of `analyze_dynamics`."""
    by_length = sorted(to_trace, key=lambda example: len(example.target or ""))
    readouts = find_readouts(model, by_length[len(by_length) // 2])
    encoder = model.network.config.encoder
    has_forward_encoder = isinstance(encoder, RecurrentEncoderConfig) and not (encoder.bidirectional or encoder.reverse)
    return analyze_dynamics(model, to_trace, to_score, readouts, model.target_units, has_forward_encoder, head)


def dynamics_for_report(
    model: object, sample: Sample, head_analysis: HeadAnalysis | None, num_decoded: int
) -> Dynamics | None:
    """Analyse the hidden states on as much of the sample as fits in memory.

    The first `num_decoded` examples are also decoded without the decoder's inputs. The result is None unless the model
    is one of our own networks from one sequence of tokens to another, and there are enough examples.
    """
    if not isinstance(model, NeuralPredictor) or isinstance(model, TextModel) or head_analysis is None:
        return None
    if model.source_units == "files" or model.target_units == "labels":
        return None
    rows = _rows_within_budget(model, sample.to_trace)
    if len(rows) < _MIN_DYNAMICS_EXAMPLES:
        return None
    to_trace = [sample.to_trace[row] for row in rows]
    to_score = [sample.to_score[row] for row in rows[:num_decoded]]
    return measure_dynamics(model, to_trace, to_score, _top_layer_head(head_analysis))


def _rows_within_budget(model: NeuralPredictor, examples: Sequence[Example]) -> list[int]:
    """Take examples in order until the budget of tokens is spent, leaving out those that are too long to trace."""
    rows = []
    total = 0
    for row, example in enumerate(examples):
        length = max(len(model.tokenizers.encode_source(example)), len(model.tokenizers.encode_target(example)))
        if length > model.pipeline.max_tokens:
            continue
        total += length
        if total > _MAX_DYNAMICS_TOKENS:
            break
        rows.append(row)
    return rows


def _top_layer_head(head_analysis: HeadAnalysis) -> int:
    """Return the number of the head that the report shows first if it is in the top cross-attention, and else 0."""
    cross_layers = [head.layer for head in head_analysis.measurements.heads if head.site == "cross"]
    if not cross_layers:
        return 0
    shown = head_analysis.first_head
    if shown.site == "cross" and shown.layer == max(cross_layers):
        return shown.head
    return 0
