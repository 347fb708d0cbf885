"""Bad requests get a status and a sentence, and never reach the model."""

import json
import logging
import socket
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from serving.servers import Shouter, on_thread, read_answer

from seqlens.core.lengths import ExpectedLengths
from seqlens.serving.limits import LIMITS
from seqlens.serving.refusals import without_paths
from seqlens.serving.schemas import PredictRequest

JSON = {"Content-Type": "application/json"}
BAD_BODIES = {
    "empty": (b"", "not valid JSON"),
    "cut off": (b'{"inputs": ["a', "not valid JSON"),
    "not UTF-8": (b'{"inputs": ["\xff"]}', "UTF-8"),
    "lone surrogate": (rb'{"inputs": ["\ud800"]}', "not valid JSON"),
    "surrogate in a key": (rb'{"inputs": [], "\udc00": 1}', "not valid JSON"),
    "deep": (b'{"inputs": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "recursion"),
    "huge number": (b'{"inputs": [], "beam": ' + b"9" * 10_000 + b"}", "out of range"),
    "NaN": (b'{"inputs": [], "length_penalty": NaN}', "finite"),
    "a list": (["a"], "must be a JSON object"),
    "no inputs": ({}, 'lacks the key "inputs"'),
    "one string": ({"inputs": "a"}, '"inputs" should be a valid array'),
    "a number": ({"inputs": ["a", 1]}, "Input 2 must be a string"),
    "null": ({"inputs": [None]}, "Input 1 must be a string"),
    "nested": ({"inputs": [[["a"]]]}, "Input 1 must be a string"),
    "mistyped key": ({"inputs": ["a"], "baem": 2}, "Did you mean beam?"),
    "a file": ({"inputs": ["a"], "lexicon": "words.tsv"}, '"lexicon" is no key'),
    "true for a number": ({"inputs": ["a"], "beam": True}, "integer"),
    "wide beam": ({"inputs": ["a"], "beam": 33}, "less than or equal to 32"),
    "nbest over beam": ({"inputs": ["a"], "beam": 1, "nbest": 2}, "`beam=2`"),
    "long outputs": ({"inputs": ["a"], "min_length": 201}, "200"),
    "many inputs": ({"inputs": ["a"] * 1001}, "1,000 inputs"),
    "long input": ({"inputs": ["a", "a" * 5001]}, "Input 2 has 5,001 characters"),
    "long parts": ({"inputs": [["a" * 3000] * 2]}, "Input 1 has 6,000 characters"),
    "much work": ({"inputs": ["a" * 100] * 1000}, "on its work"),
    "long and wide": ({"inputs": ["a" * 5000], "beam": 32}, "on its work"),
    "many long sentences": ({"inputs": ["A. " * 500], "min_length": 200, "split_sentences": True}, "on its work"),
}
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=4),
)


@pytest.fixture(scope="module")
def model():
    return Shouter()


@pytest.fixture(scope="module")
def served(model):
    with on_thread(model) as served:
        yield served


def detail(answer, status):
    assert answer.status_code == status, answer.text
    assert list(answer.json()) == ["detail"]
    return answer.json()["detail"]


@pytest.mark.parametrize("name", BAD_BODIES)
def test_a_bad_body_is_told_what_is_wrong(name, served, model):
    body, words = BAD_BODIES[name]
    content = body if isinstance(body, bytes) else json.dumps(body)
    model.batches.clear()
    assert words in detail(served.http.post("/predict", content=content, headers=JSON), 422)
    assert not model.batches


@settings(max_examples=60)
@given(inputs=ANY_JSON, options=st.dictionaries(st.sampled_from(list(PredictRequest.model_fields)[1:]), ANY_JSON))
def test_any_json_is_answered_or_refused(inputs, options, served):
    answer = served.http.post("/predict", content=json.dumps({"inputs": inputs, **options}), headers=JSON)
    if answer.status_code == 200:
        assert len(answer.json()["outputs"]) == len(inputs)
    else:
        assert isinstance(detail(answer, 422), str)


def test_requests_at_the_limits_are_answered(served):
    words = [f"w{number}" for number in range(LIMITS.inputs)]
    assert served.texts(words) == [word.upper() for word in words]
    assert served.texts(["a" * LIMITS.input_characters]) == ["A" * LIMITS.input_characters]
    full = b'\xef\xbb\xbf{"inputs": ["a"]}'.ljust(LIMITS.body_bytes)
    assert served.http.post("/predict", content=full, headers=JSON).status_code == 200


