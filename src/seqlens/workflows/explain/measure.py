"""Measuring and testing the attention heads of any traceable model on a sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from seqlens.analysis.heads.alignment import AlignmentHead, are_sentences, choose_aligners
from seqlens.analysis.heads.head import heads_of
from seqlens.analysis.heads.measure import HeadMeasurements, measure_heads
from seqlens.analysis.heads.roles import no_longer_than, probe_examples, probe_texts, role_scores
from seqlens.analysis.interventions.ablation import run_ablations
from seqlens.analysis.interventions.spec import Intervention
from seqlens.analysis.layers import CROSS, SELF_ATTENTION
from seqlens.analysis.trace_cache import TraceCache
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.hooks import SITES, Site
from seqlens.core.log import ProgressLog
from seqlens.core.predictor import HasWords, Predictor, TextModel, Traceable, why_left_out
from seqlens.core.trace import Trace
from seqlens.report.content import HeadAnalysis
from seqlens.report.skill import failure_of_outputs
from seqlens.workflows.explain.sample import Sample, held_out_first

_ALIGNMENT_PAIRS = 128  # on which the heads that align words are looked for


@dataclass(frozen=True)
class ExplainOptions:
    """How much an explanation measures. The defaults give the quick report that follows training.

    Attributes:
        sites: The kinds of attention to measure.
        along_references: Feed the decoder the references, and not the model's own outputs.
        scored: How many inputs are decoded and scored, if the model follows the references.
        held_out: How many examples the interventions run on. With 0 there are none.
        decoded_again: How many of those are also decoded under each intervention.
        interventions: Those to run besides the standard ones.
        all_heads: Remove every head in turn, on all the traced examples.
        states: Also analyse the hidden states, which takes several more passes.
        prefix: The text that stands before every source.
        page_bytes: How much of the page the examples' attention maps may take.
    """

    sites: Sequence[Site] = CROSS
    along_references: bool = False
    scored: int = 128
    held_out: int = 0
    decoded_again: int = 0
    interventions: Sequence[Intervention] = ()
    all_heads: bool = False
    states: bool = False
    prefix: str = ""
    page_bytes: int = 1_500_000


def check_interventions(model: Traceable, examples: Sequence[Example], plan: ExplainOptions) -> None:
    """Refuse interventions that the model cannot carry out, before the long work and not after it."""
    if not plan.interventions:
        return
    trace = first_trace(model, examples)
    if trace is None:
        return
    is_bilinear = {head: layer.attention.bilinear for head, layer in heads_of(trace).items()}
    for intervention in plan.interventions:
        intervention.check(is_bilinear)


def first_trace(model: Traceable, examples: Sequence[Example]) -> Trace | None:
    """Trace the first example that the model can read."""
    for example in examples:
        for trace in model.trace([example], sites=SITES):
            return trace
    return None


def trace_examples(model: Traceable, examples: Sequence[Example], plan: ExplainOptions) -> Iterator[Trace]:
    """Yield the traces of the examples with the prefix marked, and log the progress."""
    if not examples:
        return
    progress = ProgressLog("Tracing examples", len(examples))
    for trace in model.trace(examples, sites=plan.sites):
        yield trace.with_prefix(plan.prefix)
        progress.advance(len(trace.indices))


def trace_and_measure_heads(
    model: Traceable, examples: Sequence[Example], plan: ExplainOptions, merge_words: bool = False
) -> HeadMeasurements:
    """Trace the examples and measure every head. The traces are cached between the two passes."""
    traces = TraceCache(lambda: trace_examples(model, examples, plan))
    return measure_heads(traces, plan.sites, merge_words)


def measure_with_roles(
    model: Traceable, examples: Sequence[Example], plan: ExplainOptions, merge_words: bool = False
) -> HeadMeasurements:
    """Measure every head, and probe those of self-attention for their roles."""
    measurements = trace_and_measure_heads(model, examples, plan, merge_words)
    if _reads_files(model) or all(head.site == "cross" for head in measurements.heads):
        return measurements
    traced = [examples[index] for index in measurements.traced]
    if isinstance(model, HasWords):
        probes = probe_texts(model.sample_words())
    else:
        probes = probe_examples(traced, plan.prefix)
    if not model.knows_max_length:
        probes = no_longer_than(traced, probes)
    traces = (trace.with_prefix(plan.prefix) for trace in model.trace(probes, sites=SELF_ATTENTION))
    return measurements.with_roles(role_scores(traces))


def analyze_heads(model: Traceable, sample: Sample, plan: ExplainOptions, merge_words: bool) -> HeadAnalysis:
    """Measure the heads. If the plan holds examples out, also find the heads that align words and run the ablations."""
    measurements = measure_with_roles(model, sample.to_trace, plan, merge_words)
    traced = set(measurements.traced)
    left_out = [example for index, example in enumerate(sample.to_trace) if index not in traced]
    first_left_out = None
    if left_out:
        first_left_out = f"line {left_out[0].line}: {why_left_out(model, left_out[0])}"
        if not traced:
            raise SeqlensError(f"The model can read none of these examples. The first is on {first_left_out}.")

    aligners = []
    ablations = None
    if plan.held_out and measurements.heads:
        aligners = _find_aligners(model, held_out_first(sample.to_score)[:_ALIGNMENT_PAIRS], plan.prefix)
        ablations = run_ablations(
            model,
            sample.to_score,
            measurements,
            num_held_out=plan.held_out,
            num_decoded=0 if isinstance(model, TextModel) else plan.decoded_again,
            requested=plan.interventions,
            all_heads=plan.all_heads,
            outputs_fail=failure_of_outputs(sample.evaluation) is not None,
            has_references=sample.evaluation is not None,
        )
        if ablations is None and (plan.interventions or plan.all_heads):
            raise SeqlensError("This model predicts no token of these texts, so an intervention has no loss to change.")
    return HeadAnalysis(measurements, sample.follows_references, len(left_out), first_left_out, aligners, ablations)


def _find_aligners(model: Traceable, pairs: Sequence[Example], prefix: str) -> list[AlignmentHead]:
    if _reads_files(model) or isinstance(model, TextModel) or not are_sentences(pairs, prefix):
        return []
    return choose_aligners(model.trace(pairs, sites=CROSS), pairs, prefix)


def _reads_files(model: Traceable) -> bool:
    return isinstance(model, Predictor) and model.source_units == "files"
