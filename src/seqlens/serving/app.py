"""The routes of the server."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from seqlens.core.installation import installed_version
from seqlens.serving.batching import Batcher
from seqlens.serving.dispatcher import Dispatcher
from seqlens.serving.docs_page import docs_page
from seqlens.serving.guard import Guard
from seqlens.serving.refusals import answer_http_error
from seqlens.serving.schemas import Error, Health, PredictAnswer, PredictRequest, ViewRequest
from seqlens.serving.service import Service

_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # the next server on this port may have another model
}
_ERRORS = {
    403: "The Host header is foreign, or the page of another site sent a post.",
    408: "The body took too long to arrive.",
    413: "The body is too large.",
    415: "The Content-Type is not application/json.",
    422: "The body is not such a request, it passes a limit, or the model has no use for one of its options.",
    500: "The model failed on this request. Other requests are not affected.",
    503: "Too many requests are waiting. Retry-After says when to try again.",
}


def make_app(service: Service, batcher: Batcher, local_name: str | None) -> FastAPI:
    """Return the application. `local_name` is as for `Guard`."""
    app = FastAPI(
        title="seqlens",
        version=installed_version(),
        description="A sequence-to-sequence model behind HTTP. There is no authentication.",
        docs_url=None,  # FastAPI's two pages load their scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: answer_http_error},
    )
    app.add_middleware(Guard, local_name=local_name)
    dispatcher = Dispatcher(service, batcher)

    @app.post(
        "/predict",
        operation_id="predict",
        response_model=PredictAnswer,
        response_description="An output for each input.",
        responses=_error_answers(*_ERRORS),
        openapi_extra={"requestBody": _request_body(service.parts)},
    )
    async def predict(request: Request) -> Response:
        """Answer some inputs. Requests that arrive together are run as one batch."""
        outputs = await dispatcher.results(request, PredictRequest, service.predict_task)
        return Response(b'{"outputs":[%b]}' % b",".join(outputs), media_type="application/json")

    @app.post("/view", include_in_schema=False)
    async def view(request: Request) -> Response:
        (content,) = await dispatcher.results(request, ViewRequest, service.view_task)
        return Response(content, media_type="application/json")

    @app.head("/health", include_in_schema=False)
    @app.get("/health", operation_id="health", response_description="The server is up.", responses=_error_answers(403))
    async def health() -> Health:
        """Say that the server is up, what an input consists of, and what the limits are. It never waits its turn."""
        return Health(
            status="ok", input_parts=service.parts, waiting_requests=dispatcher.waiting, limits=service.limits
        )

    _add_page(app, "/", service.page.html(with_samples=local_name is not None))
    _add_page(app, "/docs", docs_page(app.openapi(), service.limits))
    return app


def _add_page(app: FastAPI, path: str, html: str) -> None:
    @app.api_route(path, methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> HTMLResponse:
        return HTMLResponse(html, headers=_PAGE_HEADERS)


def _error_answers(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error, "description": _ERRORS[status]} for status in statuses}


def _request_body(parts: list[str]) -> dict[str, Any]:
    """Describe the body of a prediction, which FastAPI does not see because `bodies.py` reads it."""
    example = "hello" if len(parts) == 1 else [part.replace("_", " ") for part in parts]
    content = {"schema": PredictRequest.model_json_schema(), "example": {"inputs": [example]}}
    return {"required": True, "content": {"application/json": content}}