@pytest.mark.parametrize(("longest", "limit"), [(None, 500), (30, 500), (400, 800), (9000, 5000)])
def test_a_model_of_characters_takes_shorter_inputs_unless_it_learned_long_ones(longest, limit):
    model = Shouter()
    model.source_units = "characters"
    model.expected_lengths = ExpectedLengths(longest)
    assert LIMITS.fitted(model).input_characters == limit


@pytest.mark.parametrize("path", ["/predict", "/view"])
def test_a_large_body_is_refused_with_or_without_a_stated_length(path, served):
    stated = served.http.post(path, content=b" " * (LIMITS.body_bytes + 1), headers=JSON)
    chunked = served.http.post(path, content=iter([b" " * 65536] * 20), headers=JSON)
    assert "content-length" not in chunked.request.headers
    assert "1,048,576 bytes" in detail(stated, 413) == detail(chunked, 413)
    assert served.texts(["a"]) == ["A"]


def test_a_large_body_is_refused_before_it_arrives(served):
    status, _ = read_answer(served.send(["a" * 2_000_000], missing_bytes=2_000_000))
    assert status == 413


def test_a_body_that_stalls_is_given_up():
    with on_thread(Shouter(), body_seconds=0.05) as served:
        status, _ = read_answer(served.send(["a"], missing_bytes=1))
        served.await_waiting(0)
    assert status == 408


@pytest.mark.parametrize(
    "kind", [None, "text/plain", "application/x-www-form-urlencoded", "text/plain;application/json"]
)
def test_the_types_that_any_web_page_may_send_are_refused(kind, served):
    headers = {"Content-Type": kind} if kind else {}
    assert "application/json" in detail(served.http.post("/predict", content='{"inputs": []}', headers=headers), 415)


def test_options_in_the_address_are_not_ignored(served):
    assert "into the body" in detail(served.http.post("/predict?beam=1", json={"inputs": ["a"]}), 422)


def test_other_pages_and_methods_are_pointed_to_the_docs(served):
    assert "/docs" in detail(served.http.get("/config.json"), 404)
    assert "/docs" in detail(served.http.get("/predict"), 405)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1", "127.0.0.1:8000", "127.0.0.2", "[::1]:8000"])
def test_local_names_are_answered(host, served):
    assert served.http.get("/health", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "host",
    ["other.test", "localhost.other.test", "127.0.0.1.other.test", "other.test@localhost", "localhost/x", "[", ""],
)
@pytest.mark.parametrize("path", ["/", "/health", "/openapi.json"])
def test_other_names_are_not(host, path, served):
    assert "local names" in detail(served.http.get(path, headers={"Host": host}), 403)


def test_a_server_for_a_network_answers_any_name():
    with on_thread(Shouter(), local_name=None) as served:
        assert served.http.get("/health", headers={"Host": "other.test"}).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://localhost:8000"}, 200),
        ({"Origin": "https://proxy.test", "Sec-Fetch-Site": "same-origin"}, 200),
    ],
    ids=str,
)
def test_only_its_own_page_may_post_from_a_browser(headers, status, served):
    answer = served.http.post("/predict", json={"inputs": ["a"]}, headers={"Host": "localhost:8000"} | headers)
    assert answer.status_code == status
    assert "access-control-allow-origin" not in answer.headers


@pytest.mark.parametrize(
    ("message", "model", "expected"),
    [
        ("a is a classifier.", "a", "This model is a classifier."),
        ("The heads of runs/x are these.", "runs/x", "The heads of this model are these."),
        ("Cannot read /srv/x/a.bin: it is gone.", "m", "Cannot read a file: it is gone."),
        (r"Cannot read C:\runs\a.bin.", "m", "Cannot read a file."),
        ("Use log p / length, and/or less.", "m", "Use log p / length, and/or less."),
    ],
)
def test_paths_are_taken_out_of_messages(message, model, expected):
    assert without_paths(message, Path(model)) == expected


def test_many_bad_requests_leave_few_lines_in_the_log(caplog):
    caplog.set_level(logging.WARNING)
    with on_thread(Shouter()) as served:
        for _ in range(20):
            served.predict(["unreadable", ["two", "parts"]])
            served.predict(["crash"])
            served.predict([1])
            with socket.create_connection(("127.0.0.1", served.port)) as connection:
                connection.sendall(b"no HTTP\r\n\r\n")
                assert connection.recv(100).startswith(b"HTTP/1.1 400")
    no_result, failure, not_http = caplog.messages
    assert "no result" in no_result and "A bug in" in failure and "Invalid HTTP" in not_http
