"""The report's section on hidden states."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

from seqlens.analysis.dynamics.results import Dynamics, Entry, Shift, Tree, TwoReadouts
from seqlens.core.sections import Block, Figure, Section, Table
from seqlens.report.figures import states as draw
from seqlens.report.format import count, percent, signed, visible

FIRST_STEPS = 3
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
_ENTRIES, _SHIFTS = 12, 8
_DRAWN_ONLY = {
    "paths": True,
    "example": True,
    "side_clouds": True,
    "clouds": {"encoder", "decoder", "readouts", "state_readouts"},
    "autonomy": {side: {"temporal", "null"} for side in ("encoder", "decoder")},
    "tree": {"prefixes", "paths", "paths_in_time"},
}


def dynamics_sections(found: Dynamics | None) -> list[Section]:
    if found is None:
        return []
    lead = (
        f"Each state of {count(found.examples, 'example')} is split into a temporal component, the mean at its "
        "position; an input component, the mean of the rest for the token just read; and a delta."
    )
    return [Section("States", "What its states hold", lead, list(_blocks(found)), summary={"states": numbers(found)})]


def numbers(found: Dynamics) -> dict[str, object]:
    """All but the coordinates of pictures."""
    return found.model_dump(exclude=_DRAWN_ONLY)  # type: ignore[arg-type]


def early_weight_on_last(found: Dynamics) -> float:
    return fmean(found.on_last_state[:FIRST_STEPS])


def shift_row(shift: Shift) -> list[str]:
    movers = [f"{term.replace('.', '·')} {signed(part, 1)}" for term, part in shift.movers[:2]]
    return [f"{shift.way} {visible(shift.word)}", visible(shift.writing), *movers, f"{shift.per_occurrence:.2f}"]


def readout_rows(found: TwoReadouts) -> list[tuple[str, str]]:
    between = "" if found.degrees_between is None else f"{found.degrees_between:.0f}°"
    return [
        ("Angle between an output's two readouts", between),
        ("Angle among the context's readouts", f"{found.degrees_among_context:.0f}°"),
        ("Angle among the state's readouts", f"{found.degrees_among_state:.0f}°"),
        ("Logit margin from the context", f"{found.context_margin:.2f}"),
        ("Logit margin from the state", f"{found.state_margin:.2f}"),
    ]


def spread_rows(found: Tree) -> list[list[str]]:
    rows = enumerate(zip(found.encoder_spread, found.decoder_spread, strict=False), 1)
    return [[str(shared), f"{encoder:.2f}", f"{decoder:.2f}"] for shared, (encoder, decoder) in rows]


def _blocks(found: Dynamics) -> Iterator[Block]:
    if found.dictionary:
        yield _dictionary(found.dictionary, found.exact_readouts)
    if found.clouds:
        yield Figure("components", "Words against readouts", partial(draw.clouds, found=found.clouds), CLOUD_KEY)
    if found.paths and not found.example:  # with attention, each head has its own paths
        yield Figure("state-paths", "Temporal components", partial(draw.paths, found=found.paths), PATH_KEY)
    for side, drift in (("encoder", found.autonomy.encoder), ("decoder", found.autonomy.decoder)):
        note = (
            f"With every token's vector set to zero, the states lie {percent(drift.distance)} of a temporal "
            f"component's length away from it, and {percent(drift.state_distance)} of a state's. {PATH_KEY}"
        )
        picture = partial(draw.drift, found=drift, decoder=side == "decoder")
        yield Figure(f"{side}-without-input", f"The {side} without input", picture, note)
    if rows := list(_reliance(found)):
        yield Table("What the decoder relies on", ("Measure", "Value"), rows)
    if found.two_readouts:
        note = "A margin is the largest logit less the second, from that readout alone. The end token is left out."
        yield Table("Context against state", ("Measure", "Mean"), readout_rows(found.two_readouts), note=note)
    if found.shifts:
        heading = "What moves attention" + ("" if found.head is None else f" in head {found.head} of the top layer")
        yield Table(heading, SHIFT_COLUMNS, list(map(shift_row, found.shifts[:_SHIFTS])), 4, SHIFTS_NOTE, wide=True)
    if found.tree:
        note = "A line for each way of beginning a source. Lines are alike in colour where their last words agree."
        yield Figure("tree", "The encoder's first steps", partial(draw.tree, found=found.tree, in_time=True), note)
        if spreads := spread_rows(found.tree):
            yield Table("Whether the decoder mirrors the encoder", SPREAD_COLUMNS, spreads, note=SPREAD_NOTE)


def _dictionary(entries: Sequence[Entry], exact: bool) -> Table:
    rows = [[visible(each.word), visible(each.translation), f"{each.count:,}"] for each in entries[:_ENTRIES]]
    note = "The output whose logit rises most when the top cross-attention reads a token's input component."
    note += "" if exact else " This model's readout is not linear, so its slope on one example stands in for it."
    return Table("The dictionary that it implies", ("Source", "Output", "Seen"), rows, 2, note)


def _reliance(found: Dynamics) -> Iterator[tuple[str, str]]:
    if found.blinding:
        yield "Token accuracy, decoding greedily", f"{found.blinding.usual:.1f}%"
        yield "The same with its own last token hidden", f"{found.blinding.without_decoder_inputs:.1f}%"
    if found.on_last_state:
        head = "" if found.head is None else f", head {found.head}"
        label = f"Weight on the last source position in the first {FIRST_STEPS} steps{head}"
        yield label, percent(early_weight_on_last(found))
