"""Servers for the tests: on a thread or in a process, always on a free port of 127.0.0.1."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Candidate, Prediction
from seqlens.core.lengths import ExpectedLengths
from seqlens.core.predictor import SearchOptions
from seqlens.data.readers import Columns
from seqlens.inference.answering import Answering
from seqlens.inference.controls import NO_CONTROLS
from seqlens.serving.app import make_app
from seqlens.serving.batching import Batcher
from seqlens.serving.limits import LIMITS
from seqlens.serving.listening import listen, url_of
from seqlens.serving.server import Server
from seqlens.serving.service import Service

PATIENCE = 120  # seconds, after which a test that hangs fails
DEFAULTS = SearchOptions()


class Shouter(Answering):
    """Writes its inputs in capitals. Some words make it fail, and "hold" keeps it busy until `release` is set."""

    source_units = target_units = "words"
    path = Path("/home/someone/runs/shouter")
    columns = Columns()
    confidence_model = None
    copied_kinds = frozenset()
    expected_lengths = ExpectedLengths()

    def __init__(self):
        self.predictor = self
        self.batches = []
        self.options = []
        self.holding = threading.Event()
        self.release = threading.Event()

    def search(self, examples, options):
        sources = [example.source for example in examples]
        self.batches.append(sources)
        self.options.append(options)
        if "hold" in sources:
            self.holding.set()
            assert self.release.wait(PATIENCE)
        if "crash" in sources:
            raise ValueError(f"A bug in {self.path}/code.py")
        if "refuse" in sources:
            raise SeqlensError(f"{self.path} cannot do that. See /home/someone/notes.txt.")
        return [self._prediction(source) for source in sources]

    def _prediction(self, source):
        if source == "unreadable":
            return Prediction([], problem="it is unreadable")
        log_prob = {"nan": float("nan"), "impossible": float("-inf")}.get(source, -1.0)
        return Prediction([Candidate(source.upper(), log_prob, log_prob, [source], [0.5], None, False)], [source])


@dataclass
class Served:
    """A running server, with a client for it."""

    http: httpx.Client
    port: int
    batcher: Batcher | None = None
    server: Server | None = None
    process: subprocess.Popen | None = None

    def predict(self, inputs, **options):
        return self.http.post("/predict", json={"inputs": inputs, **options})

    def outputs(self, inputs, **options):
        answer = self.predict(inputs, **options)
        assert answer.status_code == 200, answer.text
        return answer.json()["outputs"]

    def texts(self, inputs, **options):
        return [output["text"] for output in self.outputs(inputs, **options)]

    def await_waiting(self, count):
        until(lambda: self.http.get("/health").json()["waiting_requests"] == count)

    def send(self, inputs, missing_bytes=0, **options):
        """Send a request on a connection of its own, and return that without reading the answer."""
        body = json.dumps({"inputs": inputs, **options})
        head = f"Host: localhost\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        connection.sendall(f"POST /predict HTTP/1.1\r\n{head}\r\n\r\n{body[: len(body) - missing_bytes]}".encode())
        return connection


def read_answer(connection):
    """Return the status and the JSON of the answer on a connection from `send`."""
    with connection, connection.makefile("rb") as stream:
        head, _, body = stream.read().partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def _client(url):
    return httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False)


@contextmanager
def on_thread(model, options=DEFAULTS, controls=NO_CONTROLS, local_name="127.0.0.1", **limits):
    service = Service(model, options, controls, LIMITS.fitted(model).model_copy(update=limits))
    batcher = Batcher()
    server = Server(make_app(service, batcher, local_name), batcher, patience=0.3)
    with listen("127.0.0.1", 0) as listener, _client(url_of(listener)) as http:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run_until_stopped, args=(listener, "Serving"), daemon=True)
        thread.start()
        try:
            yield Served(http, port, batcher, server)
        finally:
            if isinstance(model, Shouter):
                model.release.set()
            server.should_exit = True
            thread.join(PATIENCE)
        assert not thread.is_alive()


@contextmanager
def in_process(*arguments):
    """Run Python with some arguments that make it serve. Its standard error can be read once it has ended."""
    command = [sys.executable, *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, cwd=Path(__file__).parents[1], **pipes) as process:
        try:
            announcement = process.stdout.readline()
            assert announcement.startswith("Serving: http://127.0.0.1:"), process.stderr.read()
            url = announcement.split()[1]
            with _client(url) as http:
                yield Served(http, httpx.URL(url).port, process=process)
        finally:
            process.kill()
