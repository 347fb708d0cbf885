"""report.html: the template, its styles, its scripts and its data in one file that needs no network."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from seqlens.core.sections import Figure, Partial, Section, Table
from seqlens.report import text
from seqlens.report.canvas import COLOURS
from seqlens.report.cautions import cautions, missing_fractions
from seqlens.report.content import Content
from seqlens.report.descriptions import intervention_name
from seqlens.report.findings import findings
from seqlens.report.page_data import page_data

_STYLES = ("page.css", "heads.css", "examples.css", "proof.css")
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
