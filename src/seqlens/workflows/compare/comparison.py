"""The result of `seqlens.compare`, and its files."""

import csv
import html
import io
import os
from functools import cached_property
from pathlib import Path
from typing import Any

from seqlens.core.files import write_json, write_text
from seqlens.report.figures.curves import draw_added
from seqlens.report.format import count
from seqlens.report.page import fill_template
from seqlens.report.sections.comparison import Contest, findings, main_table, sections


class Comparison:
    """Several models on one test set. It prints as a table, and in a notebook shows itself as the page."""

    def __init__(self, contest: Contest) -> None:
        self._contest, self._sections = contest, sections(contest)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of comparison.json."""
        return self._contest.as_json()

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write comparison.html, .json and .csv, and return the path of the page."""
        folder = Path(folder).expanduser()
        for name, svg in self._figures.items():
            write_text(folder / "figures" / f"comparison-{name}.svg", svg)
        write_json(folder / "comparison.json", self.summary)
        write_text(folder / "comparison.csv", self._csv())
        write_text(folder / "comparison.html", self._page)
        return folder / "comparison.html"

    def __str__(self) -> str:
        table = main_table(self._contest)
        rows = [table.columns, *table.rows]
        first, *rest = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], rest)]).rstrip() for row in rows)

    def __repr__(self) -> str:
        return f"<Comparison of {count(len(self._contest.entrants), 'model')}>"

    def _repr_html_(self) -> str:
        page, style = html.escape(self._page), "width: 100%; height: 800px; border: 0"
        return f'<iframe title="seqlens comparison" sandbox srcdoc="{page}" style="{style}"></iframe>'

    @cached_property
    def _figures(self) -> dict[str, str]:
        return draw_added(self._sections)

    @cached_property
    def _page(self) -> str:
        title = f"{count(len(self._contest.entrants), 'model')} compared"
        context = {"title": title, "subtitle": "", "findings": findings(self._contest)}
        return fill_template("sections.html.j2", self._sections, self._figures, ["page.css"], [], **context)

    def _csv(self) -> str:
        rows = [
            {
                # A spreadsheet would run a name that starts like a formula.
                "model": "'" * model["name"].startswith(tuple("=+-@\t\r")) + model["name"],
                **model["scores"],
                **dict(zip(("low", "high"), model["interval"], strict=True)),
                **{key: model[key] for key in ("p_value", "parameters", "megabytes", "inputs_per_second")},
                "agreement_f1": model["agreement"] and model["agreement"]["f1"],
            }
            for model in self.summary["models"]
        ]
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()
