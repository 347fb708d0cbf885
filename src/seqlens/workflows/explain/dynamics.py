"""The analyses of hidden states, for the models that show theirs: our own networks."""

from collections.abc import Sequence
from itertools import accumulate

from seqlens.analysis.dynamics.main import survey_dynamics
from seqlens.analysis.dynamics.results import Dynamics
from seqlens.core.constants import MAX_TOKENS
from seqlens.core.examples import Example
from seqlens.inference.predictor import NeuralPredictor
from seqlens.inference.readouts import find_readouts
from seqlens.models.encoders.recurrent import RecurrentEncoderConfig
from seqlens.report.content import Study
from seqlens.workflows.explain.sampling import Sample

_TOKENS_AT_MOST = 25_000  # on the longer side of each pair; all their states are in memory at once
_FEWEST_EXAMPLES = 20


def dynamics_of(
    model: NeuralPredictor, followed: Sequence[Example], judged: Sequence[Example], head: int = 0
) -> Dynamics:
    typical = sorted(followed, key=lambda example: len(example.target or ""))[len(followed) // 2]
    encoder = model.networks[0].config.encoder
    forwards = isinstance(encoder, RecurrentEncoderConfig) and not (encoder.bidirectional or encoder.reverse)
    return survey_dynamics(model, followed, judged, find_readouts(model, typical), model.target_units, forwards, head)


def dynamics_for_report(model: object, sample: Sample, study: Study | None, decoded: int) -> Dynamics | None:
    """The first `decoded` examples are decoded again without the decoder's inputs."""
    if not isinstance(model, NeuralPredictor) or study is None:
        return None
    if model.source_units == "files" or model.target_units == "labels":  # they are about two sequences of tokens
        return None
    tokenizers = model.tokenizers
    lengths = [
        max(len(tokenizers.encode_source(each)), len(tokenizers.encode_target(each))) for each in sample.followed
    ]
    rows = [row for row, length in enumerate(lengths) if length <= MAX_TOKENS]
    rows = rows[: sum(total <= _TOKENS_AT_MOST for total in accumulate(lengths[row] for row in rows))]
    if len(rows) < _FEWEST_EXAMPLES:
        return None
    cross = [head.id for head in study.census.heads if head.site == "cross"]
    on_top = cross and study.first_head.id[:2] == max(cross)[:2]
    judged = [sample.judged[row] for row in rows[:decoded]]
    return dynamics_of(model, [sample.followed[row] for row in rows], judged, study.first_head.head if on_top else 0)
