"""`seqlens serve` under load: what batching gains, and whether it stays right and small among bad requests."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import seqlens
from benchmarks.common.errors import BenchmarkError
from benchmarks.common.rows import Figures, Job
from benchmarks.shipping.http_client import Client, RunningServer, post, post_word, running_server
from seqlens.core.model_files import EXPORT_FILE
from seqlens.data.readers import clean_text

_CLIENTS = 32
_ROUNDS = 3
_WORDS_A_ROUND = 1000

_REQUESTS = 20_000
_BAD_SHARE = 0.1
_EARLY_SHARE = 0.1  # of the requests, after which the memory is first read
_MALFORMED = [
    post(b'{"inputs": ["cut off'),
    post(b'{"inputs": "no list"}'),
    post(b'{"inputs": [null]}'),
    post(b'{"inputs": ["\\ud800"]}'),
    post(b'{"inputs": ["\xff\xfe"]}'),
    post(b'{"inputs": ' + b"[" * 5000),
    post(b'{"inputs": ["word"], "beam": 100000}'),
    post(b'{"inputs": ["word"], "beam": 1, "nbest": 2}'),
    post(b'{"inputs": ["word"], "length_penalty": NaN}'),
    post(b'{"inputs": ["word"], "lexicon": "words.tsv"}'),
    post(b'{"inputs": ["' + b"long" * 5000 + b'"]}'),
    post(b" " * 2_000_000),
    post(b"inputs=word", "application/x-www-form-urlencoded"),
]


def clients(model_folder: Path, words: Sequence[str], job: Job) -> Figures:
    """Measure the words a second that 1 and 32 clients get, each sending one word a request and waiting for its answer.

    Both get the same words, and they take turns, so that a change in the machine's speed affects both.
    """
    seconds = Counter[int]()
    supply = cycle(words)
    with running_server(model_folder, job.folder / "serve.log") as server:
        asyncio.run(_time_words(server.port, list(islice(supply, 10 * _CLIENTS)), _CLIENTS))  # to warm up
        for _ in range(_ROUNDS):
            chosen = list(islice(supply, _WORDS_A_ROUND))
            for count in (1, _CLIENTS):
                seconds[count] += asyncio.run(_time_words(server.port, chosen, count))
    total = _ROUNDS * _WORDS_A_ROUND
    return {
        "Words/s, 1 client": total / seconds[1],
        "Words/s, 32 clients": total / seconds[_CLIENTS],
        "Ratio": seconds[1] / seconds[_CLIENTS],
    }


def endurance(model_folder: Path, words: Sequence[str], job: Job) -> Figures:
    """Send 20,000 requests from 32 clients, of which a tenth are malformed or abandoned.

    A good request is answered rightly if it gets its own word back, with the output that the Python API gives for it.
    """
    generator = random.Random(0)
    chosen = list(islice(cycle(words), _REQUESTS))
    expected = _outputs(model_folder, sorted(set(chosen)))
    bad_kinds = ["malformed", "malformed", "left before the answer", "left within the body"]
    kinds = list(islice(cycle(bad_kinds), round(_BAD_SHARE * _REQUESTS)))
    kinds += ["good"] * (_REQUESTS - len(kinds))
    generator.shuffle(kinds)
    requests = list(zip(kinds, chosen, strict=True))
    early = round(_EARLY_SHARE * _REQUESTS)

    faults = Counter[str]()
    with running_server(model_folder, job.folder / "serve.log") as server:
        faults += asyncio.run(_send_all(server, requests[:early], expected))
        early_megabytes = server.megabytes()
        faults += asyncio.run(_send_all(server, requests[early:], expected))
        final_megabytes = server.megabytes()
    return {
        "Good requests without their answer": faults["good"],
        "Malformed requests not refused": faults["malformed"],
        "MB early": early_megabytes,
        "MB at the end": final_megabytes,
        "Memory growth": final_megabytes / early_megabytes,
    }


async def _time_words(port: int, words: Sequence[str], client_count: int) -> float:
    """Return the seconds in which so many clients get the answers for some words."""
    remaining = iter(words)

    async def work() -> None:
        client = Client(port)
        for word in remaining:
            status, answer = await client.ask(post_word(word))
            if status != 200 or "error" in answer["outputs"][0]:
                raise BenchmarkError(f"The answer for {word!r} is {status}: {answer}")
        client.close()

    start = time.perf_counter()
    await asyncio.gather(*(work() for _ in range(client_count)))
    return time.perf_counter() - start


def _outputs(model_folder: Path, words: list[str]) -> dict[str, str]:
    if (Path(model_folder) / EXPORT_FILE).exists():
        model = seqlens.ExportedModel(model_folder)
    else:
        model = seqlens.load(model_folder, device="cpu")
    return dict(zip(words, model.predict(words), strict=True))


async def _send_all(server: RunningServer, requests: list[tuple[str, str]], expected: dict[str, str]) -> Counter[str]:
    """Send a request of each kind for its word, and count by kind those that were not treated as they should be."""
    remaining = iter(requests)
    malformed = cycle(_MALFORMED)
    faults = Counter[str]()

    async def work() -> None:
        client = Client(server.port)
        for kind, word in remaining:
            try:
                is_right = await _send(client, kind, word, expected[word], malformed)
            except (OSError, EOFError, ValueError):  # the connection failed or timed out, or the answer is no JSON
                is_right = False
                client.close()
            if not is_right:
                faults[kind] += 1
        client.close()

    await asyncio.gather(*(work() for _ in range(_CLIENTS)))
    return faults


async def _send(client: Client, kind: str, word: str, output: str, malformed: Iterator[bytes]) -> bool:
    request = post_word(word)
    if kind == "good":
        status, answer = await client.ask(request)
        return status == 200 and _pairs(answer) == [(clean_text(word), output)]
    if kind == "malformed":
        status, answer = await client.ask(next(malformed))
        return 400 <= status < 500 and isinstance(answer.get("detail"), str)
    if kind == "left within the body":
        request = request[:-3]
    await client.send(request)
    await asyncio.sleep(0.005)  # so that the request is waiting or running, and not merely unread
    client.close()
    return True


def _pairs(answer: Any) -> list[tuple[str, str]]:
    return [(output["source"], output["text"]) for output in answer["outputs"]]
