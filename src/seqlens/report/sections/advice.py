"""The section on what would help a model."""

from collections.abc import Sequence

from seqlens.core.sections import Finding, Partial, Section
from seqlens.report.advice import Advice

_LEAD = "Run a command in the folder of your data, and add any other flags that you trained with, such as --valid."


def advice_sections(advice: Sequence[Advice]) -> list[Section]:
    """Return the section, if there is any advice. The first piece also stands among the findings."""
    if not advice:
        return []
    finding = Finding(advice[0].headline, f"Try: {advice[0].command}")
    summary = {"advice": [each._asdict() for each in advice]}
    block = Partial("advice.html.j2", advice, styles=["advice.css"])
    return [Section("Advice", "What would help", _LEAD, [block], [finding], summary)]
