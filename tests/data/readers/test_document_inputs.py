"""`predict` reads the sources of a document, and the lines of any other file."""

import gzip
import json

import pytest

from seqlens.data.readers import Columns, ReadOptions, open_inputs
from seqlens.data.task_spec import TaskSpec
from seqlens.workflows.train.data import read_train_data

WORDS = ["abc", "cab", "bad"]


def as_tmx(words):
    units = "".join(f'<tu><tuv xml:lang="en"><seg>{word}</seg></tuv></tu>\n' for word in words)
    return f'<?xml version="1.0"?>\n<tmx><header srclang="en"/><body>\n{units}</body></tmx>'.encode("utf-16")


def as_xliff(words):
    units = "".join(f"<trans-unit><source>{word}</source></trans-unit>" for word in words)
    return f"<xliff><file><body>{units}</body></file></xliff>".encode()


def as_po(words):
    pytest.importorskip("polib")
    return "".join(f'msgid "{word}"\nmsgstr ""\n\n' for word in words).encode()


def as_chat(words):
    return "".join(json.dumps({"messages": [{"role": "user", "content": word}]}) + "\n" for word in words).encode()


def as_parquet(words):
    pa = pytest.importorskip("pyarrow")
    sink = pa.BufferOutputStream()
    pytest.importorskip("pyarrow.parquet").write_table(pa.table({"id": range(len(words)), "source": words}), sink)
    return sink.getvalue().to_pybytes()


def sources(inputs):
    return [item.example and item.example.source for chunk in inputs for item in chunk]


@pytest.mark.parametrize("save", [as_tmx, as_xliff, as_po, as_chat, as_parquet])
def test_a_document_without_targets_gives_its_sources(save, write, pipe_in):
    assert sources(open_inputs(write(gzip.compress(save(WORDS)), "inputs"), Columns(), None)) == WORDS
    many = [f"word {number}" for number in range(700)]
    pipe_in(save(many), size=1000)
    assert sources(open_inputs("-", Columns(), None)) == many


def test_the_command_answers_a_document_as_it_answers_lines(cli, trained, write):
    expected = cli("predict", trained.path, write("\n".join(WORDS), "words.txt"))
    assert cli("predict", trained.path, write(as_xliff(WORDS), "words.xlf")) == expected


def test_a_row_without_an_input_keeps_its_place(write):
    assert sources(open_inputs(write(as_parquet(["abc", None, "bad"])), Columns(), None)) == ["abc", None, "bad"]


def test_the_model_s_language_is_the_input(write):
    unit = '<tu><tuv xml:lang="en-US"><seg>cat</seg></tuv><tuv xml:lang="fr-FR"><seg>chat</seg></tuv></tu>'
    path = write(f"<tmx><body>{unit}</body></tmx>")
    assert sources(open_inputs(path, Columns("fr", "en"), None)) == ["chat"]
    inputs = open_inputs(path, Columns(), None)
    assert sources(inputs) == ["cat"]
    assert 'from the column "en"' in inputs.notes()[0]


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("1\n00:00:01,000 --> 00:00:02,000\nHello.\n", "subtitles"),
        ("cat K AE T\nbanana B AH N AE N AH\n", "pronouncing dictionary"),
        ('{"name": "Ann", "roles": [{"role": "cook"}]}\n', 'lack the key "source"'),
        ("english,french\ncat,chat\n", "a table with a header"),
        ("K AE T\nB AH N AE N AH\n", None),
        ("", None),
    ],
)
def test_other_files_are_lines_with_a_note_where_that_is_doubtful(text, doubt, pipe_in):
    pipe_in(text.encode())
    inputs = open_inputs("-", Columns(), None)
    assert sources(inputs) == text.splitlines()
    assert [doubt in note for note in inputs.notes()] == ([True] if doubt else [])


RECORDS = [{"id": 1, "fr": "chat", "en": "a\n  cat"}, {"id": 2, "fr": ["chien"], "en": "dog"}]


@pytest.mark.parametrize(
    "text",
    [
        "".join(json.dumps(record) + "\n" for record in RECORDS),
        json.dumps(RECORDS),
        json.dumps({"data": [{"translation": record} for record in RECORDS]}, indent=1),
        '{"source": "a\\n  cat", "target": "chat"}\n{"source": "dog", "target": "chien"}\n',
        'id,fr,en\n1,chat,"a\n  cat"\n2,,dog\n',
        'fr\ten\nchat\t"a\n  cat"\nchien\tdog\n',
    ],
)
def test_a_table_that_names_the_model_s_source_gives_that_column(text, write):
    assert sources(open_inputs(write(text, "inputs"), Columns("en", "fr"), None)) == ["a\n  cat", "dog"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("word\nhouse\n", Columns("word", "phones")),
        ("Text, he said\nWell, yes\n", Columns("text", "label")),
        ("lemma\ttags\nwalk\tV;PST\n", Columns("lemma", "form", "tags")),
        ('{"source": "Oslo", "destination": "Rome"}\n', Columns()),
    ],
)
def test_inputs_that_only_resemble_a_table_keep_their_lines(text, columns, write):
    assert sources(open_inputs(write(text), columns, None)) == [line.split("\t")[0] for line in text.splitlines()]


def test_a_model_of_json_text_reads_each_line_whole(write):
    lines = [json.dumps({"source": f"node {n}", "target": "hub"}) for n in range(20)]
    pairs = [(line, "an edge") for line in lines]
    columns = read_train_data(pairs, None, ReadOptions(), "", TaskSpec()).columns
    inputs = open_inputs(write("\n".join(lines), "inputs.jsonl"), columns, None)
    assert sources(inputs) == lines
    assert inputs.notes() == []


def test_usual_names_find_the_inputs_for_a_model_without_names(write):
    pa = pytest.importorskip("pyarrow")
    path = write(b"", "inputs.parquet")
    table = pa.table({"output": ["4"], "input": ["2 + 2"], "instruction": ["Add."]})
    pytest.importorskip("pyarrow.parquet").write_table(table, path)
    assert sources(open_inputs(path, Columns(by_number=False), None)) == ["Add. 2 + 2"]
