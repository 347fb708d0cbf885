"""`Diagnosis`, the result of `seqlens.why`, as text, as JSON and as a page."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from seqlens.core.entry import entry_point
from seqlens.core.files import write_json, write_text
from seqlens.core.model_files import refuse_to_replace_model
from seqlens.core.sections import Table
from seqlens.report.diagnosis_data import DiagnosisData
from seqlens.report.page import notebook_frame, render_sections_page
from seqlens.report.sections.diagnosis import diagnosis_findings, diagnosis_sections


class Diagnosis:
    """Where and why one output left the expected one. `seqlens.why` returns it.

    It prints as text, and in a notebook it shows itself as a page with both attention maps.
    """

    def __init__(self, data: DiagnosisData) -> None:
        self._data = data
        self._findings = diagnosis_findings(data)
        self._sections = diagnosis_sections(data)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """All measurements as plain data, as `seqlens why --json` prints them."""
        findings = [f"{finding.headline} {finding.detail}".strip() for finding in self._findings]
        return self._data.as_json() | {"findings": findings}

    @entry_point
    def save(self, file: str | os.PathLike[str]) -> Path:
        """Write the page to a file, or `summary` if its name ends in .json, and return its path."""
        refuse_to_replace_model(file)
        path = Path(file).expanduser()
        if path.suffix.lower() == ".json":
            write_json(path, self.summary)
        else:
            write_text(path, self._page)
        return path

    def __str__(self) -> str:
        data = self._data
        lines = [f"Output:   {data.prediction.text}", f"Expected: {data.example.target}", "", *self.summary["findings"]]
        for section in self._sections:
            tables = [block for block in section.blocks if isinstance(block, Table)]
            for table in tables:
                lines += ["", table.heading, *table.lines()]
        if not data.neighbours.pairs:
            lines += ["", data.neighbours.note]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Diagnosis of the output for {self._data.example.source!r}>"

    @entry_point
    def _repr_html_(self) -> str:
        return notebook_frame("seqlens diagnosis", self._page)

    @cached_property
    def _page(self) -> str:
        return render_sections_page("Why this output?", self._findings, self._sections, {})
