"""A server gives what `seqlens predict --json` gives, for every kind of model, and its schema says so."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from compatibility.store import FOLDERS
from helpers import examples_of, reversal_pairs
from serving.servers import Shouter, on_thread

import seqlens
from seqlens.core.predictor import SearchOptions
from seqlens.inference.controls import Controls
from seqlens.serving.schemas import Candidate, Output

WORDS = [word for word, _ in reversal_pairs(40, seed=5)]
OF_TEXT = sorted(folder.name for folder in FOLDERS.iterdir() if "captioner" not in folder.name)


@pytest.fixture(scope="module")
def served(trained):
    with on_thread(trained) as served:
        yield served


def about(value):
    """Return some JSON with each number as one that may be a little off, since batches round differently."""
    if isinstance(value, dict):
        return {key: about(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(about, value))
    if isinstance(value, float):
        return pytest.approx(value, abs=1e-3)
    return value


def predicted(cli, write, folder, lines, *flags):
    status, output, messages = cli("predict", folder, write("\n".join(lines) + "\n", "inputs.txt"), "--json", *flags)
    assert status == 0, messages
    return about([json.loads(line) for line in output.splitlines()])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"beam": 1},
        {"nbest": 7},
        {"beam": 3, "nbest": 2, "length_penalty": 2},
        {"no_repeat": 1},
        {"min_length": 9},
        {"min_confidence": 1, "nbest": 1},
    ],
    ids=str,
)
def test_the_outputs_are_those_of_predict(options, served, trained, cli, write):
    inputs = [*WORDS[:5], "", "aabb", "añb"]
    flags = [part for name, value in options.items() for part in (f"--{name.replace('_', '-')}", value)]
    assert served.outputs(inputs, **options) == predicted(cli, write, trained.path, inputs, *flags)


@pytest.mark.parametrize("name", OF_TEXT)
def test_every_kind_of_model_answers_as_predict_does_and_as_the_schema_says(name, cli, write):
    model = seqlens.load(FOLDERS / name)
    inputs = [[part for part in example.input if part is not None] for example in examples_of(model)]
    lines = ["\t".join(parts) for parts in inputs]
    with on_thread(model) as served:
        outputs = served.outputs(inputs, nbest=2)
        assert served.outputs(lines, nbest=2) == about(outputs)
        assert served.http.post("/view", json={"input": inputs[0]}).status_code == 200
    if not any("\n" in line for line in lines):
        assert outputs == predicted(cli, write, model.path, lines, "--nbest", 2)
    for output in outputs:
        assert Output.model_validate(output, strict=True).model_dump(exclude_unset=True) == output
        assert set(output["nbest"][0]) <= set(Candidate.model_fields)


def test_a_pretrained_model_answers_with_its_prefix(tmp_path):
    from pretrained.tiny import save_tiny, sentences

    model = seqlens.load(save_tiny("t5", tmp_path / "t5"), prefix="the dog ")
    with on_thread(model) as served:
        assert served.texts(sentences(3, 0)) == model.predict(sentences(3, 0))


def test_clients_with_different_options_each_get_their_own_answers(served, trained):
    choices = [{"beam": 1}, {"min_length": 10}, {}, {"no_repeat": 1}]
    jobs = [(WORDS[start : start + 1 + start % 3], choices[start % 4]) for start in range(len(WORDS))]
    with ThreadPoolExecutor(16) as clients:
        answers = list(clients.map(lambda job: served.texts(job[0], **job[1]), jobs))
    assert answers == [trained.predict(words, **options) for words, options in jobs]


def test_an_input_that_lacks_a_part_gets_an_error_and_the_others_their_outputs():
    model = seqlens.load(FOLDERS / "1-pointer-generator")
    with on_thread(model) as served:
        assert served.http.get("/health").json()["input_parts"] == ["source", "features"]
        *faulty, empty, good = served.outputs(["abc", ["abc", " "], ["", "N"], ["a", "b", "c"], "", ["abc", "N;PL"]])
    faults = [output["error"].partition(":")[0] for output in faulty]
    assert faults == ["no features", "no features", "no source", "3 parts"]
    assert not any(output["text"] for output in faulty)
    assert empty == {"source": "", "source_tokens": [], "text": ""}
    assert good["text"] == model.predict([("abc", "N;PL")])[0]


def test_a_list_is_not_taken_for_a_row_of_a_table(served):
    two_parts, one_part = served.outputs([["abc", "def"], ["abc"]])
    assert two_parts["error"] == "2 parts: this model needs one string"
    assert one_part["text"] == served.texts(["abc"])[0]


def test_no_inputs_give_no_outputs(served):
    assert served.outputs([]) == []


def test_a_request_overrides_the_server_s_defaults_one_by_one():
    model = Shouter()
    with on_thread(model, SearchOptions(beam=2, length_penalty=1.0, no_repeat=3)) as served:
        served.outputs(["a"], beam=None)
        served.outputs(["a"], length_penalty=0, no_repeat=0)
        served.outputs(["a"], nbest=4)
    assert model.options == [
        SearchOptions(beam=2, length_penalty=1.0, no_repeat=3),
        SearchOptions(beam=2, length_penalty=0.0, no_repeat=0),
        SearchOptions(beam=4, nbest=4, length_penalty=1.0, no_repeat=3),
    ]


def test_the_lexicon_holds_whether_or_not_a_request_splits_sentences(trained):
    with on_thread(trained, controls=Controls.of(trained, lexicon={"abc": "mine"})) as served:
        assert served.texts(["abc"]) == served.texts(["abc"], split_sentences=True) == ["mine"]


def test_a_request_chooses_whether_sentences_are_split():
    model = Shouter()
    with on_thread(model, controls=Controls.of(model, split_sentences=True)) as served:
        for choice in (None, False):
            assert served.texts(["It rains. We stay."], split_sentences=choice) == ["IT RAINS. WE STAY."]
    assert model.batches == [["It rains.", "We stay."], ["It rains. We stay."]]


def test_an_option_that_the_model_has_no_use_for_is_refused_without_its_path():
    with on_thread(seqlens.load(FOLDERS / "1-classifier")) as served:
        answers = [served.predict(["abc"], split_sentences=True), served.predict(["abc"], no_repeat=2)]
    with on_thread(seqlens.load(FOLDERS / "1-language-model")) as served:
        answers.append(served.predict(["abc"], min_confidence=0.5))
    for answer, name in zip(answers, ["split_sentences", "no_repeat", "min_confidence"], strict=True):
        assert answer.status_code == 422
        assert f"`{name}`" in answer.json()["detail"] and "folders" not in answer.text


def test_numbers_that_json_lacks_are_null():
    with on_thread(Shouter()) as served:
        outputs = served.outputs(["nan", "impossible"], nbest=1)
    assert [(output["log_prob"], output["nbest"][0]["score"]) for output in outputs] == [(None, None)] * 2


def test_the_openapi_schema_is_whole_and_its_example_works(served):
    schema = served.http.get("/openapi.json").json()
    assert set(schema["paths"]) == {"/predict", "/health"}
    assert set(re.findall(r'"#/[\w$/]*/(\w+)"', json.dumps(schema))) == set(schema["components"]["schemas"])
    body = schema["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]
    assert served.http.post("/predict", json=body["example"]).status_code == 200
    assert set(served.http.get("/health").json()) == set(schema["components"]["schemas"]["Health"]["required"])


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_the_pages_need_nothing_foreign_and_name_no_folder(path, served, trained):
    page = served.http.get(path)
    assert page.headers["content-type"].startswith("text/html")
    assert page.headers["content-security-policy"].startswith("default-src 'none';")
    assert not re.search(r"""(src|href)=["']?(https?:)?//""", page.text)
    assert str(trained.path.parent) not in page.text


