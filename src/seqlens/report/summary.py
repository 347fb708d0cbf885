"""summary.json: the report's measurements, for programs."""

from typing import Any

from seqlens.report.content import Content
from seqlens.report.findings import cautions, findings


def summary(content: Content) -> dict[str, Any]:
    return {
        "findings": [f"{finding.headline} {finding.detail}" for finding in findings(content)],
        "cautions": cautions(content),
        "model": dict(content.facts),
        "scores": None if content.evaluation is None else content.evaluation.as_json(),
        "traced_examples": content.traced or 0,
        "heads": [head.as_json() for head in content.heads],
        "common_errors": [
            {"reference": error.reference, "output": error.output, "count": error.count} for error in content.errors
        ],
        **{key: value for section in content.sections for key, value in section.summary.items()},
    }
