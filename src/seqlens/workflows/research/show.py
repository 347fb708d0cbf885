"""`Model.show`: the live page's view of one example, which needs no server."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.files import write_text
from seqlens.core.predictor import SearchOptions, TextModel
from seqlens.inference.continuations import whole_text
from seqlens.live import LivePage
from seqlens.report.figures.curves import draw_section_figures
from seqlens.report.page import notebook_frame, render_sections
from seqlens.workflows.explain.sample import as_given, decode
from seqlens.workflows.explain.views import example_sections
from seqlens.workflows.explain.views.base import ViewData
from seqlens.workflows.model_steps import ModelSteps
from seqlens.workflows.research.inputs import parse_examples


class ExamplePage:
    """A page that needs no network. In a notebook it shows itself."""

    def __init__(self, source: str, page: str) -> None:
        self._source = source
        self._page = page

    @entry_point
    def save(self, file: str | os.PathLike[str]) -> Path:
        """Write the page to an HTML file, and return its path."""
        path = Path(file).expanduser()
        write_text(path, self._page)
        return path

    def __repr__(self) -> str:
        return f"<page of {self._source!r}, which a notebook shows and `save` writes>"

    def _repr_html_(self) -> str:
        return notebook_frame("seqlens example", self._page, has_scripts=True)


def show(model: ModelSteps, text: Any) -> ExamplePage:
    """Carry out `Model.show`."""
    predictor = model.predictor
    (example,) = parse_examples(model, [text])
    read = example
    if isinstance(predictor, TextModel):
        whole = whole_text(example, predictor.target_units)
        read = replace(example, source=whole, target=whole)
    typed = replace(read, source=read.source.removeprefix(model.prefix))

    page = LivePage(model)
    view = page.view(typed, SearchOptions())
    if view["problem"]:
        raise SeqlensError(f"The model cannot read this input: {view['problem']}.")
    html = page.saved_html(typed, view, _sections(model, read), model.info.interventions)
    return ExamplePage(example.source, html)


def _sections(model: ModelSteps, example: Example) -> str:
    """Return the HTML of the report's sections for this kind of model, such as where a captioner looked."""
    predictor = model.predictor
    (outcome,) = decode(model, [example]) if example.target is None else [as_given(predictor, example)]
    sections = example_sections(predictor, ViewData([outcome], [], [outcome.example]))
    return render_sections(sections, draw_section_figures(sections))
