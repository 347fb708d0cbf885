"""Writes the results of the reproduction: reproduction.html, reproduction.json and figures/."""

from collections.abc import Iterator, Sequence
from itertools import groupby, product
from pathlib import Path
from typing import Any

from seqlens.analysis.decomposition.components import COMPONENTS
from seqlens.core.files import write_bytes, write_json, write_text
from seqlens.core.sections import Figure, Finding, Section, Table
from seqlens.report.figures.style import new_axes, report_style, to_png, to_svg
from seqlens.report.format import percent, visible
from seqlens.report.page import render_sections_page
from seqlens.report.sections.states import (
    SHIFT_COLUMNS,
    SHIFTS_NOTE,
    SPREAD_COLUMNS,
    SPREAD_NOTE,
    dynamics_summary,
    readout_rows,
    shift_row,
    spread_rows,
)
from seqlens.reproduction.claims import Verdict
from seqlens.reproduction.figures import PAPER_FIGURES
from seqlens.reproduction.results import PAPER_STEPS, SEEDS, Measurements, Results, Run

_TITLE = "Understanding How Encoder-Decoder Architectures Attend"
_SUBTITLE = "The experiments of Aitken, Ramasesh, Cao and Maheswaranathan 2021, run again"
_OUTCOMES = {True: "met", False: "MISSED", None: ""}
_SHIFTING_WORDS = ("twice", "left")
_MAX_DICTIONARY_ROWS = 30

TrainedModels = Sequence[tuple[Run, Measurements]]


def save_page(folder: Path, verdicts: Sequence[Verdict], runs: Sequence[Run], results: Results) -> Path:
    """Write the page, its JSON and its figures, and return the page's path. `runs` are all the paper's models."""
    figures = []
    for paper_figure in PAPER_FIGURES:
        figure = paper_figure.figure(results)
        if figure is not None:
            figures.append(figure)
    svgs = {figure.name: _save_figure(folder / "figures", figure) for figure in figures}
    write_json(folder / "reproduction.json", reproduction_summary(verdicts, results))

    trained = [(run, results[run.name]) for run in runs if run.name in results]
    findings = reproduction_findings(verdicts, runs, results)
    sections = _sections(verdicts, figures, trained)
    page = folder / "reproduction.html"
    write_text(page, render_sections_page(_TITLE, findings, sections, svgs, _SUBTITLE))
    return page


def reproduction_summary(verdicts: Sequence[Verdict], results: Results) -> dict[str, Any]:
    """Return the content of reproduction.json."""
    models = {}
    for name, measurements in results.items():
        models[name] = measurements.model_dump() | {"dynamics": dynamics_summary(measurements.dynamics)}
    return {"claims": [verdict.as_json() for verdict in verdicts], "models": models}


def reproduction_findings(verdicts: Sequence[Verdict], runs: Sequence[Run], results: Results) -> list[Finding]:
    """Say how many of the claims' floors are met, and how many of the paper's models are trained."""
    shortened = sum(results[run.name].steps < PAPER_STEPS[run.task] for run in runs if run.name in results)
    schedule = "All on the paper's schedule."
    if shortened:
        schedule = f"{shortened} of them on a shortened schedule."
    return [_floors_finding(verdicts), Finding(f"{len(results)} of {len(runs)} models are trained.", schedule)]


def _floors_finding(verdicts: Sequence[Verdict]) -> Finding:
    with_floor = [verdict for verdict in verdicts if verdict.claim.floor is not None]
    met = [verdict for verdict in with_floor if verdict.holds is True]
    missed = [verdict for verdict in with_floor if verdict.holds is False]
    unmeasured = len(with_floor) - len(met) - len(missed)
    lacking_seeds = sum(len(verdict.values) < len(verdict.claim.runs) for verdict in met)

    sentences = []
    if lacking_seeds:
        sentences.append(f"For {lacking_seeds} of them some seeds are still to come.")
    if unmeasured:
        sentences.append(f"Not measured yet: {unmeasured}.")
    if missed:
        misses = [f"{verdict.claim.subject} ({verdict.claim.run.title}): {verdict.measured}" for verdict in missed]
        sentences.append(f"Missed: {'; '.join(misses)}.")
    else:
        sentences.append("None is missed.")
    return Finding(f"{len(met)} of {len(with_floor)} floors are met.", " ".join(sentences))


def _save_figure(folder: Path, figure: Figure) -> str:
    """Save a figure as PNG and as SVG, and return the SVG."""
    with report_style():
        axes = new_axes(1, 1)  # the paper's figures set their own size
        figure.draw(axes)
        png = to_png(axes)
        svg = to_svg(axes)
    write_bytes(folder / f"{figure.name}.png", png)
    write_text(folder / f"{figure.name}.svg", svg)
    return svg


def _sections(verdicts: Sequence[Verdict], figures: Sequence[Figure], trained: TrainedModels) -> list[Section]:
    by_subject = groupby(verdicts, lambda verdict: verdict.claim.subject)
    claim_tables = [_claims_table(subject, list(group)) for subject, group in by_subject]
    detail_tables = [table for table in _detail_tables(trained) if table.rows]
    lead = (
        "Measured on fresh pairs, decoded greedily. Several seeds are given as their mean and their range, and each "
        "must reach the floor. Without recurrence a GRU and a UGRNN are one function, so AO has one model for both."
    )
    sections = [
        Section("Claims", "Published and measured", lead, claim_tables),
        Section("Figures", "The figures", "Drawn from the first seed. figures/ has each as SVG and PNG.", figures),
        Section("Details", "Shares, readouts, trees and words", blocks=detail_tables),
        Section("Models", "The models", blocks=[_models_table(trained)]),
    ]
    return [section for section in sections if section.blocks]


