"""The suite `phrases`: word alignment beside eflomal, and phrase-based translation beside the neural default."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from benchmarks.common.errors import BenchmarkError
from benchmarks.common.rows import Result, Row, Suite
from benchmarks.common.workspace import Workspace
from benchmarks.phrases import measures

_ALIGNMENT_VARIANTS = {
    "intersection": "--symmetrize intersection",
    "grow-diag-final-and": "--symmetrize grow-diag-final-and",
    "model2": "--set alignment.hmm=0",
    "model1": "--set alignment.model1=5 --set alignment.model2=0 --set alignment.hmm=0",
}
_CURVE_PAIRS = [1000, 5000, 29_000]
_CURVE_MINUTES = [1, 2, 10]  # the network's budget at each of those sizes


def _alignment_rows(options: Namespace) -> list[Row]:
    variants = _ALIGNMENT_VARIANTS
    if options.variant:
        variants = {f"variant-{number}": flags for number, flags in enumerate(options.variant, 1)}
    rows = [
        Row("alignment/first-run", partial(measures.align_with_seqlens, first_run=True)),
        Row("alignment/default", measures.align_with_seqlens),
    ]
    for name, flags in variants.items():
        rows.append(Row(f"alignment/{name}", partial(measures.align_with_seqlens, flags=flags.split())))
    rows.append(Row("alignment/eflomal", measures.align_with_eflomal))
    return rows


def _curve_rows(options: Namespace) -> list[Row]:
    def row(system: str, pairs: int, flags: Sequence[str]) -> Row:
        return Row(f"curve/{system}-{pairs}", partial(measures.curve_point, system=system, pairs=pairs, flags=flags))

    if len(options.pairs) != len(options.minutes):
        raise BenchmarkError("Give as many --minutes as --pairs.")
    rows = []
    for pairs, minutes in zip(options.pairs, options.minutes, strict=True):
        rows.append(row("phrase-based", pairs, measures.PHRASE_BASED))
        rows.append(row("neural", pairs, ["--minutes", str(minutes)]))
    return rows


def _rows(options: Namespace) -> list[Row]:
    return [
        *_alignment_rows(options),
        Row("translation", measures.translation),
        Row("memory", measures.hansards_training),
        *_curve_rows(options),
    ]


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--split", choices=["test", "trial"], default="test", help="the gold links to score against")
    parser.add_argument("--variant", action="append", help="flags for a run of seqlens align, in place of our variants")
    parser.add_argument("--pairs", type=int, nargs="+", default=_CURVE_PAIRS, help="the curve's sizes")
    parser.add_argument("--minutes", type=float, nargs="+", default=_CURVE_MINUTES, help="the network's, at each size")


def _draw_curve(results: Sequence[Result], workspace: Workspace) -> None:
    """Plot the points of the curve that have been measured, if there are any."""
    from benchmarks.phrases.plot import plot_curve  # Matplotlib would add to the memory that the commands inherit

    bleu = defaultdict(dict)
    for result in results:
        group, _, point = result.row.name.partition("/")
        if group == "curve" and result.passed:
            system, _, pairs = point.rpartition("-")
            bleu[system][int(pairs)] = result.figures["BLEU"]
    if bleu:
        path = workspace.work / "phrases" / "phrases-curve.svg"
        path.parent.mkdir(exist_ok=True)
        plot_curve(bleu, path)
        print(f"The curve is drawn in {path}")


SUITE = Suite(_rows, _add_options, finish=_draw_curve)
