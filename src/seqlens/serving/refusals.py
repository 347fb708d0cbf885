"""The error answers. Each is JSON with one readable `detail`, and none names a file of the server."""

import re
from pathlib import Path

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

_ABSOLUTE_PATH = re.compile(r"""(?<![^\s"'`(])(?:~?/|[A-Za-z]:\\)[^\s"'`)]*[^\s"'`).,:;]""")
_OF_THE_ROUTER = {
    404: "There is no such page. /docs lists those that there are.",
    405: "This page does not take this method. /docs shows how to call it.",
}


def refusal(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": detail}, status)


def too_busy() -> HTTPException:
    return HTTPException(503, "Too many requests are waiting. Try again in a moment.", {"Retry-After": "1"})


async def answer_http_error(request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, HTTPException)
    detail = _OF_THE_ROUTER.get(error.status_code, error.detail)
    return JSONResponse({"detail": detail}, error.status_code, error.headers)


def without_paths(message: str, model: Path) -> str:
    """Return a message that was written for the model's owner in a form that a stranger may read."""
    name = str(model)
    if message.startswith(f"{name} "):
        message = "This model" + message.removeprefix(name)
    if len(model.parts) > 1:  # a bare name may be a word of the message
        message = message.replace(name, "this model")
    return _ABSOLUTE_PATH.sub("a file", message)
