"""Running the application under Uvicorn, and stopping it without losing a request."""

import asyncio
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import Context
from types import FrameType
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from seqlens.core.log import log
from seqlens.serving.batching import Batcher
from seqlens.serving.logs import Throttle, throttled_uvicorn

_TICK_SECONDS = 0.1


class Server(uvicorn.Server):
    """Uvicorn's server, which leaves the host's logging alone and takes a signal for a normal end.

    Args:
        app: The application.
        batcher: Its queue, which is emptied before the server stops.
        patience: The seconds that clients then have to finish sending and reading.
    """

    def __init__(self, app: ASGIApp, batcher: Batcher, patience: float) -> None:
        config = uvicorn.Config(
            app,
            http="h11",  # and not whichever parser happens to be installed, since they treat bad requests differently
            ws="none",
            lifespan="off",
            workers=1,
            log_config=None,
            proxy_headers=False,
            server_header=False,
        )
        super().__init__(config)
        self._batcher = batcher
        self._patience = patience
        self._throttle = Throttle()

    def run_until_stopped(self, listener: socket.socket, announcement: str) -> None:
        """Serve until a signal comes. The event loop gets a thread, since a notebook has one running on this one."""
        with self.capture_signals(), throttled_uvicorn(), ThreadPoolExecutor(1, "seqlens-server") as thread:
            # In an empty context, messages name a request's keys and not the command's flags.
            running = thread.submit(Context().run, self.run, [listener])
            try:
                print(announcement, flush=True)  # only now, since a script may answer it with a signal
                while not running.done():
                    wait([running], _TICK_SECONDS)  # signals are handled between the waits
            finally:
                self.should_exit = True
        self._batcher.close()
        running.result()
        if self.force_exit:
            raise KeyboardInterrupt

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Begin to stop. Uvicorn's own handler would raise the signal again at the end, and so kill the process."""
        if self.should_exit and sig == signal.SIGINT:
            self.force_exit = True
        self.should_exit = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().set_exception_handler(self._log_loop_error)
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if not self._batcher.is_idle:
            log.info("Finishing the requests that were accepted. Ctrl-C drops them.")
        watcher = asyncio.create_task(self._drop_stragglers())
        await super().shutdown(sockets)
        watcher.cancel()
        self._drop_connections()
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks)

    async def _drop_stragglers(self) -> None:
        """The model may take as long as it needs, but a client that reads no answer must not keep the server alive."""
        busy_at = time.monotonic()
        while not self.force_exit and time.monotonic() - busy_at < self._patience:
            await asyncio.sleep(_TICK_SECONDS)
            if not self._batcher.is_idle:
                busy_at = time.monotonic()
        self._drop_connections()

    def _drop_connections(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()

    def _log_loop_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """asyncio would log thousands of lines a second when the process runs out of file descriptors."""
        self._throttle.log_failure(context["message"], context.get("exception"))
