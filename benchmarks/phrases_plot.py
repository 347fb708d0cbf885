"""BLEU against the number of training pairs."""

from pathlib import Path

from matplotlib.ticker import NullLocator

from seqlens.report.canvas import COLOURS, new_axes, report_style, to_svg

_COLOURS = {"phrase-based": COLOURS["accent"], "neural": COLOURS["tokens"]}


def plot_curve(points: dict[str, dict[str, dict[str, float]]], path: Path) -> None:
    with report_style():
        axes = new_axes(4.6, 2.4)
        axes.figure.set_facecolor("white")  # readable on a dark page too
        for system, by_size in points.items():
            sizes, scores = zip(*sorted((int(size), point["bleu"]) for size, point in by_size.items()), strict=True)
            axes.plot(sizes, scores, marker="o", markersize=4, color=_COLOURS[system], label=system.capitalize())
        sizes = sorted({int(size) for by_size in points.values() for size in by_size})
        axes.set(xscale="log", xlabel="Training pairs", ylabel="BLEU on Multi30k test 2016", ylim=(0, 60))
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid(axis="y")
        axes.legend(loc="lower right")
        path.write_text(to_svg(axes), encoding="utf-8")
