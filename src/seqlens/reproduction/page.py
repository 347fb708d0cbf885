"""reproduction.html, reproduction.json and figures/."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from seqlens.analysis.decomposition.components import COMPONENTS
from seqlens.core.files import write_bytes, write_json, write_text
from seqlens.core.sections import Figure, Finding, Section, Table
from seqlens.report.figures.style import new_axes, report_style, to_png, to_svg
from seqlens.report.format import percent, visible
from seqlens.report.page import fill_template
from seqlens.report.sections import states
from seqlens.report.sections.states import numbers
from seqlens.reproduction.claims import Verdict
from seqlens.reproduction.figures import PLATES
from seqlens.reproduction.results import PAPER_STEPS, Measured, Results, Run

_SHIFTING_WORDS = ("twice", "left")
_WORDS_LISTED = 30
Trained = Sequence[tuple[Run, Measured]]
PAGE = "reproduction.html"
_TITLES = {
    "title": "Understanding How Encoder-Decoder Architectures Attend",
    "subtitle": "The experiments of Aitken, Ramasesh, Cao and Maheswaranathan 2021, run again",
}


def sections(verdicts: Sequence[Verdict], runs: Sequence[Run], results: Results) -> list[Section]:
    trained = [(run, results[run.name]) for run in runs if run.name in results]
    figures = [figure for plate in PLATES if (figure := plate.figure(results))]
    details = [table for table in _details(trained) if table.rows]
    claims = [_claims(subject, list(rows)) for subject, rows in groupby(verdicts, lambda each: each.claim.subject)]
    lead = (
        "Measured on fresh pairs, decoded greedily. Several seeds are given as their mean and their range, and each "
        "must reach the floor. Without recurrence a GRU and a UGRNN are one function, so AO has one model for both."
    )
    found = [
        Section("Claims", "Published and measured", lead, claims),
        Section("Figures", "The figures", "Drawn from the first seed. figures/ has each as SVG and PNG.", figures),
        Section("Details", "Shares, readouts, trees and words", blocks=details),
        Section("Models", "The models", blocks=[_models(trained)]),
    ]
    return [section for section in found if section.blocks]


def _claims(subject: str, verdicts: Sequence[Verdict]) -> Table:
    def row(verdict: Verdict) -> list[str]:
        claim = verdict.claim
        floor = "" if claim.floor is None else claim.form.format(claim.floor)
        seeds = f"{len(verdict.values)} of {len(claim.runs)}" if len(claim.runs) > 1 and verdict.values else ""
        steps = ", ".join(f"{steps:,}" for steps in sorted(set(verdict.steps)))
        outcome = {True: "met", False: "MISSED", None: ""}[verdict.holds]
        return [claim.run.title + claim.side, claim.published, verdict.measured, floor, outcome, seeds, steps]

    columns = "Model", "Published", "Measured", "Floor", "", "Seeds", "Steps"
    return Table(subject, columns, list(map(row, verdicts)), wide=True)


def _models(trained: Trained) -> Table:
    rows = [
        [
            run.name,
            f"{each.steps:,} of {PAPER_STEPS[run.task]:,}",
            f"{each.kept_step:,}",
            f"{each.seconds / 60:.1f}",
            *(f"{value:.2f}%" for value in (each.word_accuracy, each.padded_accuracy, each.phrase_accuracy)),
            "" if each.bleu is None else f"{each.bleu:.1f}",
        ]
        for run, each in trained
    ]
    columns = "Folder in models/", "Steps", "Kept", "Minutes", "Words right", "With padding", "Phrases right", "BLEU"
    note = (
        "A shortened run is the beginning of the paper's: the same learning rate at each step, stopped early. "
        "VED, and AED with UGRNNs, keep the weights of their last record in validation, and the others their last. "
        "The paper's word accuracy counts the end token and the padding as words."
    )
    return Table("Training and accuracy", columns, rows, note=note, wide=True)


def _details(trained: Trained) -> Iterator[Table]:
    firsts = [(run, each) for run, each in trained if run.seed == 1]
    yield _shares(firsts)
    shifts = [
        [run.model, *states.shift_row(shift)]
        for run, each in firsts
        for word in _SHIFTING_WORDS * (run.task == "escan" and not run.learned)
        for shift in each.dynamics.shifts
        if shift.word == word
    ]
    heading = "eSCAN: what moves attention at “twice” and “left”"
    yield Table(heading, ("Model", *states.SHIFT_COLUMNS), shifts, 5, states.SHIFTS_NOTE, wide=True)
    for run, each in firsts:
        if run.cell == "gru" and not run.learned:
            yield from _of_model(run, each)


def _shares(trained: Trained) -> Table:
    signs = dict(zip(COMPONENTS, "μχΔ", strict=True))
    terms = [(query, key) for query in COMPONENTS for key in COMPONENTS]
    rows = [
        [
            run.title,
            *(f"{each.paper_shares[query][key]:.2f}" for query, key in terms),
            f"{each.shares['temporal']['temporal']:.2f}",
        ]
        for run, each in trained
        if each.paper_shares and each.shares
    ]
    note = (
        "Equation 14, for the decoder's component · the encoder's: μ temporal, χ input and Δ delta. The last column is "
        "the share that seqlens reports elsewhere: centred over the source, with components fitted on other pairs."
    )
    columns = "Model", *(f"{signs[query]}·{signs[key]}" for query, key in terms), "μ·μ, centred"
    return Table("The nine shares", columns, rows, note=note, wide=True)


def _of_model(run: Run, measured: Measured) -> Iterator[Table]:
    found = measured.dynamics
    if found.two_readouts and run.task != "translation":
        note = (
            "Published: an output's two readouts are nearly orthogonal, those of the state lie close together, and the "
            "context's margin is several times the state's."
        )
        rows = states.readout_rows(found.two_readouts)
        yield Table(f"Context against state: {run.title}", ("Measure", "Mean"), rows, note=note)
    if found.tree:
        note = (
            f"{states.SPREAD_NOTE} Published: a tree, and no mirror. In the first five steps, "
            f"{percent(found.tree.own_step)} of the encoder's states are nearest to their own step's mean."
        )
        yield Table(f"Tree and mirror: {run.title}", states.SPREAD_COLUMNS, states.spread_rows(found.tree), note=note)
    if run.task == "translation":
        implied = {entry.word: entry.translation for entry in found.dictionary}
        listed = list(measured.partners.items())[:_WORDS_LISTED]
        words = [[visible(each) for each in (word, implied.get(word, ""), partner)] for word, partner in listed]
        note = "A word's partner is the one with the highest Dice coefficient over the training pairs."
        yield Table(f"The implied dictionary: {run.title}", ("Word", "Implied", "Partner"), words, 3, note)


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