def test_a_server_beyond_loopback_shows_no_held_out_inputs(served, trained):
    held_out = [f'["{example.source}"]' for example in trained.held_out()]
    assert any(sample in served.http.get("/").text for sample in held_out)
    with on_thread(trained, local_name=None) as public:
        page = public.http.get("/").text
    assert not any(sample in page for sample in held_out)


def test_the_docs_page_has_every_key_and_limit(served):
    page = served.http.get("/docs").text
    for name in ("split_sentences", "source_positions", "waiting_work", "detail", "seqlens predict --json"):
        assert f"<code>{name}</code>" in page
    assert "1,048,576" in page


def test_the_live_page_gets_its_views(served):
    plain = served.http.post("/view", json={"input": "abc", "beam": None, "removed": []})
    lesioned = served.http.post("/view", json={"input": "abc", "beam": None, "removed": ["cross.0.0"]})
    assert plain.status_code == lesioned.status_code == 200
    assert json.dumps(served.texts(["abc"])[0]) in plain.text
    assert lesioned.json() != plain.json()


@pytest.mark.parametrize(
    "body",
    [{"input": "abc", "removed": ["cross.9.9"]}, {"input": ["a", "b"]}, {"input": "a" * 501}, {"input": 1}, {}],
    ids=["no such head", "two parts", "too long", "no text", "no input"],
)
def test_a_bad_view_is_refused_in_a_sentence(body, served):
    answer = served.http.post("/view", json=body)
    assert answer.status_code == 422
    assert answer.json()["detail"].endswith((".", "?"))
