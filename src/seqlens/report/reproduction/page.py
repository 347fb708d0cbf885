"""reproduction.html, reproduction.json and figures/."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seqlens.core.files import write_bytes, write_json, write_text
from seqlens.core.sections import Figure, Finding
from seqlens.report.canvas import new_axes, report_style, to_png, to_svg
from seqlens.report.dynamics_sections import numbers
from seqlens.report.page import fill_template
from seqlens.report.reproduction.claims import Verdict
from seqlens.report.reproduction.content import PAPER_STEPS, Results, Run
from seqlens.report.reproduction.sections import sections

PAGE = "reproduction.html"
_TITLES = {
    "title": "Understanding How Encoder-Decoder Architectures Attend",
    "subtitle": "The experiments of Aitken, Ramasesh, Cao and Maheswaranathan 2021, run again",
}


def summary(verdicts: Sequence[Verdict], results: Results) -> dict[str, Any]:
    models = {name: each.model_dump() | {"dynamics": numbers(each.dynamics)} for name, each in results.items()}
    return {"claims": [verdict.as_json() for verdict in verdicts], "models": models}


def save_page(folder: Path, verdicts: Sequence[Verdict], runs: Sequence[Run], results: Results) -> None:
    """`runs` are all of the paper's, trained or not."""
    shown = sections(verdicts, runs, results)
    figures = [block for section in shown for block in section.blocks if isinstance(block, Figure)]
    drawn = {figure.name: _save_figure(folder / "figures", figure) for figure in figures}
    write_json(folder / "reproduction.json", summary(verdicts, results))
    opening = findings(verdicts, runs, results)
    write_text(
        folder / PAGE, fill_template("sections.html.j2", shown, drawn, ["page.css"], [], **_TITLES, findings=opening)
    )


def findings(verdicts: Sequence[Verdict], runs: Sequence[Run], results: Results) -> list[Finding]:
    floors = [verdict for verdict in verdicts if verdict.claim.floor is not None]
    met, missed, open_ = ([each for each in floors if each.holds is outcome] for outcome in (True, False, None))
    misses = "; ".join(f"{each.claim.subject} ({each.claim.run.title}): {each.measured}" for each in missed)
    rest = f"Not measured yet: {len(open_)}. " * bool(open_) + (f"Missed: {misses}." if missed else "None is missed.")
    if partly := sum(len(each.values) < len(each.claim.runs) for each in met):
        rest = f"For {partly} of them some seeds are still to come. {rest}"
    shortened = sum(run.name in results and results[run.name].steps < PAPER_STEPS[run.task] for run in runs)
    schedule = f"{shortened} of them on a shortened schedule." if shortened else "All on the paper's schedule."
    return [
        Finding(f"{len(met)} of {len(floors)} floors are met.", rest),
        Finding(f"{len(results)} of {len(runs)} models are trained.", schedule),
    ]


def _save_figure(folder: Path, figure: Figure) -> str:
    with report_style():
        axes = new_axes(1, 1)
        figure.draw(axes)
        png, svg = to_png(axes), to_svg(axes)
    write_bytes(folder / f"{figure.name}.png", png)
    write_text(folder / f"{figure.name}.svg", svg)
    return svg
