"""All that is learned by tracing a model and changing it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from seqlens.analysis.heads.alignment import are_sentences, choose_aligners
from seqlens.analysis.heads.head import HeadId
from seqlens.analysis.heads.measure import Census, take_census
from seqlens.analysis.interventions.ablation import prove
from seqlens.analysis.interventions.spec import Intervention
from seqlens.analysis.layers import CROSS, layers
from seqlens.analysis.trace_cache import Replay
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import Ticker
from seqlens.core.predictor import Predictor, Traceable, why_left_out
from seqlens.core.probe import SITES, Site
from seqlens.core.trace import Trace
from seqlens.report.content import Study
from seqlens.workflows.explain.sampling import Sample

_ALIGNED = 128  # pairs on which the heads that link words are looked for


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
    ticker = Ticker("Tracing examples", len(examples))
    for trace in model.trace(examples, sites=plan.sites) if examples else ():
        yield trace.with_prefix(plan.prefix)
        ticker.advance(len(trace.indices))


def census_of(model: Traceable, examples: Sequence[Example], plan: Plan, merge_words: bool) -> Census:
    return take_census(Replay(lambda: traces_of(model, examples, plan)), plan.sites, merge_words)


def check_interventions(model: Traceable, examples: Sequence[Example], plan: Plan) -> None:
    """Before the long work, and not after it."""
    traces = chain.from_iterable(model.trace([example], sites=SITES) for example in examples)
    for trace in islice(traces, bool(plan.interventions)):
        heads = {
            HeadId(*each.place, head): each.attention.bilinear for each in layers(trace) for head in range(each.heads)
        }
        for intervention in plan.interventions:
            intervention.check(list(heads), list(heads.values()))


def study(model: Traceable, sample: Sample, plan: Plan, merge_words: bool) -> Study:
    examples = sample.followed
    census = census_of(model, examples, plan, merge_words)
    traced = set(census.traced)
    left_out = next((example for index, example in enumerate(examples) if index not in traced), None)
    reason = None if left_out is None else f"line {left_out.line}: {why_left_out(model, left_out)}"
    if reason and not traced:
        raise SeqlensError(f"The model can read none of these examples. The first is on {reason}.")

    aligners, has_words = [], not (isinstance(model, Predictor) and model.source_units == "files")
    if plan.held_out and census.heads and are_sentences(pairs := sample.judged[:_ALIGNED], plan.prefix) and has_words:
        aligners = choose_aligners(model.trace(pairs, sites=CROSS), pairs, plan.prefix)
    proof = None
    if plan.held_out and census.heads:
        counts = plan.held_out, plan.decoded_again
        proof = prove(model, sample.judged, census, *counts, plan.interventions, plan.all_heads)
    return Study(census, sample.follows_references, len(examples) - len(traced), reason, aligners, proof)
