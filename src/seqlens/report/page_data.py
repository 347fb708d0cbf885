"""The data from which the page's scripts draw heads and examples."""

import base64
from typing import Any

import torch
from torch import Tensor

from seqlens.analysis.heads import Head
from seqlens.analysis.maps import AttentionMap
from seqlens.report.content import Content
from seqlens.report.text import head_name, visible


def page_data(content: Content) -> dict[str, Any]:
    cover = content.cover_example
    return {
        "heads": [_head(head) for head in content.heads],
        "firstHead": content.clearest_head,
        "maps": [None if example.map is None else _map(example.map) for example in content.examples],
        "cover": next((index for index, example in enumerate(content.examples) if example is cover), None),
    }


def _head(head: Head) -> dict[str, Any]:
    paths = head.paths
    return {
        **head.as_json(),
        "name": head_name(head),
        "paths": {
            "queries": paths.queries.double().round(decimals=3).tolist(),
            "keys": paths.keys.double().round(decimals=3).tolist(),
            "variance": paths.variance,
            "attention": None if paths.attention is None else _packed(paths.attention),
            "meanAttention": _packed(paths.mean_attention),
        },
    }


def _map(attention: AttentionMap) -> dict[str, Any]:
    steps = attention.weights.shape[1]
    return {
        "source": [visible(token) for token in attention.source],
        "outputs": [visible(token) for token in attention.outputs[:steps]],
        "stepsLeftOut": len(attention.outputs) - steps,
        "confidences": [round(confidence, 4) for confidence in attention.confidences[:steps]],
        "weights": _packed(attention.weights),
    }


def _packed(weights: Tensor) -> str:
    """One byte a weight, in base64. The byte holds the square root, which keeps small weights apart."""
    return base64.b64encode((weights.clamp(0, 1).sqrt() * 255).round().to(torch.uint8).numpy().tobytes()).decode()
