"""summary.json: the report's measurements, for programs."""

from typing import Any

from seqlens.analysis.heads.head import Head
from seqlens.analysis.interventions.ablation import Proof
from seqlens.report.cautions import cautions
from seqlens.report.content import Content
from seqlens.report.findings import findings


def summary(content: Content) -> dict[str, Any]:
    study, proof = content.study, content.proof
    return {
        "findings": [f"{finding.headline} {finding.detail}" for finding in findings(content)],
        "cautions": cautions(content),
        "model": dict(content.facts),
        "scores": None if content.evaluation is None else content.evaluation.as_json(),
        "traced_examples": content.traced,
        "traced_along": None if study is None else "references" if study.follows_references else "outputs",
        **{key: value for section in content.sections for key, value in section.summary.items()},
        "held_out": None if proof is None else {"examples": proof.examples, "loss": proof.loss, "chrf": proof.chrf},
        "interventions": [] if proof is None else [effect.as_json() for effect in proof.effects],
        "heads": [head_entry(head, proof) for head in content.heads],
        "common_errors": [
            {"reference": error.reference, "output": error.output, "count": error.count} for error in content.errors
        ],
    }


def head_entry(head: Head, proof: Proof | None) -> dict[str, Any]:
    if proof is None:
        return head.as_json() | {"importance": None}
    removal = proof.removals.get(head.id)
    importance = {
        "rank": proof.rank(head.id),
        "gradient": proof.gradients[head.id],
        "removal": None if removal is None else removal.as_json(),
    }
    return head.as_json() | {"importance": importance}
