"""`predict` reads the sources of a document, and the lines of any other file."""

import gzip
import json

import pytest

from seqlens.data.readers import Columns, open_inputs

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
        ('{"name": "Ann", "roles": [{"role": "cook"}]}\n', None),
        ("K AE T\nB AH N AE N AH\n", None),
        ("", None),
    ],
)
def test_other_files_are_lines_with_a_note_where_that_is_doubtful(text, doubt, pipe_in):
    pipe_in(text.encode())
    inputs = open_inputs("-", Columns(), None)
    assert sources(inputs) == text.splitlines()
    assert [doubt in note for note in inputs.notes()] == ([True] if doubt else [])
