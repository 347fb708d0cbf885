"""The data from which the page's scripts draw heads and examples."""

import base64
from typing import Any

from torch import Tensor

from seqlens.analysis.decomposition.terms import GROUPS, TERMS
from seqlens.analysis.heads.head import Head
from seqlens.analysis.layers import PARTS_OF_SOURCE
from seqlens.report.content import Content, Study
from seqlens.report.descriptions import describe, intervention_name
from seqlens.report.packing import TERM_STEP, PackedMap, weight_bytes
from seqlens.report.summary import head_entry
from seqlens.report.text import head_name, visible

_DIGITS = 4


def page_data(content: Content) -> dict[str, Any]:
    data: dict[str, Any] = {"heads": [], "maps": [None] * len(content.examples), "cover": None}
    if (study := content.study) is None or not content.heads:
        return data
    cover, effects = content.cover_example, [] if study.proof is None else study.proof.effects
    return {
        "heads": [_rounded(_head(head, study)) for head in content.heads],
        "firstHead": [head.id for head in content.heads].index(study.first_head.id),
        "effects": [
            _rounded(_without_sources(each.as_json())) | {"name": intervention_name(each.intervention)}
            for each in effects
        ],
        "maps": [None if example.map is None else _map(example.map) for example in content.examples],
        "cover": next((index for index, example in enumerate(content.examples) if example is cover), None),
        "coverWeights": None if cover is None or cover.map is None else _packed(cover.map.cover),
        "mergesWords": content.merges_words,
        "terms": TERMS,
        "groups": GROUPS,
        "termStep": TERM_STEP,
        "partsOfSource": PARTS_OF_SOURCE,
    }


def _head(head: Head, study: Study) -> dict[str, Any]:
    paths, entry = head.paths, head_entry(head, study.proof)
    if entry["importance"] and (removal := entry["importance"]["removal"]):
        entry["importance"]["removal"] = _without_sources(removal)
    for pair in entry["word_pairs"]["pairs"]:
        pair |= {side: visible(pair[side]) for side in ("query", "key")}
    return entry | {
        "id": str(head.id),
        "name": head_name(head),
        "description": describe(head),
        "step": study.step_of(head),
        "max_error": None if head.terms.max_error is None else f"{head.terms.max_error:.0e}",
        "paths": {
            "queries": paths.queries.double().round(decimals=2).tolist(),
            "keys": paths.keys.double().round(decimals=2).tolist(),
            "strides": paths.strides,
            "variance": paths.variance,
            "attention": None if paths.attention is None else _packed(paths.attention),
            "meanAttention": _packed(paths.mean_attention),
        },
    }


def _without_sources(effect: dict[str, Any]) -> dict[str, Any]:
    """The scripts do not show them, and they may be paths."""
    return effect | {"instances": [{key: each[key] for key in ("before", "after")} for each in effect["instances"]]}


def _map(packed: PackedMap) -> dict[str, Any]:
    sides = {name: vars(getattr(packed, name)) for name in ("source", "inputs", "outputs")}
    return sides | {"confidences": packed.confidences, "layers": packed.layers}


def _packed(weights: Tensor) -> str:
    return base64.b64encode(weight_bytes(weights)).decode()


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value
