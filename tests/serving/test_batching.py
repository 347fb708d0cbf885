"""Requests that wait together share a batch, and nothing that happens to one of them affects the others."""

import asyncio
import gc
import weakref

import pytest
from serving.servers import PATIENCE, Shouter, on_thread, read_answer, until

from seqlens.serving.batching import Batcher, Task


@pytest.fixture
def model():
    return Shouter()


def hold(served, model):
    """Keep the model busy, so that the next requests wait."""
    connection = served.send(["hold"])
    assert model.holding.wait(PATIENCE)
    return connection


def queue(served, *requests):
    """Send requests, each as (inputs, options), so that they wait in this order."""
    connections = []
    for inputs, options in requests:
        before = served.batcher.waiting_work
        connections.append(served.send(inputs, **options))
        until(lambda before=before: served.batcher.waiting_work > before)
    return connections


def texts(connection):
    status, answer = read_answer(connection)
    assert status == 200, answer
    return [output["text"] for output in answer["outputs"]]


def test_waiting_requests_are_batched_by_their_options(model):
    with on_thread(model) as served, hold(served, model):
        waiting = queue(served, (["a"], {}), (["b"], {"beam": 2}), (["c", "d"], {"nbest": 1}), (["e"], {"beam": 2}))
        model.release.set()
        answers = [read_answer(connection)[1]["outputs"] for connection in waiting]
    assert model.batches == [["hold"], ["a", "c", "d"], ["b", "e"]]
    assert [[output["text"] for output in outputs] for outputs in answers] == [["A"], ["B"], ["C", "D"], ["E"]]
    assert ["nbest" in outputs[0] for outputs in answers] == [False, False, True, False]


def test_a_lone_client_is_never_kept_waiting_for_others(model, monkeypatch):
    pauses = []

    async def gather(*arguments):
        pauses.append(arguments)

    monkeypatch.setattr(Batcher, "_gather", gather)
    with on_thread(model) as served:
        assert [served.texts([word]) for word in "abc"] == [["A"], ["B"], ["C"]]
    assert not pauses


def test_a_large_request_takes_turns_with_small_ones(model):
    words = [f"w{number}" for number in range(1000)]
    with on_thread(model) as served, hold(served, model):
        large, small = queue(served, (words, {}), (["small"], {}))
        model.release.set()
        assert texts(large) == [word.upper() for word in words]
        assert texts(small) == ["SMALL"]
    assert len(model.batches) > 3 and "small" in model.batches[2]


def test_a_failure_stays_with_its_request(model):
    with on_thread(model) as served, hold(served, model):
        requests = [["a"], ["b", "crash"], ["c", "unreadable"], ["refuse"], ["d"]]
        first, crashed, partly_read, refused, last = queue(served, *[(inputs, {}) for inputs in requests])
        model.release.set()
        assert (texts(first), texts(partly_read), texts(last)) == (["A"], ["C", ""], ["D"])
        status, answer = read_answer(crashed)
        assert status == 500 and "someone" not in answer["detail"]
        assert read_answer(refused) == (422, {"detail": "This model cannot do that. See a file."})
        assert served.batcher.waiting_work == 0


@pytest.mark.parametrize("limit", [{"waiting_requests": 2}, {"waiting_work": 150}], ids=str)
def test_a_full_queue_refuses_at_once_and_recovers(limit, model):
    with on_thread(model, **limit) as served, hold(served, model):
        (accepted,) = queue(served, (["a"], {}))
        for refused in (served.predict(["b"]), served.http.post("/view", json={"input": "b"})):
            assert refused.status_code == 503 and refused.headers["retry-after"] == "1"
        assert served.http.get("/health").json()["waiting_requests"] == 2
        model.release.set()
        assert texts(accepted) == ["A"]
        assert served.texts(["b"]) == ["B"]


def test_an_abandoned_request_is_never_run(model):
    with on_thread(model) as served, hold(served, model):
        abandoned, kept = queue(served, (["gone"], {}), (["kept"], {}))
        half_sent = served.send(["half"], missing_bytes=1)
        served.await_waiting(4)
        abandoned.close()
        half_sent.close()
        served.await_waiting(2)
        model.release.set()
        assert texts(kept) == ["KEPT"]
        assert served.batcher.waiting_work == 0
    assert model.batches == [["hold"], ["kept"]]


def test_a_large_request_stops_when_it_is_abandoned(model):
    with on_thread(model) as served:
        with served.send(["hold", *["more"] * 999]):
            assert model.holding.wait(PATIENCE)
        served.await_waiting(0)
        model.release.set()
        assert served.texts(["next"]) == ["NEXT"]
        assert served.batcher.waiting_work == 0
    assert model.batches[1:] == [["next"]]


def test_a_cancelled_task_is_let_go_while_the_model_is_still_busy(model):
    class Items(list):
        """A list that can be referred to weakly."""

    async def scenario():
        batcher = Batcher()
        busy = batcher.submit(Task(lambda items: [model.release.wait(PATIENCE)], ["hold"], [1]))
        await asyncio.sleep(0)
        items = Items(["a"])
        reference = weakref.ref(items)
        batcher.submit(Task(list, items, [1])).cancel()
        del items
        await asyncio.sleep(0)
        gc.collect()
        is_let_go = reference() is None
        model.release.set()
        await busy
        batcher.close()
        return is_let_go

    assert asyncio.run(scenario())


def raising(error):
    def run(items):
        raise error

    return run


@pytest.mark.parametrize("run", [raising(StopIteration()), raising(SystemExit()), lambda items: []])
def test_the_queue_outlives_any_fault_of_a_model(run):
    async def scenario():
        batcher = Batcher()
        futures = [batcher.submit(Task(run, [b"a"], [1])), batcher.submit(Task(list, [b"b"], [1]))]
        outcomes = await asyncio.wait_for(asyncio.gather(*futures, return_exceptions=True), PATIENCE)
        batcher.close()
        return outcomes

    failure, results = asyncio.run(scenario())
    assert isinstance(failure, RuntimeError) and results == [b"b"]


def test_clients_that_neither_send_nor_read_do_not_keep_a_stopping_server_alive(model):
    with on_thread(model, body_seconds=10 * PATIENCE) as served:
        stalled = served.send(["a"], missing_bytes=1)
        served.await_waiting(1)
    with stalled, pytest.raises((ConnectionResetError, IndexError)):  # it was cut off without an answer
        read_answer(stalled)
