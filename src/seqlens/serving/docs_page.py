"""The page at /docs, which shows the OpenAPI schema and needs no network."""

import json
import re
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from seqlens.serving.limits import Limits


def docs_page(openapi: dict[str, Any], limits: Limits) -> str:
    """Return the HTML that describes each route, each kind of object and the limits."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(type_name=_type_name, prose=_prose, json=json.dumps)
    template = files("seqlens.serving").joinpath("docs.html.j2").read_text(encoding="utf-8")
    style = files("seqlens").joinpath("report", "assets", "page.css").read_text(encoding="utf-8")
    return environment.from_string(template).render(api=openapi, limits=limits.model_dump(), style=Markup(style))


def _type_name(schema: dict[str, Any]) -> Markup:
    """Put the type of a JSON schema into a few words, with a link for each kind of object."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return Markup('<a href="#{0}">{0}</a>').format(name)
    if "anyOf" in schema:
        return Markup(" or ").join(map(_type_name, schema["anyOf"]))
    if "const" in schema:
        return escape(json.dumps(schema["const"]))
    if schema["type"] == "array":
        return Markup("[{}, …]").format(_type_name(schema["items"]))
    if "maximum" in schema:
        return escape(f"{schema['type']} from {schema['minimum']:g} to {schema['maximum']:g}")
    return escape(schema["type"])


def _prose(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))
