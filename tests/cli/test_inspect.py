import json
import logging
import subprocess
import sys

import pytest
from cyclopts import App

from seqlens.cli.flags import UnknownFlag
from seqlens.cli.inspect import inspect


@pytest.fixture
def run(capsys):
    app = App(result_action="return_value")
    app.default(inspect)

    def run(*arguments):
        app([str(argument) for argument in arguments], exit_on_error=False)
        return capsys.readouterr().out

    return run


def test_the_summary_says_how_the_file_was_understood(run, write):
    lines = run(write("mr;ref\r\n[bold]café;x\r\n;y\r\n".encode("cp1252"), "a.csv")).splitlines()
    assert {"Format: CSV with semicolons", "Encoding: Windows-1252", 'Source: column 1 ("mr")'} < set(lines)
    assert {"Examples: 1", "Skipped rows: 1", 'Line 2: {"source": "[bold]café", "target": "x"}'} < set(lines)


def test_the_dump_is_one_json_line_an_example(run, write, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("seqlens"), "propagate", True)
    path = write("source\ttarget\tc\td\na\u2028b\tx\ty\tz\n")
    output = run(path, "--dump", "--no-header", "--target", "3", "--features", "4")
    assert [json.loads(line) for line in output.splitlines()] == [
        {"source": "source", "target": "c", "features": "d"},
        {"source": "a\u2028b", "target": "y", "features": "z"},
    ]
    assert "ignored column 2" in caplog.text


def test_a_hyphen_is_standard_input(run, pipe_in):
    pipe_in(b"a\tb\n")
    assert json.loads(run("-", "--dump")) == {"source": "a", "target": "b"}


def test_a_mistyped_flag_is_not_taken_for_a_path(run, write):
    with pytest.raises(UnknownFlag, match="--dmup"):
        run(write("a\tb\n"), "--dmup")


def test_plain_text_can_be_inspected(run, write):
    assert json.loads(run(write("a, b\n"), "--dump", "--format", "text")) == {"source": "a, b", "target": None}


def test_the_reader_imports_nothing_heavy():
    code = "import sys, seqlens.data.readers; print({'torch', 'numpy', 'openpyxl', 'cyclopts'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
