"""The report's section on hidden states. The reproduction's page shares its notes and the rows of its tables."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean
from typing import Any

from seqlens.analysis.dynamics.results import Drift, Dynamics, Shift, Tree, TwoReadouts
from seqlens.core.sections import Block, Figure, Section, Table
from seqlens.core.wording import counted
from seqlens.report.figures.states import draw_clouds, draw_drift, draw_paths, draw_tree
from seqlens.report.format import percent, signed, visible

FIRST_STEPS = 3  # the weight on the last source position is averaged over this many output steps
PATH_KEY = "A path runs from a square to a star, and is lighter at earlier steps."
CLOUD_KEY = (
    "Light dots are the encoder's input-delta components, and a cross is a word's input component. Dark dots, where "
    "they share that space, are the decoder's. Lines are the readouts less their mean, on a scale of their own."
)
SHIFT_COLUMNS = ("Attention goes", "Mostly to write", "Largest term", "Next", "Times an occurrence")
SHIFTS_NOTE = (
    "Steps where the most weight falls elsewhere than the temporal components alone would put it. A term, query "
    "component · key component, is given with its mean part in the lead of the attended word over theirs."
)
SPREAD_COLUMNS = ("Last words shared", "Encoder, after reading them", "Decoder, before writing them")
SPREAD_NOTE = (
    "The distance between states that share these words, as a fraction of that between any two of one length. An "
    "encoder that keeps earlier words, as a tree does, stays above 0. A decoder that mirrored the tree would be near 0."
)
_MAX_DICTIONARY_ROWS = 12
_MAX_SHIFT_ROWS = 8
# The fields of `Dynamics` that only pictures need.
_COORDINATE_FIELDS: dict[str, Any] = {
    "paths": True,
    "example": True,
    "side_clouds": True,
    "clouds": {"encoder", "decoder", "readouts", "state_readouts"},
    "autonomy": {side: {"temporal", "null"} for side in ("encoder", "decoder")},
    "tree": {"prefixes", "paths", "paths_in_time"},
}


def dynamics_sections(dynamics: Dynamics | None) -> list[Section]:
    """Return the section on hidden states, or no section if they were not analysed."""
    if dynamics is None:
        return []
    lead = (
        f"Each state of {counted(dynamics.examples, 'example')} is split into a temporal component, the mean at its "
        "position; an input component, the mean of the rest for the token just read; and a delta."
    )
    blocks = list(_blocks(dynamics))
    return [Section("States", "What its states hold", lead, blocks, summary={"states": dynamics_summary(dynamics)})]


def dynamics_summary(dynamics: Dynamics) -> dict[str, object]:
    """Return the measurements for a JSON file, without the coordinates of pictures."""
    return dynamics.model_dump(exclude=_COORDINATE_FIELDS)


def early_weight_on_last(dynamics: Dynamics) -> float:
    """Return the mean weight on the last source position during the first output steps."""
    return fmean(dynamics.on_last_state[:FIRST_STEPS])


def shift_row(shift: Shift) -> list[str]:
    """Return the cells under `SHIFT_COLUMNS` for one shift of attention."""
    largest_terms = [f"{term.replace('.', '·')} {signed(part, 1)}" for term, part in shift.movers[:2]]
    return [f"{shift.way} {visible(shift.word)}", visible(shift.writing), *largest_terms, f"{shift.per_occurrence:.2f}"]


def readout_rows(readouts: TwoReadouts) -> list[tuple[str, str]]:
    """Return the rows of the table that sets the readout of the context against that of the state."""
    between = ""
    if readouts.degrees_between is not None:
        between = f"{readouts.degrees_between:.0f}°"
    return [
        ("Angle between an output's two readouts", between),
        ("Angle among the context's readouts", f"{readouts.degrees_among_context:.0f}°"),
        ("Angle among the state's readouts", f"{readouts.degrees_among_state:.0f}°"),
        ("Logit margin from the context", f"{readouts.context_margin:.2f}"),
        ("Logit margin from the state", f"{readouts.state_margin:.2f}"),
    ]


def spread_rows(tree: Tree) -> list[list[str]]:
    """Return the cells under `SPREAD_COLUMNS`, with a row for each number of shared words."""
    spreads = zip(tree.encoder_spread, tree.decoder_spread, strict=False)
    return [[str(shared), f"{encoder:.2f}", f"{decoder:.2f}"] for shared, (encoder, decoder) in enumerate(spreads, 1)]


def _blocks(dynamics: Dynamics) -> Iterator[Block]:
    """Yield a table or a figure for each analysis that applies to the model."""
    if dynamics.dictionary:
        yield _dictionary_table(dynamics)
    if dynamics.clouds:
        yield Figure("components", "Words against readouts", partial(draw_clouds, clouds=dynamics.clouds), CLOUD_KEY)
    if dynamics.paths and not dynamics.example:  # with attention, each head has its own paths
        yield Figure("state-paths", "Temporal components", partial(draw_paths, paths=dynamics.paths), PATH_KEY)
    yield _drift_figure("encoder", dynamics.autonomy.encoder)
    yield _drift_figure("decoder", dynamics.autonomy.decoder)

    reliance = _reliance_rows(dynamics)
    if reliance:
        yield Table("What the decoder relies on", ("Measure", "Value"), reliance)
    if dynamics.two_readouts:
        note = "A margin is the largest logit less the second, from that readout alone. The end token is left out."
        yield Table("Context against state", ("Measure", "Mean"), readout_rows(dynamics.two_readouts), note=note)
    if dynamics.shifts:
        yield _shifts_table(dynamics)
    if dynamics.tree:
        yield from _tree_blocks(dynamics.tree)


def _dictionary_table(dynamics: Dynamics) -> Table:
    entries = dynamics.dictionary[:_MAX_DICTIONARY_ROWS]
    rows = [[visible(entry.word), visible(entry.translation), f"{entry.count:,}"] for entry in entries]
    note = "The output whose logit rises most when the top cross-attention reads a token's input component."
    if not dynamics.exact_readouts:
        note += " This model's readout is not linear, so its slope on one example stands in for it."
    return Table("The dictionary that it implies", ("Source", "Output", "Seen"), rows, text_columns=2, note=note)


def _drift_figure(side: str, drift: Drift) -> Figure:
    note = (
        f"With every token's vector set to zero, the states lie {percent(drift.distance)} of a temporal "
        f"component's length away from it, and {percent(drift.state_distance)} of a state's. {PATH_KEY}"
    )
    draw = partial(draw_drift, drift=drift, is_decoder=side == "decoder")
    return Figure(f"{side}-without-input", f"The {side} without input", draw, note)


def _reliance_rows(dynamics: Dynamics) -> list[tuple[str, str]]:
    rows = []
    if dynamics.blinding:
        rows.append(("Token accuracy, decoding greedily", f"{dynamics.blinding.usual:.1f}%"))
        rows.append(("The same with its own last token hidden", f"{dynamics.blinding.without_decoder_inputs:.1f}%"))
    if dynamics.on_last_state:
        label = f"Weight on the last source position in the first {FIRST_STEPS} steps"
        if dynamics.head is not None:
            label += f", head {dynamics.head}"
        rows.append((label, percent(early_weight_on_last(dynamics))))
    return rows


def _shifts_table(dynamics: Dynamics) -> Table:
    heading = "What moves attention"
    if dynamics.head is not None:
        heading += f" in head {dynamics.head} of the top layer"
    rows = [shift_row(shift) for shift in dynamics.shifts[:_MAX_SHIFT_ROWS]]
    return Table(heading, SHIFT_COLUMNS, rows, text_columns=4, note=SHIFTS_NOTE, wide=True)


def _tree_blocks(tree: Tree) -> Iterator[Block]:
    note = "A line for each way of beginning a source. Lines are alike in colour where their last words agree."
    yield Figure("tree", "The encoder's first steps", partial(draw_tree, tree=tree, in_time=True), note)
    rows = spread_rows(tree)
    if rows:
        yield Table("Whether the decoder mirrors the encoder", SPREAD_COLUMNS, rows, note=SPREAD_NOTE)
