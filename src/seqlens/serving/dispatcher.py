"""The life of one request for the model, from its admission to its results."""

import asyncio
from collections.abc import Callable
from typing import Any

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from seqlens.core.errors import SeqlensError
from seqlens.serving.batching import Batcher, Task
from seqlens.serving.bodies import Schema, read_body
from seqlens.serving.logs import Throttle
from seqlens.serving.refusals import too_busy, without_paths
from seqlens.serving.service import Service


class Dispatcher:
    """Takes a request through its steps: admission, reading, the queue, and the wait for its results."""

    def __init__(self, service: Service, batcher: Batcher) -> None:
        self.waiting = 0
        self._service = service
        self._batcher = batcher
        self._throttle = Throttle()

    async def results(self, request: Request, schema: type[Schema], plan: Callable[[Schema], Task]) -> list[bytes]:
        """Return the results of the task that `plan` makes of a request's body, or raise an HTTP error."""
        limits = self._service.limits
        if self.waiting >= limits.waiting_requests:  # before the body is read, so that bodies take bounded memory
            raise too_busy()
        self.waiting += 1
        try:
            task = plan(await read_body(request, schema, limits))
            if self._batcher.waiting_work + sum(task.work) > limits.waiting_work:
                raise too_busy()
            return await _unless_abandoned(self._batcher.submit(task), request)
        except HTTPException:
            raise
        except ClientDisconnect:
            raise HTTPException(400, "The connection was closed before the answer.") from None
        except SeqlensError as error:
            raise HTTPException(422, without_paths(str(error), self._service.model.path)) from None
        except Exception as error:
            self._throttle.log_failure("A request failed", error)
            raise HTTPException(500, "The model failed on this request. The server's log has the cause.") from None
        finally:
            self.waiting -= 1


async def _unless_abandoned(results: asyncio.Future[list[bytes]], request: Request) -> list[bytes]:
    """Wait for the results, or cancel them as soon as the client has gone."""
    # After the body, the only message that can come is that of a disconnect.
    departure: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([results, departure], return_when=asyncio.FIRST_COMPLETED)
        if not results.done():
            raise ClientDisconnect
        return results.result()
    finally:
        results.cancel()
        departure.cancel()
