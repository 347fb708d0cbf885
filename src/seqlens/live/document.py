"""Writes the page's HTML. An exported model's environment has no Jinja, and the scripts draw all that varies."""

import json
from collections.abc import Iterable
from importlib.resources import files
from string import Template
from typing import Any

_REPORT_STYLES = ("page.css", "examples.css")
_REPORT_SCRIPTS = ("common.js", "unpack.js", "grid.js", "heatmap.js", "links.js")
_STYLES = ("layout.css", "output.css", "attention.css", "tree.css")
_SCRIPTS = (
    "words.js",
    "keys.js",
    "requests.js",
    "form.js",
    "output.js",
    "tokens.js",
    "candidates.js",
    "attention.js",
    "heads.js",
    "change.js",
    "tree_layout.js",
    "tree.js",
    "main.js",
)


def render_document(data: dict[str, Any], sections: str = "") -> str:
    """Return the page with its styles, its scripts and their `data`. `sections` is trusted HTML, to go at the end."""
    template = Template(_read("live", ["page.html"]))
    return template.substitute(
        connect="'none'" if "saved" in data else "'self'",
        styles=_read("report", _REPORT_STYLES) + _read("live", _STYLES),
        scripts=_read("report", _REPORT_SCRIPTS) + _read("live", _SCRIPTS),
        logo=_read("report", ["logo.svg"]),
        sections=sections,
        # No text can end the script element, since the data has no "<".
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )


def _read(package: str, names: Iterable[str]) -> str:
    folder = files(f"seqlens.{package}") / "assets"
    return "".join((folder / name).read_text(encoding="utf-8") for name in names)
