"""The examples that a report rests on: a seeded sample, and the model's outputs for it."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice

from seqlens.analysis.dynamics.main import survey_dynamics
from seqlens.analysis.dynamics.results import Dynamics
from seqlens.analysis.heads.alignment import are_sentences, choose_aligners
from seqlens.analysis.heads.head import HeadId
from seqlens.analysis.heads.measure import HeadMeasurements, measure_heads
from seqlens.analysis.interventions.ablation import run_ablations
from seqlens.analysis.interventions.spec import Intervention
from seqlens.analysis.layers import CROSS, layers
from seqlens.analysis.trace_cache import TraceCache
from seqlens.core.constants import MAX_TOKENS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, InputKey, group_references, typical_outputs
from seqlens.core.hooks import SITES, Site
from seqlens.core.log import ProgressLog
from seqlens.core.predictor import Predictor, SearchOptions, Traceable, why_left_out
from seqlens.core.trace import Trace
from seqlens.inference.predictor import NeuralPredictor
from seqlens.inference.readouts import find_readouts
from seqlens.metrics.evaluation import Evaluation, evaluate
from seqlens.models.encoders.recurrent import RecurrentEncoderConfig
from seqlens.report.content import HeadAnalysis
from seqlens.report.outcomes import Outcome

_SEED = 0
_ALIGNED = 128  # pairs on which the heads that link words are looked for
_TOKENS_AT_MOST = 25_000  # on the longer side of each pair; all their states are in memory at once
_FEWEST_EXAMPLES = 20


@dataclass(frozen=True)
class Sample:
    evaluation: Evaluation | None
    outcomes: list[Outcome]  # of all that was decoded, shuffled
    # Shuffled, since the analysis takes even and odd examples for independent halves.
    followed: list[Example]  # with the targets that heads are measured along
    judged: list[Example]  # the same inputs, with their references where they have some
    follows_references: bool


def along_outputs(
    model: Predictor, examples: Sequence[Example], limit: int, evaluation: Evaluation | None, prefix: str
) -> Sample:
    """As in the paper, which analyses free decoding. A given `evaluation` stands for the examples."""
    if evaluation is None:
        evaluation, outcomes = _evaluate(model, _of_inputs(examples, _some_inputs(examples, limit)), prefix)
    else:
        outcomes = _outcomes(model, evaluation)
    outcomes = _shuffled(outcomes)
    measured = [outcomes[row] for row in typical_outputs([each.prediction for each in outcomes[:limit]])]
    followed = [own_output(outcome) for outcome in measured]
    judged = [
        replace(each.example, target=each.references[0]) if each.references else own_output(each) for each in measured
    ]
    return Sample(evaluation, outcomes, followed, judged, follows_references=False)


def along_references(model: Predictor, examples: Sequence[Example], limit: int, decoded: int, prefix: str) -> Sample:
    """Decoding costs several forced passes, so only `decoded` of the inputs get outputs and scores."""
    labelled = [example for example in examples if example.target is not None]
    first = {example.input: example for example in reversed(labelled)}
    followed = [first[each] for each in _some_inputs(labelled, limit)]
    # The held-out half comes first, so that the examples that are shown had no part in their own components.
    inputs = [example.input for example in followed[::2] + followed[1::2]][:decoded]
    evaluation, outcomes = _evaluate(model, _of_inputs(labelled, inputs), prefix)
    return Sample(evaluation, _shuffled(outcomes), followed, followed, follows_references=True)


def decode(model: Predictor, examples: Sequence[Example]) -> list[Outcome]:
    inputs, references = group_references(examples)
    predictions = model.search(inputs, SearchOptions()) if inputs else []
    return [Outcome(*row, model.target_units) for row in zip(inputs, references, predictions, strict=True)]


def own_output(outcome: Outcome) -> Example:
    return replace(outcome.example, target=outcome.prediction.text)


def _some_inputs(examples: Sequence[Example], limit: int) -> list[InputKey]:
    inputs = list(dict.fromkeys(example.input for example in examples))
    return random.Random(_SEED).sample(inputs, min(limit, len(inputs)))


def _of_inputs(examples: Sequence[Example], inputs: Sequence[InputKey]) -> list[Example]:
    chosen = set(inputs)
    return [example for example in examples if example.input in chosen]


def _shuffled(outcomes: list[Outcome]) -> list[Outcome]:
    return random.Random(_SEED).sample(outcomes, len(outcomes))


def _evaluate(model: Predictor, examples: Sequence[Example], prefix: str) -> tuple[Evaluation | None, list[Outcome]]:
    labelled = [example for example in examples if example.target is not None]
    labelled_inputs = {example.input for example in labelled}
    unscored = decode(model, [example for example in examples if example.input not in labelled_inputs])
    if not labelled:
        return None, unscored
    evaluation = evaluate(model, labelled, SearchOptions(), prefix=prefix)
    return evaluation, _outcomes(model, evaluation) + unscored


def _outcomes(model: Predictor, evaluation: Evaluation) -> list[Outcome]:
    rows = zip(evaluation.inputs, evaluation.references, evaluation.predictions, strict=bool(evaluation.predictions))
    return [Outcome(*row, model.target_units) for row in rows]


@dataclass(frozen=True)
class Plan:
    """How much is measured. The default is the quick report that follows training."""

    sites: Sequence[Site] = CROSS
    along_references: bool = False
    scored: int = 128  # inputs that are decoded, where the model follows the references
    held_out: int = 0  # examples for interventions; without any, there are none
    decoded_again: int = 0  # how many of those are also decoded under each intervention
    interventions: Sequence[Intervention] = ()
    all_heads: bool = False
    states: bool = False  # also analyse the hidden states, which takes several more passes
    prefix: str = ""
    page_bytes: int = 1_500_000  # for the examples' attention


def traces_of(model: Traceable, examples: Sequence[Example], plan: Plan) -> Iterator[Trace]:
    ticker = ProgressLog("Tracing examples", len(examples))
    for trace in model.trace(examples, sites=plan.sites) if examples else ():
        yield trace.with_prefix(plan.prefix)
        ticker.advance(len(trace.indices))


def measurements_of(model: Traceable, examples: Sequence[Example], plan: Plan, merge_words: bool) -> HeadMeasurements:
    return measure_heads(TraceCache(lambda: traces_of(model, examples, plan)), plan.sites, merge_words)


def check_interventions(model: Traceable, examples: Sequence[Example], plan: Plan) -> None:
    """Before the long work, and not after it."""
    traces = chain.from_iterable(model.trace([example], sites=SITES) for example in examples)
    for trace in islice(traces, bool(plan.interventions)):
        heads = {
            HeadId(*each.place, head): each.attention.bilinear for each in layers(trace) for head in range(each.heads)
        }
        for intervention in plan.interventions:
            intervention.check(list(heads), list(heads.values()))


def study(model: Traceable, sample: Sample, plan: Plan, merge_words: bool) -> HeadAnalysis:
    examples = sample.followed
    measurements = measurements_of(model, examples, plan, merge_words)
    traced = set(measurements.traced)
    left_out = next((example for index, example in enumerate(examples) if index not in traced), None)
    reason = None if left_out is None else f"line {left_out.line}: {why_left_out(model, left_out)}"
    if reason and not traced:
        raise SeqlensError(f"The model can read none of these examples. The first is on {reason}.")

    aligners, has_words = [], not (isinstance(model, Predictor) and model.source_units == "files")
    if (
        plan.held_out
        and measurements.heads
        and are_sentences(pairs := sample.judged[:_ALIGNED], plan.prefix)
        and has_words
    ):
        aligners = choose_aligners(model.trace(pairs, sites=CROSS), pairs, plan.prefix)
    ablations = None
    if plan.held_out and measurements.heads:
        counts = plan.held_out, plan.decoded_again
        ablations = run_ablations(model, sample.judged, measurements, *counts, plan.interventions, plan.all_heads)
    return HeadAnalysis(
        measurements, sample.follows_references, len(examples) - len(traced), reason, aligners, ablations
    )


def dynamics_of(
    model: NeuralPredictor, followed: Sequence[Example], judged: Sequence[Example], head: int = 0
) -> Dynamics:
    typical = sorted(followed, key=lambda example: len(example.target or ""))[len(followed) // 2]
    encoder = model.network.config.encoder
    forwards = isinstance(encoder, RecurrentEncoderConfig) and not (encoder.bidirectional or encoder.reverse)
    return survey_dynamics(model, followed, judged, find_readouts(model, typical), model.target_units, forwards, head)


def dynamics_for_report(model: object, sample: Sample, study: HeadAnalysis | None, decoded: int) -> Dynamics | None:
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
    cross = [head.id for head in study.measurements.heads if head.site == "cross"]
    on_top = cross and study.first_head.id[:2] == max(cross)[:2]
    judged = [sample.judged[row] for row in rows[:decoded]]
    return dynamics_of(model, [sample.followed[row] for row in rows], judged, study.first_head.head if on_top else 0)
