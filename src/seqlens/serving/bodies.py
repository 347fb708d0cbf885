"""Reading the body of a request.

FastAPI's own way reads any size for any time, lets lone surrogates through, and sends the input back in its errors.
"""

import asyncio
from codecs import BOM_UTF8
from typing import TypeVar

from fastapi import Request
from pydantic import ValidationError
from pydantic_core import ErrorDetails
from starlette.exceptions import HTTPException

from seqlens.core.errors import suggest
from seqlens.serving.limits import Limits
from seqlens.serving.schemas import Body

Schema = TypeVar("Schema", bound=Body)

_MAX_SHOWN = 40  # characters of an unknown key
_AN_INPUT = "must be a string, or a list of one to three strings"


async def read_body(request: Request, schema: type[Schema], limits: Limits) -> Schema:
    """Return a request's JSON as a `schema`, or raise the HTTP error that says what is wrong with it."""
    # A browser sends this type to another site only if that agrees, and this server never does.
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise HTTPException(415, 'The body must be JSON. Send it with the header "Content-Type: application/json".')
    content = await _read_bytes(request, limits)
    if request.scope["query_string"]:
        raise HTTPException(422, "The address takes no options. Put them into the body.")
    try:
        return schema.model_validate_json(content.removeprefix(BOM_UTF8))
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        raise HTTPException(422, _describe(first, schema)) from None


async def _read_bytes(request: Request, limits: Limits) -> bytearray:
    _check_size(int(request.headers.get("content-length", 0)), limits)
    content = bytearray()
    try:
        async with asyncio.timeout(limits.body_seconds):
            async for chunk in request.stream():
                content += chunk
                _check_size(len(content), limits)  # a chunked body states no length
    except TimeoutError:
        detail = f"The body did not arrive within {limits.body_seconds:g} seconds. Send it again."
        raise HTTPException(408, detail, {"Connection": "close"}) from None
    return content


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.body_bytes:
        raise HTTPException(413, f"The body has more than {limits.body_bytes:,} bytes. Send it as several requests.")


def _describe(error: ErrorDetails, schema: type[Body]) -> str:
    """Put one of pydantic's errors into a sentence."""
    kind = error["type"]
    context = error.get("ctx", {})
    if kind == "json_invalid":
        return f"The body is not valid JSON in UTF-8: {context['error']}."
    if not error["loc"]:
        return f'The body must be a JSON object with the key "{next(iter(schema.model_fields))}".'

    key, *within = error["loc"]
    if kind == "extra_forbidden":
        shown = str(key)[:_MAX_SHOWN]
        return f'"{shown}" is no key of this request. {suggest(shown, schema.model_fields)}'
    if kind == "missing":
        return f'The body lacks the key "{key}".'
    if key == "input":
        return f"The input {_AN_INPUT}."
    if key == "inputs" and within:
        return f"Input {int(within[0]) + 1} {_AN_INPUT}."
    if key == "inputs" and kind == "too_long":
        return f"A request may have {context['max_length']:,} inputs. Send them as several requests."
    return f'"{key}" {error["msg"].removeprefix("Input ").removeprefix("List ").removeprefix("String ")}.'
