"""Saved results as Markdown, and the verdict on each row."""

from collections.abc import Iterable, Sequence

from benchmarks.rows import OURS, Row
from benchmarks.workspace import Result, Workspace

_METRICS = {"word_error": "word error", "bleu": "BLEU"}


def report(rows: Sequence[Row], workspace: Workspace) -> bool:
    """Prints the table and the evidence under it. Returns whether every measured ratio holds its floor."""
    results = {row.name: workspace.load(row.name) for row in rows}
    ratios = {row.name: row.ratio(results[row.name]) for row in rows}
    print_table(
        ["Measure", OURS, "Peers", "Ratio", "Floor", "Aim", "Verdict"],
        (_line(row, results[row.name], ratios[row.name]) for row in rows),
    )
    for row in rows:
        _print_losses(row, results[row.name])
    for hardware in sorted({result["hardware"] for row in results.values() for result in row.values()}):
        print(f"Measured on: {hardware}")
    return all(ratio >= row.floor for row in rows if (ratio := ratios[row.name]) is not None)


def _line(row: Row, results: dict[str, Result], ratio: float | None) -> list[str]:
    return [
        row.title,
        _figure(results[OURS]) if OURS in results else "",
        "; ".join(f"{name} {_figure(result)}" for name, result in results.items() if name != OURS),
        f"{ratio:.2f}×" if ratio else "",
        f"{row.floor:g}×",
        f"{row.aim:g}×" if row.aim else "",
        _verdict(row, ratio),
    ]


def _verdict(row: Row, ratio: float | None) -> str:
    if ratio is None:
        return "not measured"
    verdict = "BELOW FLOOR" if ratio < row.floor else "aim met" if row.aim and ratio >= row.aim else "floor met"
    return f"{verdict}; a peer wins" if ratio < 1 and not row.reference else verdict


def _figure(result: Result) -> str:
    value = result["value"]
    notes = []
    if "score" in result:
        notes.append(f"{_METRICS[result['metric']]} {result['score']:.1f}")
    if "output_length" in result:
        notes.append(f"length {result['output_length']:.2f}")
    figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{figure} ({', '.join(notes)})" if notes else figure


def _print_losses(row: Row, results: dict[str, Result]) -> None:
    curves = {name: result for name, result in results.items() if "loss" in result}
    if not curves:
        return
    steps = sorted({step for result in curves.values() for step in result["loss"]}, key=int)
    print(f"`{row.name}`: training loss per token, the mean over the steps since the column before\n")
    print_table(
        ["System", "Parameters", "Tokens a step", *(f"Step {step}" for step in steps)],
        (
            [name, f"{result['parameters']:,}", f"{result['tokens_per_step']:,.0f}"]
            + [f"{result['loss'][step]:.3f}" if step in result["loss"] else "" for step in steps]
            for name, result in curves.items()
        ),
    )


def print_table(header: list[str], lines: Iterable[list[str]]) -> None:
    body = list(lines)
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    for cells in [header, ["-" * width for width in widths], *body]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)) + " |")
    print()
