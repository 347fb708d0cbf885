"""`seqlens serve` and `seqlens.serve`: how they start, what they refuse, and how a real process stops."""

import asyncio
import logging
import signal
import socket
import threading

import pytest
from compatibility.store import FOLDERS
from serving.servers import PATIENCE, Shouter, in_process, read_answer, until

import seqlens
from seqlens import SeqlensError
from seqlens.serving import main
from seqlens.serving.listening import listen
from seqlens.serving.server import Server

# A line on standard input releases the model. It says on standard output that it is busy, and at the end what it ran.
HELD_SERVER = """
import sys, threading, seqlens
from serving.servers import Shouter
model = Shouter()
def control():
    model.holding.wait()
    print("holding", flush=True)
    sys.stdin.readline()
    model.release.set()
threading.Thread(target=control, daemon=True).start()
try:
    seqlens.serve(model, port=0)
except KeyboardInterrupt:
    print("interrupted")
print(*[source for batch in model.batches[1:] for source in batch])
"""
TELLS_OF_TORCH = "import sys; from seqlens.cli import run; print(run(sys.argv[1:]), 'torch' in sys.modules)"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def hold(served):
    connection = served.send(["hold"])
    assert served.process.stdout.readline() == "holding\n"
    return connection


@pytest.fixture
def no_serving(monkeypatch):
    """Makes `serve` return where it would begin to answer."""
    monkeypatch.setattr(Server, "run_until_stopped", lambda self, listener, announcement: print(announcement))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_signal_finishes_the_accepted_requests_and_ends_cleanly(stop):
    with in_process("-c", HELD_SERVER) as served:
        running = hold(served)
        waiting = served.send(["waiting"])
        with served.send(["abandoned"]):
            served.await_waiting(3)
        served.await_waiting(2)
        served.process.send_signal(stop)
        until(lambda: not is_listening(served.port))
        output, messages = served.process.communicate("release\n", PATIENCE)
        answers = [read_answer(connection)[1]["outputs"][0]["text"] for connection in (running, waiting)]
    assert answers == ["HOLD", "WAITING"]
    assert (served.process.returncode, output) == (0, "hold waiting\n")
    assert messages == "Finishing the requests that were accepted. Ctrl-C drops them.\n"


def test_a_second_ctrl_c_drops_the_waiting_requests():
    with in_process("-c", HELD_SERVER) as served, hold(served), served.send(["waiting"]) as waiting:
        served.await_waiting(2)
        served.process.send_signal(signal.SIGINT)
        until(lambda: not is_listening(served.port))
        served.process.send_signal(signal.SIGINT)
        assert waiting.recv(1) == b""
        output, messages = served.process.communicate("release\n", PATIENCE)
    assert output == "interrupted\nhold\n"
    assert "Traceback" not in messages


def test_the_command_serves_a_folder_with_its_flags(trained, write):
    lexicon = write("abc\tmine\nbcd\tours\n")
    with in_process(
        "-m", "seqlens", "serve", trained.path, "--port", 0, "--min-length", 9, "--lexicon", lexicon
    ) as served:
        assert served.texts(["abc", "fed"]) == ["mine", *trained.predict(["fed"], min_length=9)]
        assert served.http.get("/", headers={"Host": "other.test"}).status_code == 403
        assert "`beam=2`" in served.predict(["a"], beam=1, nbest=2).text  # a key of the request, and not a flag
        served.process.terminate()
        assert served.process.wait(PATIENCE) == 0


def test_an_export_is_served_without_torch(trained, tmp_path):
    pytest.importorskip("onnxruntime")
    folder = seqlens.export(trained, format="onnx", out=tmp_path / "onnx")
    with in_process("-c", TELLS_OF_TORCH, "serve", folder, "--port", 0, "--prefix", "a") as served:
        (output,) = served.outputs(["bcd"])
        assert served.http.post("/view", json={"input": "abc"}).status_code == 200
        served.process.terminate()
        assert served.process.communicate(timeout=PATIENCE)[0] == "0 False\n"
    (expected,) = trained.search(["abcd"])
    assert (output["text"], output["confidence"]) == (expected.text, pytest.approx(expected.confidence, abs=1e-3))


