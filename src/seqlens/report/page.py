"""report.html: the template, its styles, its scripts and its data in one file that needs no network."""

import base64
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from torch import Tensor

from seqlens.analysis.decomposition.terms import GROUPS, TERMS
from seqlens.analysis.heads.head import Head
from seqlens.analysis.layers import PARTS_OF_SOURCE
from seqlens.core.sections import Figure, Partial, Section, Table
from seqlens.report import format as text
from seqlens.report.attention_data import TERM_STEP, PackedMap, weight_bytes
from seqlens.report.content import Content, HeadAnalysis
from seqlens.report.figures.style import COLOURS
from seqlens.report.findings import cautions, findings, missing_fractions
from seqlens.report.format import describe, head_name, intervention_name, visible
from seqlens.report.save import head_entry

_DIGITS = 4
_STYLES = ("page.css", "heads.css", "examples.css", "ablations.css")
_SCRIPTS = (
    "common.js",
    "unpack.js",
    "grid.js",
    "heatmap.js",
    "links.js",
    "paths.js",
    "head_map.js",
    "head_panel.js",
    "examples.js",
    "main.js",
)
_VARIABLE_OF_COLOUR = {colour: name for name, colour in COLOURS.items()}


def page_data(content: Content) -> dict[str, Any]:
    data: dict[str, Any] = {"heads": [], "maps": [None] * len(content.examples), "cover": None}
    if (study := content.study) is None or not content.heads:
        return data
    cover, effects = content.cover_example, [] if study.ablations is None else study.ablations.effects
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


def _head(head: Head, study: HeadAnalysis) -> dict[str, Any]:
    paths, entry = head.paths, head_entry(head, study.ablations)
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


def render_page(content: Content, figures: Mapping[str, str]) -> str:
    return fill_template(
        "report.html.j2",
        content.sections,
        figures,
        _STYLES,
        _SCRIPTS,
        content=content,
        findings=findings(content),
        cautions=cautions(content),
        missing=missing_fractions(content.heads[0]) if content.heads else None,
        data=page_data(content),
        intervention_name=intervention_name,
    )


def fill_template(
    name: str,
    sections: Sequence[Section],
    figures: Mapping[str, str],
    styles: Sequence[str],
    scripts: Sequence[str],
    **context: object,
) -> str:
    """A page from a template in assets/, which gets the figures, and the styles and scripts with the sections' own."""
    environment = Environment(
        loader=PackageLoader("seqlens.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.tests |= {"table": _is(Table), "figure": _is(Figure)}
    partials = [block for section in sections for block in section.blocks if isinstance(block, Partial)]
    page = environment.get_template(name).render(
        sections=sections,
        figures={figure: _inline_svg(figure, svg) for figure, svg in figures.items()},
        text=text,
        styles=_assets([*styles, *(style for partial in partials for style in partial.styles)]),
        scripts=_assets(scripts),
        **context,
    )
    # A command-line argument may hold lone surrogates, which no file can.
    return page.encode("utf-8", "replace").decode("utf-8")


def _is(kind: type) -> Callable[[object], bool]:
    return lambda block: isinstance(block, kind)


def _assets(names: Iterable[str]) -> Markup:
    folder = files("seqlens.report") / "assets"
    return Markup("\n".join((folder / name).read_text(encoding="utf-8") for name in dict.fromkeys(names)))


def _inline_svg(name: str, svg: str) -> Markup:
    """The figure in the colours of the page's theme, with ids of its own. Matplotlib has escaped its text."""

    def rewrite(tag: re.Match[str]) -> str:
        themed = re.sub(r"#[0-9a-f]{6}\b", themed_colour, tag[0])
        return re.sub(r'( id="|href="#|url\(#)', rf"\g<1>{name}-", themed)

    def themed_colour(colour: re.Match[str]) -> str:
        return f"var(--{_VARIABLE_OF_COLOUR[colour[0]]})" if colour[0] in _VARIABLE_OF_COLOUR else colour[0]

    # Its style sheet would apply to the whole page.
    svg = re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    return Markup(re.sub(r"<[^>]+>", rewrite, svg))
