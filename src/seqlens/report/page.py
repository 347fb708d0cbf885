"""Fills the templates in assets/. A page holds its styles, scripts, figures and data, so it needs no network."""

import html
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

import seqlens.report.format
from seqlens.core.sections import Figure, Finding, Partial, Section, Table
from seqlens.core.wording import counted
from seqlens.report.audit_data import AuditData, audit_findings
from seqlens.report.cautions import missing_fractions, report_cautions
from seqlens.report.content import Content
from seqlens.report.figures.style import COLOURS
from seqlens.report.findings import report_findings
from seqlens.report.format import head_name
from seqlens.report.score_notes import describe_scores
from seqlens.report.script_data import script_data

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
    "all_heads.js",
    "examples.js",
    "address.js",
    "main.js",
)
_HEAD_NAME = re.compile(r"(\w+ layer \d+, head \d+)")
_CSS_VARIABLES = {colour: f"var(--{name})" for name, colour in COLOURS.items()}


def render_page(content: Content, figures: Mapping[str, str]) -> str:
    """Return the HTML of a model's report. `figures` holds the SVG of each figure by its name."""
    missing = None
    if content.heads:
        missing = missing_fractions(content.heads[0])
    return _fill_template(
        "report.html.j2",
        content.sections,
        figures,
        styles=_STYLES,
        scripts=_SCRIPTS,
        content=content,
        analysis=content.analysis,
        findings=report_findings(content),
        cautions=report_cautions(content),
        describe_scores=describe_scores,
        missing=missing,
        link_heads=partial(_link_heads, {head_name(head): str(head.id) for head in content.heads}),
        data=script_data(content),
    )


def render_sections(sections: Sequence[Section], figures: Mapping[str, str]) -> str:
    """Return the HTML of some sections with their own styles, to stand in a page that has page.css."""
    return _fill_template("sections_only.html.j2", sections, figures, styles=[], scripts=[])


def render_sections_page(
    title: str, findings: Sequence[Finding], sections: Sequence[Section], figures: Mapping[str, str], subtitle: str = ""
) -> str:
    """Return the HTML of a page that has only findings and sections, as a comparison and the reproduction do."""
    return _fill_template(
        "sections.html.j2",
        sections,
        figures,
        styles=["page.css"],
        scripts=[],
        title=title,
        subtitle=subtitle,
        findings=findings,
    )


def render_audit_page(audit: AuditData) -> str:
    """Return the HTML of the page on which a person goes through the suspects of an audit."""
    styles = ["page.css", "audit.css"]
    return _fill_template("audit.html.j2", [], {}, styles, ["audit.js"], audit=audit, findings=audit_findings(audit))


def notebook_frame(title: str, page: str, has_scripts: bool = False) -> str:
    """Return the HTML by which a notebook shows a page."""
    sandbox = 'sandbox="allow-scripts allow-downloads"' if has_scripts else "sandbox"
    style = "width: 100%; height: 800px; border: 0"
    return f'<iframe title="{title}" {sandbox} style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def _fill_template(
    name: str,
    sections: Sequence[Section],
    figures: Mapping[str, str],
    styles: Sequence[str],
    scripts: Sequence[str],
    **context: object,
) -> str:
    """Render a template in assets/. The styles that the sections need are added to `styles`."""
    all_styles = list(styles)
    for section in sections:
        for block in section.blocks:
            if isinstance(block, Partial):
                all_styles += block.styles

    template = _new_environment().get_template(name)
    page = template.render(
        sections=sections,
        figures={figure: _inline_svg(figure, svg) for figure, svg in figures.items()},
        text=seqlens.report.format,
        styles=_read_assets(all_styles),
        scripts=_read_assets(scripts),
        **context,
    )
    # A command-line argument may hold lone surrogates, which no file can.
    return page.encode("utf-8", "replace").decode("utf-8")


def _link_heads(id_of_name: Mapping[str, str], sentence: str) -> Markup:
    """Escape a sentence, and turn each name of a head in it into a link that opens that head."""
    parts = []
    for part in _HEAD_NAME.split(sentence):
        head = id_of_name.get(part.lower())
        if head is None:
            parts.append(part)
        else:
            parts.append(Markup('<a href="#head={0}" data-head="{0}">{1}</a>').format(head, part))
    return Markup().join(parts)


def _new_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("seqlens.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals["counted"] = counted
    environment.tests["table"] = lambda block: isinstance(block, Table)
    environment.tests["figure"] = lambda block: isinstance(block, Figure)
    return environment


def _read_assets(names: Iterable[str]) -> Markup:
    """Join the files of these names in assets/, each once."""
    folder = files("seqlens.report") / "assets"
    texts = [(folder / name).read_text(encoding="utf-8") for name in dict.fromkeys(names)]
    return Markup("\n".join(texts))


def _inline_svg(name: str, svg: str) -> Markup:
    """Prepare a figure to stand in the page: it takes the colours of the theme, and its ids start with its name.

    The result is safe as markup because Matplotlib has escaped the figure's text.
    """

    def rewrite_tag(tag: re.Match[str]) -> str:
        themed = re.sub(r"#[0-9a-f]{6}\b", lambda colour: _CSS_VARIABLES.get(colour[0], colour[0]), tag[0])
        return re.sub(r'( id="|href="#|url\(#)', rf"\g<1>{name}-", themed)

    svg = svg[svg.index("<svg") :]
    svg = re.sub(r"<style.*?</style>", "", svg, flags=re.DOTALL)  # its style sheet would apply to the whole page
    return Markup(re.sub(r"<[^>]+>", rewrite_tag, svg))
