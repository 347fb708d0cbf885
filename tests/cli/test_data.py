import gzip
import hashlib
import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from helpers import shared_data

from seqlens.data import public
from seqlens.workflows import download

FILES = {"/set/a.txt": b"one\ttwo\n" * 500, "/set/raw/b.txt.gz": gzip.compress(b"three\n", mtime=0)}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a data set named toy on loopback. `faults` says what to do wrong with a path."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            own.asked.append(self.path)
            content, fault = FILES[self.path], own.faults.get(self.path)
            self.send_response(404 if fault == "missing" else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write({"broken": content[:10], "changed": content[::-1]}.get(fault, content))

        def log_message(self, *arguments):
            pass

    own = HTTPServer(("127.0.0.1", 0), Handler)
    own.asked, own.faults, own.address = [], {}, f"http://127.0.0.1:{own.server_port}"
    files = [(name, path[5:], hashlib.sha256(FILES[path]).hexdigest()) for name, path in zip("ab", FILES, strict=True)]
    toy = public.PublicData("toy", "Toys", "Nobody", "CC0", own.address + "/set/", files)
    own.sets = {"toy": toy}
    for module in (public, download):
        monkeypatch.setattr(module, "catalogue", lambda: own.sets)
    monkeypatch.setenv("SEQLENS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=own.serve_forever, args=(0.01,), daemon=True).start()
    yield own
    own.shutdown()
    own.server_close()


def test_a_data_set_is_downloaded_once_unpacked_and_copied(server, cli, tmp_path):
    status, output, messages = cli("data", "toy")
    assert (status, output) == (0, f"{tmp_path / 'cache/data/toy'}\n") and "Licence: CC0" in messages
    assert cli("data", "toy", "--out", tmp_path / "copy")[0] == 0
    assert server.asked == list(FILES)
    assert {file.name: file.read_bytes() for file in (tmp_path / "copy").iterdir()} == {
        "a": FILES["/set/a.txt"],
        "b": b"three\n",
    }


@pytest.mark.parametrize(
    ("fault", "message"), [("changed", "checksum"), ("broken", "Could not download"), ("missing", "status 404")]
)
def test_a_bad_transfer_leaves_nothing_and_the_next_try_goes_on(server, cli, tmp_path, fault, message):
    server.faults["/set/raw/b.txt.gz"] = fault
    status, output, error = cli("data", "toy")
    assert (status, output) == (1, "") and message in error and "b.txt.gz" in error
    assert [file.name for file in (tmp_path / "cache/data/toy").iterdir()] == ["a"]
    server.faults.clear()
    assert cli("data", "toy")[0] == 0 and server.asked.count("/set/a.txt") == 1


def test_a_damaged_cache_is_fetched_again_and_a_users_file_is_kept(server, cli, tmp_path):
    cli("data", "toy")
    (tmp_path / "cache/data/toy/a").write_text("damaged")
    (tmp_path / "b").write_text("mine")
    status, _, error = cli("data", "toy", "--out", tmp_path)
    assert status == 1 and "another --out" in error and (tmp_path / "b").read_text() == "mine"
    assert (tmp_path / "cache/data/toy/a").read_bytes() == FILES["/set/a.txt"]


def test_a_mirror_replaces_the_host(server, cli):
    server.sets["toy"] = replace(server.sets["toy"], address="http://127.0.0.1:1/set/")
    assert cli("data", "toy", "--mirror", server.address)[0] == 0 and server.asked == list(FILES)


def test_a_data_set_without_checksums_says_where_it_is(cli):
    status, _, error = cli("data", "babi")
    assert status == 1 and "tasks_1-20_v1-2.tar.gz" in error and "CC BY 3.0" in error
    assert re.search(r"multi30k .*\n +Licence", cli("data")[1])


@pytest.mark.parametrize(
    "name",
    ["scan", "g2p2021", "sigmorphon2017", "histnorm", "cmudict-0.7b", "ptb", "e2e", "jfleg", "stsb", "wordfreq-lt"],
)
def test_the_catalogue_has_the_checksums_of_the_real_files(name):
    folder = shared_data(name)
    for file, _, checksum in public.catalogue()[name].files:
        content = (
            (folder / file).read_bytes()
            if (folder / file).exists()
            else gzip.decompress((folder / f"{file}.gz").read_bytes())
        )
        assert hashlib.sha256(content).hexdigest() == checksum
