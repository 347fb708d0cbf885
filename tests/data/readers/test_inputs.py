import gzip
import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from seqlens.core.examples import Example
from seqlens.data.readers import Columns, InputLine, read_inputs


def flat(path, features=False):
    return [line for chunk in read_inputs(path, Columns(features=3 if features else None)) for line in chunk]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_one_result_a_line_from_a_file_or_a_pipe(encoding, line_end, write, pipe_in):
    content = line_end.join(["source", "", " café ", '"a', "  ", "x\fy"]).encode(encoding)
    texts = ["source", None, "café", '"a', None, "x\fy"]
    expected = [InputLine(number, text and Example(text)) for number, text in enumerate(texts, 1)]
    assert flat(write(content)) == flat(write(gzip.compress(content))) == expected
    for size in (1, 7, 1000):
        pipe_in(content, size)
        assert flat(None) == expected
    pipe_in(gzip.compress(content), 2)
    assert flat("-") == expected


@pytest.mark.parametrize(("content", "count"), [("", 0), ("\n", 1), ("\n\n", 2), ("a", 1), ("a\n\n", 2), ("a\r\r", 2)])
def test_lines_are_counted_as_other_tools_count_them(content, count, write):
    assert len(flat(write(content))) == count


@pytest.mark.parametrize(("encoding", "word"), [("utf-8", "é"), ("cp1252", "é"), ("cp1251", "доброе утро, друзья")])
def test_an_interactive_pipe_gets_each_line_at_once(encoding, word, monkeypatch):
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb") as reader, ThreadPoolExecutor(1) as pool, os.fdopen(write_end, "wb", 0) as writer:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(reader))
        chunks = iter(read_inputs(None))
        for number, text in enumerate(["a", word, "b"], 1):
            writer.write(f"{text}\r\n".encode(encoding))
            assert pool.submit(next, chunks).result(timeout=10) == [InputLine(number, Example(text))]


def test_a_file_comes_in_chunks_of_a_few_thousand(write):
    chunks = list(read_inputs(write("word\n" * 10_000)))
    assert [len(chunk) for chunk in chunks] == [4096, 4096, 1808]
    assert chunks[-1][-1].example.line == chunks[-1][-1].line == 10_000


def test_features_follow_a_tab(write):
    lines = flat(write("go \t V;PST\t\ngo\n\tPST\ngo\twent\tPST\n\t\n"), features=True)
    assert [line.example for line in lines] == [Example("go", features="V;PST"), None, None, None, None]
    problems = [line.problem and line.problem.split(":")[0] for line in lines]
    assert problems == [None, "no features", "no source", "3 cells", None]


def test_notes_name_the_lines(write):
    inputs = read_inputs(write(b"a\nb\xf0\nc\td\n"))
    assert [line.example.source for chunk in inputs for line in chunk] == ["a", "bð", "c\td"]
    assert "line 2: bytes that are not UTF-8" in inputs.notes()[0]
    assert "line 3: the whole line" in inputs.notes()[1]