def _claims_table(subject: str, verdicts: Sequence[Verdict]) -> Table:
    rows = []
    for verdict in verdicts:
        claim = verdict.claim
        floor = ""
        if claim.floor is not None:
            floor = claim.value_format.format(claim.floor)
        seeds = ""
        if len(claim.runs) > 1 and verdict.values:
            seeds = f"{len(verdict.values)} of {len(claim.runs)}"
        steps = ", ".join(f"{steps:,}" for steps in sorted(set(verdict.steps)))
        outcome = _OUTCOMES[verdict.holds]
        rows.append([claim.model_title, claim.published, verdict.measured, floor, outcome, seeds, steps])
    columns = ["Model", "Published", "Measured", "Floor", "", "Seeds", "Steps"]
    return Table(subject, columns, rows, wide=True)


def _models_table(trained: TrainedModels) -> Table:
    rows = []
    for run, measurements in trained:
        bleu = ""
        if measurements.bleu is not None:
            bleu = f"{measurements.bleu:.1f}"
        row = [
            run.name,
            f"{measurements.steps:,} of {PAPER_STEPS[run.task]:,}",
            f"{measurements.kept_step:,}",
            f"{measurements.seconds / 60:.1f}",
            f"{measurements.word_accuracy:.2f}%",
            f"{measurements.padded_accuracy:.2f}%",
            f"{measurements.phrase_accuracy:.2f}%",
            bleu,
        ]
        rows.append(row)
    columns = ["Folder in models/", "Steps", "Kept", "Minutes", "Words right", "With padding", "Phrases right", "BLEU"]
    note = (
        "A shortened run is the beginning of the paper's: the same learning rate at each step, stopped early. "
        "VED, and AED with UGRNNs or LSTMs, keep the weights of their last record in validation. "
        "The others keep their last. "
        "The paper's word accuracy counts the end token and the padding as words."
    )
    return Table("Training and accuracy", columns, rows, note=note, wide=True)


def _detail_tables(trained: TrainedModels) -> Iterator[Table]:
    first_seeds = [(run, measurements) for run, measurements in trained if run.seed == SEEDS[0]]
    yield _shares_table(first_seeds)
    yield _shifts_table(first_seeds)
    for run, measurements in first_seeds:
        if run.cell == "gru" and not run.learned:
            yield from _tables_of_model(run, measurements)


def _shares_table(trained: TrainedModels) -> Table:
    terms = list(product(COMPONENTS, COMPONENTS))
    rows = []
    for run, measurements in trained:
        if not measurements.paper_shares or not measurements.shares:
            continue
        paper_shares = [f"{measurements.paper_shares[query][key]:.2f}" for query, key in terms]
        centred = measurements.shares["temporal"]["temporal"]
        rows.append([run.title, *paper_shares, f"{centred:.2f}"])

    symbols = dict(zip(COMPONENTS, "μχΔ", strict=True))
    term_names = [f"{symbols[query]}·{symbols[key]}" for query, key in terms]
    note = (
        "Equation 14, for the decoder's component · the encoder's: μ temporal, χ input and Δ delta. The last column is "
        "the share that seqlens reports elsewhere: centred over the source, with components fitted on other pairs."
    )
    return Table("The nine shares", ["Model", *term_names, "μ·μ, centred"], rows, note=note, wide=True)


def _shifts_table(trained: TrainedModels) -> Table:
    rows = []
    for run, measurements in trained:
        if run.task != "escan" or run.learned:
            continue
        for word in _SHIFTING_WORDS:
            shifts = [shift for shift in measurements.dynamics.shifts if shift.word == word]
            rows += [[run.description, *shift_row(shift)] for shift in shifts]
    heading = "eSCAN: what moves attention at “twice” and “left”"
    return Table(heading, ["Model", *SHIFT_COLUMNS], rows, text_columns=5, note=SHIFTS_NOTE, wide=True)


def _tables_of_model(run: Run, measurements: Measurements) -> Iterator[Table]:
    dynamics = measurements.dynamics
    if dynamics.two_readouts and run.task != "translation":
        note = (
            "Published: an output's two readouts are nearly orthogonal, those of the state lie close together, and the "
            "context's margin is several times the state's."
        )
        rows = readout_rows(dynamics.two_readouts)
        yield Table(f"Context against state: {run.title}", ["Measure", "Mean"], rows, note=note)
    if dynamics.tree:
        note = (
            f"{SPREAD_NOTE} Published: a tree, and no mirror. In the first five steps, "
            f"{percent(dynamics.tree.own_step)} of the encoder's states are nearest to their own step's mean."
        )
        yield Table(f"Tree and mirror: {run.title}", SPREAD_COLUMNS, spread_rows(dynamics.tree), note=note)
    if run.task == "translation":
        yield _dictionary_table(run, measurements)


def _dictionary_table(run: Run, measurements: Measurements) -> Table:
    implied = {entry.word: entry.translation for entry in measurements.dynamics.dictionary}
    partners = list(measurements.partners.items())[:_MAX_DICTIONARY_ROWS]
    rows = [[visible(word), visible(implied.get(word, "")), visible(partner)] for word, partner in partners]
    note = "A word's partner is the one with the highest Dice coefficient over the training pairs."
    columns = ["Word", "Implied", "Partner"]
    return Table(f"The implied dictionary: {run.title}", columns, rows, text_columns=3, note=note)
