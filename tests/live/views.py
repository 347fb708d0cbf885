"""Asking for a view, and reading it as the page's scripts do."""

import base64
import json
import re
import zlib

import numpy as np

from seqlens.core.predictor import SearchOptions
from seqlens.inference.controls import NO_CONTROLS
from seqlens.live import LivePage


def view_of(model, text, beam=None, removed=(), controls=NO_CONTROLS):
    view = LivePage(model).view(model.parse([text])[0], SearchOptions(beam), removed, controls)
    assert json.loads(json.dumps(view, allow_nan=False)) == view
    return view


def weights_of(view, name="cross.0.0"):
    site, layer, head = name.split(".")
    attention = view["attention"]["map"]
    chunk = attention["layers"][f"{site}.{layer}"]["weights"]
    keys = len(attention["inputs" if site == "decoder" else "source"]["labels"])
    levels = np.frombuffer(zlib.decompress(base64.b64decode(chunk["data"])), np.uint8)
    return (levels.reshape(-1, chunk["rows"], keys)[int(head)] / 255) ** 2


def page_data(html):
    return json.loads(re.search(r'<script type="application/json" id="data">(.*?)</script>', html)[1])


def text_of(spans):
    return "".join(text for text, _ in spans)
