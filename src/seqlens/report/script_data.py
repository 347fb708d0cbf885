"""The JSON that is embedded in report.html. The scripts in assets/ see it as `data`, and draw heads and examples."""

import base64
from typing import Any

from torch import Tensor

from seqlens.analysis.decomposition.terms import GROUPS, TERMS
from seqlens.analysis.heads.head import Head
from seqlens.analysis.interventions.ablation import AblationResults
from seqlens.analysis.interventions.evidence import LABEL_TESTS
from seqlens.analysis.layers import RELATIVE_POSITION_STEPS
from seqlens.report.attention_data import TERM_STEP
from seqlens.report.content import Content, HeadAnalysis
from seqlens.report.format import describe_head, head_name, interval_text, intervention_name, visible
from seqlens.report.packing import weight_bytes
from seqlens.report.save import head_entry

_DECIMALS = 8  # so many that a script rounds a number as the page's own text does


def script_data(content: Content) -> dict[str, Any]:
    """Return the heads, the effects of interventions and the attention maps, in a form that JSON can hold."""
    analysis = content.analysis
    if analysis is None or not content.heads:
        return {"heads": [], "maps": [None] * len(content.examples), "cover": None}

    cover_index = None
    cover_weights = None
    for index, example in enumerate(content.examples):
        if example is content.cover_example and example.map is not None:
            cover_index = index
            cover_weights = _encode_weights(example.map.cover)

    head_ids = [head.id for head in content.heads]
    return {
        "heads": [_round_floats(_head_data(head, analysis)) for head in content.heads],
        "firstHead": head_ids.index(analysis.first_head.id),
        "effects": _effects_data(analysis.ablations),
        "maps": [example.map and example.map.as_json() for example in content.examples],
        "cover": cover_index,
        "coverWeights": cover_weights,
        "mergesWords": content.merges_words,
        "terms": TERMS,
        "groups": GROUPS,
        "termStep": TERM_STEP,
        "partsOfSource": RELATIVE_POSITION_STEPS,
    }


def _head_data(head: Head, analysis: HeadAnalysis) -> dict[str, Any]:
    """Return the head's entry of summary.json, with what the page needs besides."""
    entry = head_entry(head, analysis)
    importance = entry["importance"]
    if importance and importance["removal"]:
        importance["removal"] = _without_sources(importance["removal"])
    for pair in entry["word_pairs"]["pairs"]:
        pair["query"] = visible(pair["query"])
        pair["key"] = visible(pair["key"])
    if head.terms.max_error is not None:
        entry["max_error"] = f"{head.terms.max_error:.0e}"

    paths = head.paths
    path_attention = None
    if paths.attention is not None:
        path_attention = _encode_weights(paths.attention)
    return entry | {
        "id": str(head.id),
        "name": head_name(head),
        "description": describe_head(head),
        "evidence": _describe_evidence(head, analysis.ablations),
        "step": analysis.step_of(head),
        "paths": {
            "queries": paths.queries.double().round(decimals=2).tolist(),
            "keys": paths.keys.double().round(decimals=2).tolist(),
            "strides": paths.strides,
            "variance": paths.variance,
            "attention": path_attention,
            "meanAttention": _encode_weights(paths.mean_attention),
        },
    }


def _describe_evidence(head: Head, ablations: AblationResults | None) -> str:
    """Say what the verdict on a head's label rests on."""
    if head.label is None:
        return ""
    sentences = []
    if not head.is_firm:
        sentences.append("Other examples might give it another label.")
    test = LABEL_TESTS[head.label]
    effect = None if ablations is None else ablations.effect_of(test.intervention)
    if effect is None:
        sentences.append("No intervention has tested this label.")
    else:
        name = intervention_name(test.intervention)
        sentences.append(f"“{name}” should be {test.expected}, and moves the loss by {interval_text(effect)}.")
    return " ".join(sentences)


def _effects_data(ablations: AblationResults | None) -> list[dict[str, Any]]:
    if ablations is None:
        return []
    entries = []
    for effect in ablations.effects:
        entry = _round_floats(_without_sources(effect.as_json()))
        entry["name"] = intervention_name(effect.intervention)
        entries.append(entry)
    return entries


def _without_sources(effect: dict[str, Any]) -> dict[str, Any]:
    """Drop the sources from an effect's instances. The scripts do not show them, and they may be private paths."""
    instances = [{"before": instance["before"], "after": instance["after"]} for instance in effect["instances"]]
    return effect | {"instances": instances}


def _encode_weights(weights: Tensor) -> str:
    return base64.b64encode(weight_bytes(weights.numpy())).decode()


def _round_floats(value: Any) -> Any:
    """Round every float in nested dictionaries and lists, which keeps the page small."""
    if isinstance(value, dict):
        return {key: _round_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_round_floats(item) for item in value]
    if isinstance(value, float):
        return round(value, _DECIMALS)
    return value
