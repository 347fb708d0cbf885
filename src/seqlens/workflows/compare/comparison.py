"""`Comparison`, the result of `seqlens.compare`, which prints as a table and saves as a page."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from seqlens.core.entry import entry_point
from seqlens.core.files import write_json, write_text
from seqlens.core.spreadsheet import delimited
from seqlens.core.wording import counted
from seqlens.report.comparison_data import ComparisonData
from seqlens.report.figures.curves import draw_section_figures
from seqlens.report.page import notebook_frame, render_sections_page
from seqlens.report.sections.comparison import comparison_findings, comparison_sections, main_table, score_notes


class Comparison:
    """The scores, sizes, speeds and attention of several models on one test set.

    `seqlens.compare` returns one. It prints as a table, and in a notebook it shows itself as the page.

    Args:
        data: The measurements that `seqlens.compare` took.
    """

    def __init__(self, data: ComparisonData) -> None:
        self._data = data
        self._sections = comparison_sections(data)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of comparison.json.

        "models" has an entry for each model in the order given, with its scores, its 95% interval and its p-value
        against the first. "pairs" tests each model against each worse one, in the score that "metric" names.
        """
        return self._data.as_json()

    @entry_point
    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write comparison.html, comparison.json, comparison.csv and the figures.

        Args:
            folder: Where to write them. It is created if need be, and an earlier comparison there is replaced.

        Returns:
            The path of comparison.html.
        """
        folder = Path(folder).expanduser()
        for name, svg in self._figures.items():
            write_text(folder / "figures" / f"comparison-{name}.svg", svg)
        write_json(folder / "comparison.json", self.summary)
        rows = [_csv_row(entry) for entry in self.summary["models"]]
        write_text(folder / "comparison.csv", delimited([list(rows[0]), *(list(row.values()) for row in rows)], ","))
        write_text(folder / "comparison.html", self._page)
        return folder / "comparison.html"

    def __str__(self) -> str:
        return "\n".join([*main_table(self._data).lines(), *score_notes(self._data)])

    def __repr__(self) -> str:
        return f"<Comparison of {counted(len(self._data.models), 'model')}>"

    @entry_point
    def _repr_html_(self) -> str:
        return notebook_frame("seqlens comparison", self._page)

    @cached_property
    def _figures(self) -> dict[str, str]:
        return draw_section_figures(self._sections)

    @cached_property
    def _page(self) -> str:
        title = f"{counted(len(self._data.models), 'model')} compared"
        return render_sections_page(title, comparison_findings(self._data), self._sections, self._figures)


def _csv_row(entry: dict[str, Any]) -> dict[str, Any]:
    """Flatten one model's entry in comparison.json."""
    low, high = entry["interval"]
    agreement = entry["agreement"] or {}
    return {
        "model": entry["name"],
        **entry["scores"],
        "low": low,
        "high": high,
        "p_value": entry["p_value"],
        "parameters": entry["parameters"],
        "megabytes": entry["megabytes"],
        "inputs_per_second": entry["inputs_per_second"],
        "agreement_f1": agreement.get("f1"),
        "bleu_signature": entry["bleu_signature"],
    }
