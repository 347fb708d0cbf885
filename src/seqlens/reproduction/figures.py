"""The paper's figures, drawn from our models. Each figure has a row of panels for each of its models."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from string import ascii_lowercase
from typing import NamedTuple

from matplotlib.axes import Axes

from seqlens.analysis.dynamics.results import Dynamics
from seqlens.core.sections import Figure
from seqlens.report.figures.states import (
    draw_clouds,
    draw_distances,
    draw_drift,
    draw_example,
    draw_paths,
    draw_side_clouds,
    draw_tree,
    draw_weights,
)
from seqlens.report.figures.style import COLOURS, figure_of
from seqlens.report.format import listed
from seqlens.report.sections.states import CLOUD_KEY, PATH_KEY
from seqlens.reproduction.results import CellName, Results, Run

# Sizes are in inches.
_WIDTH = 9.6
_ROW_HEIGHT = 3.1
_SINGLE_ROW_HEIGHT = 1.3 * _ROW_HEIGHT
_LEFT_MARGIN = 0.55
_GAP = 0.55  # after each panel
_OVERHANG = 0.3  # of the last gap, beyond the figure's edge
_BELOW_PANELS = 0.55
_ABOVE_PANELS = 0.6
_INSET_WIDTH = 0.45  # relative to an ordinary panel


class Panel(NamedTuple):
    """One picture in a row of a figure."""

    title: str  # empty for an inset, which stands beside the panel before it
    draw: Callable[[Axes], None]
    width: float = 1  # relative to the other panels in its row


@dataclass(frozen=True)
class PaperFigure:
    """The recipe for one of the paper's figures."""

    name: str  # of its files
    heading: str
    panels: Callable[[Dynamics], Iterator[Panel]]  # gives the row of one model
    runs: Sequence[Run]
    caption: str

    def figure(self, results: Results) -> Figure | None:
        """Return the figure with a row for each model that is trained, or None if it would be empty."""
        rows = []
        untrained = []
        for run in self.runs:
            if run.name not in results:
                untrained.append(run.description)
                continue
            panels = list(self.panels(results[run.name].dynamics))
            if panels:
                rows.append((run, panels))
        if not rows:
            return None

        note = self.caption
        if untrained:
            note += f" Not trained yet: {listed(untrained)}."
        return Figure(self.name, self.heading, partial(_draw_rows, rows=rows), note, wide=True)


def _draw_rows(placeholder: Axes, rows: Sequence[tuple[Run, list[Panel]]]) -> None:
    """Hide the given axes, and fill their figure with rows of lettered panels."""
    placeholder.set_visible(False)
    figure = figure_of(placeholder)
    row_height = _SINGLE_ROW_HEIGHT if len(rows) == 1 else _ROW_HEIGHT
    figure_height = row_height * len(rows)
    full_panel_height = row_height - _BELOW_PANELS - _ABOVE_PANELS
    figure.set_size_inches(_WIDTH, figure_height)

    letters = iter(ascii_lowercase)
    for number, (run, panels) in enumerate(rows):
        top = figure_height - number * row_height
        title = run.title[0].upper() + run.title[1:]
        figure.text(0.1 / _WIDTH, (top - 0.05) / figure_height, title, va="top", fontweight="bold")

        free_width = _WIDTH - _LEFT_MARGIN - _GAP * len(panels) + _OVERHANG
        unit_width = free_width / sum(panel.width for panel in panels)
        left = _LEFT_MARGIN
        for panel in panels:
            width = unit_width * panel.width
            height = full_panel_height
            if not panel.title:
                height = min(width, height)  # an inset is at most square
            bottom = top - _ABOVE_PANELS - (full_panel_height + height) / 2
            axes = figure.add_axes((left / _WIDTH, bottom / figure_height, width / _WIDTH, height / figure_height))
            panel.draw(axes)
            if panel.title:
                label = f"({next(letters)}) {panel.title}"
                figure.text(left / _WIDTH, (top - 0.26) / figure_height, label, va="top", color=COLOURS["muted"])
            left += width + _GAP


def _component_panels(dynamics: Dynamics) -> Iterator[Panel]:
    if dynamics.paths:
        yield Panel("Temporal components", partial(draw_paths, paths=dynamics.paths))
        if dynamics.paths.attention:
            yield Panel("", partial(draw_weights, weights=dynamics.paths.attention), _INSET_WIDTH)
    if dynamics.clouds:
        yield Panel("Input components and readouts", partial(draw_clouds, clouds=dynamics.clouds), width=1.2)


def _example_panels(dynamics: Dynamics) -> Iterator[Panel]:
    if dynamics.example:
        yield Panel("Attention on one pair", partial(draw_example, example=dynamics.example), width=0.9)
    yield from _component_panels(dynamics)


