"""The plot of BLEU against the number of training pairs."""

from pathlib import Path

from matplotlib.ticker import NullLocator

from seqlens.report.figures.style import COLOURS, new_axes, report_style, to_svg

_COLOURS = {"phrase-based": COLOURS["accent"], "neural": COLOURS["tokens"]}


def plot_curve(bleu: dict[str, dict[int, float]], path: Path) -> None:
    """Write an SVG with a line for each system. `bleu` holds each system's scores by the number of pairs."""
    with report_style():
        axes = new_axes(4.6, 2.4)
        axes.figure.set_facecolor("white")  # readable on a dark page too
        all_sizes = set()
        for system, by_size in bleu.items():
            sizes = sorted(by_size)
            scores = [by_size[size] for size in sizes]
            axes.plot(sizes, scores, marker="o", markersize=4, color=_COLOURS[system], label=system.capitalize())
            all_sizes.update(sizes)
        ticks = sorted(all_sizes)
        axes.set(xscale="log", xlabel="Training pairs", ylabel="BLEU on Multi30k test 2016", ylim=(0, 70))
        axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid(axis="y")
        axes.legend(loc="lower right")
        path.write_text(to_svg(axes), encoding="utf-8")
