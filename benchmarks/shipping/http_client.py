"""A server in a process of its own, and a client that is light enough to share its cores."""

import asyncio
import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.common.errors import BenchmarkError
from benchmarks.common.processes import SEQLENS, check_status

_HOST = "127.0.0.1"
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class RunningServer:
    port: int
    pid: int

    def megabytes(self) -> float:
        """Return the server's resident memory."""
        return psutil.Process(self.pid).memory_info().rss / 1e6


@contextmanager
def running_server(model_folder: Path, log: Path) -> Iterator[RunningServer]:
    """Run `seqlens serve` with its default options on the CPU, and raise if SIGTERM does not end it cleanly."""
    command = [*SEQLENS, "serve", str(model_folder), "--port", "0"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    with (
        log.open("w") as messages,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=messages, text=True, env=environment) as process,
    ):
        try:
            announcement = process.stdout.readline()
            if announcement:
                yield RunningServer(int(announcement.rpartition(":")[2]), process.pid)
                process.terminate()
            process.wait(_PATIENCE_SECONDS)
        finally:
            process.kill()
    check_status(process, log)


def post(body: bytes, content_type: str = "application/json") -> bytes:
    """Return the bytes of a request to /predict."""
    head = f"POST /predict HTTP/1.1\r\nHost: {_HOST}\r\nContent-Type: {content_type}\r\nContent-Length: {len(body)}"
    return head.encode() + b"\r\n\r\n" + body


def post_word(word: str) -> bytes:
    return post(json.dumps({"inputs": [word]}).encode())


class Client:
    """One connection, which is opened on first use and then kept alive. httpx would take more time than the server."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, request: bytes) -> asyncio.StreamReader:
        if self._streams is None:
            self._streams = await asyncio.open_connection(_HOST, self._port)
        reader, writer = self._streams
        writer.write(request)
        await writer.drain()
        return reader

    async def ask(self, request: bytes) -> tuple[int, Any]:
        """Send a request, and return the status and the JSON of its answer."""
        async with asyncio.timeout(_PATIENCE_SECONDS):
            reader = await self.send(request)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            _, found, rest = head.partition(b"content-length:")
            if not found:
                raise BenchmarkError(f"An answer has no length: {head!r}")
            body = await reader.readexactly(int(rest.split()[0]))
        return int(head.split()[1]), json.loads(body)

    def close(self) -> None:
        if self._streams is not None:
            self._streams[1].close()
            self._streams = None
