"""Draws BLEU against the number of training pairs, from scores that are already measured."""

import argparse
from pathlib import Path

from matplotlib.ticker import NullLocator

from seqlens.report.figures.style import COLOURS, new_axes, report_style, to_svg

SIZES = [1000, 5000, 29_000]
_COLOURS = {"phrase-based": COLOURS["accent"], "neural": COLOURS["tokens"]}


def plot_curve(scores: dict[str, dict[int, float]], path: Path) -> None:
    with report_style():
        axes = new_axes(4.6, 2.4)
        axes.figure.set_facecolor("white")  # readable on a dark page too
        for system, by_size in scores.items():
            points = zip(*sorted(by_size.items()), strict=True)
            axes.plot(*points, marker="o", markersize=4, color=_COLOURS[system], label=system.capitalize())
        sizes = sorted({size for by_size in scores.values() for size in by_size})
        axes.set(xscale="log", xlabel="Training pairs", ylabel="BLEU on Multi30k test 2016", ylim=(0, 70))
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid(axis="y")
        axes.legend(loc="lower right")
        path.write_text(to_svg(axes), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.phrases_plot", description=__doc__)
    for system in _COLOURS:
        parser.add_argument(f"--{system}", dest=system, type=float, nargs="+", required=True, help=f"BLEU at {SIZES}")
    parser.add_argument("--out", type=Path, default=Path("docs/images/phrases-curve.svg"))
    options = vars(parser.parse_args())
    plot_curve({system: dict(zip(SIZES, options[system], strict=False)) for system in _COLOURS}, options["out"])


if __name__ == "__main__":
    main()