def test_serving_inside_an_event_loop_returns_and_leaves_the_host_as_it_was(monkeypatch):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        loggers = map(logging.getLogger, ("uvicorn", "uvicorn.error", "uvicorn.access"))
        threads = [thread for thread in threading.enumerate() if thread.name.startswith("seqlens")]
        return handlers, [(each.level, [*each.handlers], [*each.filters], each.propagate) for each in loggers], threads

    async def stop_at_once(server):
        signal.raise_signal(signal.SIGTERM)
        while not server.should_exit:
            await asyncio.sleep(0.01)

    async def notebook_cell():
        before = state()
        seqlens.serve(Shouter(), port=0)
        return before, state()

    monkeypatch.setattr(Server, "main_loop", stop_at_once)
    before, after = asyncio.run(notebook_cell())
    assert after == before


def test_only_an_address_beyond_loopback_gets_a_warning(no_serving, trained, cli, monkeypatch):
    status, output, messages = cli("serve", trained.path, "--port", 0)
    assert (status, messages) == (0, "") and output.startswith("Serving: http://127.0.0.1:")
    monkeypatch.setattr(main, "is_loopback", lambda address: False)  # so that the test opens no port to a network
    assert "no authentication" in cli("serve", trained.path, "--port", 0)[2]


def test_a_port_in_use_is_reported_before_the_model_is_loaded(cli):
    with listen("127.0.0.1", 0) as taken:
        port = taken.getsockname()[1]
        status, _, messages = cli("serve", "./no-such-model", "--port", port)
    assert status == 1 and f"Port {port} is in use" in messages and "--port 0" in messages


@pytest.mark.parametrize(
    ("name", "flags", "words"),
    [
        ("1-image-captioner", [], "must never name a file"),
        ("1-video-captioner", [], "must never name a file"),
        ("1-classifier", ["--no-repeat", 2], "has no --no-repeat"),
        ("1-lstm", ["--beam", 33], "--beam can be 32 at most"),
        ("1-lstm", ["--host", "a..b"], "no address of this machine"),
    ],
)
def test_what_cannot_be_served_is_refused_at_the_start(name, flags, words, no_serving, cli):
    status, output, messages = cli("serve", FOLDERS / name, "--port", 0, *flags)
    assert (status, output) == (1, "") and words in messages


def test_a_model_of_sound_is_refused(no_serving, tmp_path):
    from pretrained.tiny import save_tiny

    with pytest.raises(SeqlensError, match="must never name a file"):
        seqlens.serve(save_tiny("whisper", tmp_path / "whisper"), port=0)


def test_arguments_that_would_have_no_effect_are_refused(no_serving, trained, tmp_path):
    with pytest.raises(SeqlensError, match="loaded already, so `prefix` has no effect"):
        seqlens.serve(trained, port=0, prefix="a")
    (tmp_path / "seqlens.json").write_text("{}")
    with pytest.raises(SeqlensError, match="exported model, so `others` has no effect"):
        seqlens.serve(tmp_path, port=0, others=[trained.path])
    with pytest.raises(SeqlensError, match="`port` must be between"):
        seqlens.serve(trained, port=70000)


@pytest.mark.parametrize(
    ("missing", "remedy"), [({"uvicorn"}, r'"\.\[serve\]"'), ({"jinja2", "torch"}, "fastapi uvicorn jinja2")]
)
def test_a_missing_package_comes_with_its_install_command(missing, remedy, monkeypatch, trained):
    monkeypatch.setattr(main, "find_spec", lambda name: None if name in missing else name)
    with pytest.raises(SeqlensError, match=f"pip install {remedy}"):
        seqlens.serve(trained, port=0)
