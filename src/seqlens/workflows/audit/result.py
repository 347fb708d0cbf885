"""`Audit`, the result of `seqlens.audit`, as text, as a table and as a page."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from seqlens.core.entry import entry_point
from seqlens.core.files import output_folder, write_text
from seqlens.core.model_files import refuse_to_overwrite_inputs
from seqlens.core.spreadsheet import write_spreadsheet
from seqlens.report.audit_data import AuditData, audit_findings
from seqlens.report.page import notebook_frame, render_audit_page

TABLE = "suspects.tsv"
PAGE = "audit.html"


class Audit:
    """The rows of a data set that are likely to be wrong. `seqlens.audit` returns it.

    It prints as a summary, and in a notebook it shows itself as the page for going through the rows.
    """

    def __init__(self, data: AuditData, inputs: Sequence[Path]) -> None:
        self._data = data
        self._inputs = inputs

    @cached_property
    def suspects(self) -> list[dict[str, Any]]:
        """The rows of suspects.tsv, from the most suspect down, each as a dictionary."""
        return self._data.table()

    @entry_point
    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write suspects.tsv and audit.html into a folder, and return the path of the page."""
        path = check_audit_folder(folder, self._inputs)
        write_spreadsheet(path / TABLE, list(self.suspects[0]), [list(row.values()) for row in self.suspects])
        write_text(path / PAGE, render_audit_page(self._data))
        return path / PAGE

    def __str__(self) -> str:
        return "\n".join(f"{finding.headline} {finding.detail}" for finding in audit_findings(self._data))

    def __repr__(self) -> str:
        return f"<Audit of {self._data.rows:,} pairs of {self._data.name}>"

    @entry_point
    def _repr_html_(self) -> str:
        return notebook_frame("seqlens audit", render_audit_page(self._data), has_scripts=True)


def check_audit_folder(folder: str | os.PathLike[str], inputs: Sequence[Path]) -> Path:
    """Return the folder for an audit's files, unless they cannot be written or would replace the data."""
    path = output_folder(folder, [TABLE, PAGE])
    for name in (TABLE, PAGE):
        refuse_to_overwrite_inputs(path / name, inputs)
    return path
