"""Printing rows and their results as Markdown tables, with one line for each figure."""

from collections.abc import Sequence

from benchmarks.common.rows import Result, Row, Target, is_finite


def print_results(results: Sequence[Result]) -> None:
    """Print every figure with its verdict, then the machines, the errors and the rows that failed."""
    lines = []
    for result in results:
        lines += _under_name(result.row.name, _result_lines(result))
    print_table(["Row", "Figure", "Value", "Floor", "Aim", "Verdict"], lines)

    for machine in sorted({result.machine for result in results if result.machine}):
        print(f"Measured on: {machine}")
    for result in results:
        if result.error:
            print(f"{result.row.name}: {result.error}")
    failed = [result.row.name for result in results if not result.passed]
    print(f"{len(results) - len(failed)} of {len(results)} rows passed.")
    if failed:
        print(f"FAILED: {', '.join(failed)}")


def print_targets(rows: Sequence[Row]) -> None:
    """Print every row with its floors and aims."""
    lines = []
    for row in rows:
        target_lines = [[target.figure, *_bounds(target)] for target in row.targets]
        lines += _under_name(row.name, target_lines or [["", "", ""]])
    print_table(["Row", "Figure", "Floor", "Aim"], lines)


def print_table(header: list[str], lines: Sequence[list[str]]) -> None:
    """Print a Markdown table whose columns line up."""
    widths = [max(map(len, column)) for column in zip(header, *lines, strict=True)]
    rule = ["-" * width for width in widths]
    for cells in [header, rule, *lines]:
        padded = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        print(f"| {' | '.join(padded)} |")
    print()


def _under_name(name: str, lines: list[list[str]]) -> list[list[str]]:
    """Add a first column that names the row on its first line."""
    first, *others = lines
    return [[name, *first], *(["", *line] for line in others)]


def _result_lines(result: Result) -> list[list[str]]:
    targets = {target.figure: target for target in result.row.targets}
    lines = []
    for figure in result.figures | targets:  # a figure that has a target is listed even if it is missing
        value = result.figures.get(figure)
        target = targets.get(figure)
        lines.append([figure, _format_value(value), *_bounds(target), _verdict(value, target)])
    if not lines:
        lines.append(["", _format_value(None), *_bounds(None), _verdict(None, None)])
    return lines


def _bounds(target: Target | None) -> tuple[str, str]:
    """Return the cells of the floor and the aim."""
    if target is None:
        return "", ""
    sign = "≤" if target.lower_is_better else "≥"
    floor = f"{sign} {target.floor:g}"
    if target.aim is None:
        return floor, ""
    return floor, f"{sign} {target.aim:g}"


def _verdict(value: float | None, target: Target | None) -> str:
    if value is None:
        return "FAILED: missing"
    if not is_finite(value):
        return "FAILED: not finite"
    if target is None:
        return ""
    if not target.meets_floor(value):
        return "FAILED: floor missed"
    if target.meets_aim(value):
        return "aim met"
    return "floor met"


def _format_value(value: float | None) -> str:
    if value is None:
        return "–"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.4g}"
