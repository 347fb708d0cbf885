"""The paper's figures, drawn from our models: a row of panels for each model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from string import ascii_lowercase
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Sheet

from seqlens.analysis.dynamics.results import Dynamics
from seqlens.core.sections import Figure
from seqlens.report.figures import states as draw
from seqlens.report.figures.style import COLOURS
from seqlens.report.format import listed
from seqlens.report.sections.states import CLOUD_KEY, PATH_KEY
from seqlens.reproduction.results import CellName, Results, Run

_WIDTH, _ROW = 9.6, 3.1  # inches
_LEFT, _GAP, _BELOW, _ABOVE = 0.55, 0.55, 0.55, 0.6


class Panel(NamedTuple):
    title: str  # empty for an inset, which stands beside the panel before it
    draw: Callable[[Axes], None]
    width: float = 1


Row = Callable[[Dynamics], Iterator[Panel]]


def _temporal(found: Dynamics) -> Iterator[Panel]:
    if found.paths:
        yield Panel("Temporal components", partial(draw.paths, found=found.paths))
    if found.paths and found.paths.attention:
        yield Panel("", partial(draw.weights, grid=found.paths.attention), 0.45)


def _summary(found: Dynamics) -> Iterator[Panel]:
    yield from _temporal(found)
    if found.clouds:
        yield Panel("Input components and readouts", partial(draw.clouds, found=found.clouds), 1.2)


def _with_example(found: Dynamics) -> Iterator[Panel]:
    if found.example:
        yield Panel("Attention on one pair", partial(draw.example, found=found.example), 0.9)
    yield from _summary(found)


def _autonomous(found: Dynamics) -> Iterator[Panel]:
    for title, drift in (("Encoder", found.autonomy.encoder), ("Decoder", found.autonomy.decoder)):
        yield Panel(title, partial(draw.drift, found=drift, decoder=title == "Decoder"))
        yield Panel("", partial(draw.distances, found=drift), 0.45)


def _readouts(found: Dynamics) -> Iterator[Panel]:
    if found.clouds:
        yield Panel("In the plane of the words", partial(draw.clouds, found=found.clouds, with_state_readouts=True))
    if found.side_clouds:
        yield Panel("From the side", partial(draw.side_clouds, found=found.side_clouds))


def _tree(found: Dynamics) -> Iterator[Panel]:
    if found.tree:
        yield Panel("In their principal components", partial(draw.tree, found=found.tree, in_time=False))
        yield Panel("With time laid along one axis", partial(draw.tree, found=found.tree, in_time=True))


@dataclass(frozen=True)
class PaperFigure:
    name: str
    heading: str
    row: Row
    runs: Sequence[Run]
    caption: str

    def figure(self, results: Results) -> Figure | None:
        """With the rows whose models are trained."""
        rows = [(run, list(self.row(results[run.name].dynamics))) for run in self.runs if run.name in results]
        if not (rows := [(run, panels) for run, panels in rows if panels]):
            return None
        missing = [run.model for run in self.runs if run.name not in results]
        note = self.caption + (f" Not trained yet: {listed(missing)}." if missing else "")
        return Figure(self.name, self.heading, partial(_lay_out, rows=rows), note, wide=True)


def _lay_out(host: Axes, rows: Sequence[tuple[Run, list[Panel]]]) -> None:
    sheet = host.get_figure(root=True)
    assert isinstance(sheet, Sheet)
    host.set_visible(False)
    height = _ROW * (1.3 if len(rows) == 1 else 1)
    sheet.set_size_inches(_WIDTH, whole := height * len(rows))
    letters = iter(ascii_lowercase)
    for number, (run, panels) in enumerate(rows):
        top, left = whole - number * height, _LEFT
        title = run.title[0].upper() + run.title[1:]
        sheet.text(0.1 / _WIDTH, (top - 0.05) / whole, title, va="top", fontweight="bold")
        unit = (_WIDTH - _LEFT - _GAP * len(panels) + 0.3) / sum(panel.width for panel in panels)
        for panel in panels:
            wide, room = unit * panel.width, height - _BELOW - _ABOVE
            tall = room if panel.title else min(wide, room)
            bottom = top - _ABOVE - (room + tall) / 2
            panel.draw(sheet.add_axes((left / _WIDTH, bottom / whole, wide / _WIDTH, tall / whole)))
            if panel.title:
                label = f"({next(letters)}) {panel.title}"
                sheet.text(left / _WIDTH, (top - 0.26) / whole, label, va="top", color=COLOURS["muted"])
            left += wide + _GAP


def _three(cell: CellName) -> list[Run]:
    return [Run("one-to-one", architecture, cell) for architecture in ("aed", "ao", "ved")]


_PATHS = (
    f"{PATH_KEY} Each is centred and scaled before the two are projected together. The small map is the attention "
    "that the temporal components alone give."
)
_SUMMARY = f"{_PATHS} {CLOUD_KEY}"
_DRIFT = f"{PATH_KEY} The small chart is ‖μ − h⁰‖ / ‖μ‖ at each step, for the temporal component μ and the state h⁰."
_ESCAN = [Run("escan", "aed"), Run("escan", "ao")]
PLATES = (
    PaperFigure("one-to-one", "One-to-one with GRUs", _summary, _three("gru"), _SUMMARY),
    PaperFigure("figure-2", "Figure 2: one-to-one with UGRNNs", _summary, _three("ugrnn"), _SUMMARY),
    PaperFigure("figure-3", "Figure 3: one-to-one with LSTMs", _summary, _three("lstm"), _SUMMARY),
    PaperFigure(
        "figure-4",
        "Figure 4: AO on eSCAN, with LSTMs and with UGRNNs",
        _with_example,
        [Run("escan", "ao", "lstm"), Run("escan", "ao", "ugrnn")],
        _SUMMARY,
    ),
    PaperFigure("figure-5", "Figure 5: states without input, on one-to-one", _autonomous, _three("gru"), _DRIFT),
    PaperFigure("figure-6", "Figure 6: states without input, on eSCAN", _autonomous, _ESCAN, _DRIFT),
    PaperFigure(
        "figure-7",
        "Figure 7: AO with learned attention",
        _summary,
        [Run("one-to-one", "ao", learned=True)],
        f"The paths are those of keys and queries, and the dots are values. {_SUMMARY}",
    ),
    PaperFigure(
        "figure-8",
        "Figure 8: AO without gates",
        _summary,
        [Run("one-to-one", "ao", "tanh"), Run("escan", "ao", "tanh")],
        _SUMMARY,
    ),
    PaperFigure(
        "figure-9",
        "Figure 9: the two readouts of AED",
        _readouts,
        [Run("one-to-one", "aed")],
        f"{CLOUD_KEY} Thin lines read the context. Thick, pale ones read the decoder's state, on the same scale: "
        "where they hardly leave the origin, the state has little say in the output.",
    ),
    PaperFigure(
        "figure-10",
        "Figure 10: the tree of VED's encoder states",
        _tree,
        [Run("one-to-one", "ved")],
        "The first five steps. Each line is one way of beginning a source, coloured from red to black in the order of "
        "its last word, then of the word before, and so on.",
    ),
    PaperFigure("escan", "eSCAN with GRUs", _with_example, _ESCAN, _SUMMARY),
    PaperFigure(
        "translation", "Translation", _with_example, [Run("translation", "aed"), Run("translation", "ao")], _SUMMARY
    ),
)