def _drift_panels(dynamics: Dynamics) -> Iterator[Panel]:
    encoder = dynamics.autonomy.encoder
    decoder = dynamics.autonomy.decoder
    yield Panel("Encoder", partial(draw_drift, drift=encoder, is_decoder=False))
    yield Panel("", partial(draw_distances, drift=encoder), _INSET_WIDTH)
    yield Panel("Decoder", partial(draw_drift, drift=decoder, is_decoder=True))
    yield Panel("", partial(draw_distances, drift=decoder), _INSET_WIDTH)


def _readout_panels(dynamics: Dynamics) -> Iterator[Panel]:
    if dynamics.clouds:
        yield Panel("In the plane of the words", partial(draw_clouds, clouds=dynamics.clouds, with_state_readouts=True))
    if dynamics.side_clouds:
        yield Panel("From the side", partial(draw_side_clouds, clouds=dynamics.side_clouds))


def _tree_panels(dynamics: Dynamics) -> Iterator[Panel]:
    if dynamics.tree:
        yield Panel("In their principal components", partial(draw_tree, tree=dynamics.tree, in_time=False))
        yield Panel("With time laid along one axis", partial(draw_tree, tree=dynamics.tree, in_time=True))


def _one_to_one_runs(cell: CellName) -> list[Run]:
    return [Run("one-to-one", architecture, cell) for architecture in ("aed", "ao", "ved")]


_PATHS_CAPTION = (
    f"{PATH_KEY} Each is centred and scaled before the two are projected together. The small map is the attention "
    "that the temporal components alone give."
)
_COMPONENTS_CAPTION = f"{_PATHS_CAPTION} {CLOUD_KEY}"
_DRIFT_CAPTION = (
    f"{PATH_KEY} The small chart is ‖μ − h⁰‖ / ‖μ‖ at each step, for the temporal component μ and the state h⁰."
)
_ESCAN_RUNS = [Run("escan", "aed"), Run("escan", "ao")]

PAPER_FIGURES = (
    PaperFigure("one-to-one", "One-to-one with GRUs", _component_panels, _one_to_one_runs("gru"), _COMPONENTS_CAPTION),
    PaperFigure(
        "figure-2",
        "Figure 2: one-to-one with UGRNNs",
        _component_panels,
        _one_to_one_runs("ugrnn"),
        _COMPONENTS_CAPTION,
    ),
    PaperFigure(
        "figure-3", "Figure 3: one-to-one with LSTMs", _component_panels, _one_to_one_runs("lstm"), _COMPONENTS_CAPTION
    ),
    PaperFigure(
        "figure-4",
        "Figure 4: AO on eSCAN, with LSTMs and with UGRNNs",
        _example_panels,
        [Run("escan", "ao", "lstm"), Run("escan", "ao", "ugrnn")],
        _COMPONENTS_CAPTION,
    ),
    PaperFigure(
        "figure-5",
        "Figure 5: states without input, on one-to-one",
        _drift_panels,
        _one_to_one_runs("gru"),
        _DRIFT_CAPTION,
    ),
    PaperFigure("figure-6", "Figure 6: states without input, on eSCAN", _drift_panels, _ESCAN_RUNS, _DRIFT_CAPTION),
    PaperFigure(
        "figure-7",
        "Figure 7: AO with learned attention",
        _component_panels,
        [Run("one-to-one", "ao", learned=True)],
        f"The paths are those of keys and queries, and the dots are values. {_COMPONENTS_CAPTION}",
    ),
    PaperFigure(
        "figure-8",
        "Figure 8: AO without gates",
        _component_panels,
        [Run("one-to-one", "ao", "tanh"), Run("escan", "ao", "tanh")],
        _COMPONENTS_CAPTION,
    ),
    PaperFigure(
        "figure-9",
        "Figure 9: the two readouts of AED",
        _readout_panels,
        [Run("one-to-one", "aed")],
        f"{CLOUD_KEY} Thin lines read the context. Thick, pale ones read the decoder's state, on the same scale: "
        "where they hardly leave the origin, the state has little say in the output.",
    ),
    PaperFigure(
        "figure-10",
        "Figure 10: the tree of VED's encoder states",
        _tree_panels,
        [Run("one-to-one", "ved")],
        "The first five steps. Each line is one way of beginning a source, coloured from red to black in the order of "
        "its last word, then of the word before, and so on.",
    ),
    PaperFigure("escan", "eSCAN with GRUs", _example_panels, _ESCAN_RUNS, _COMPONENTS_CAPTION),
    PaperFigure(
        "translation",
        "Translation",
        _example_panels,
        [Run("translation", "aed"), Run("translation", "ao")],
        _COMPONENTS_CAPTION,
    ),
)
