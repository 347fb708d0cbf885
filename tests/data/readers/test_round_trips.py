"""Whatever the standard library writes, in any encoding and with any line end, is read back."""

import bz2
import csv
import gzip
import io
import json
import unicodedata
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqlens.core.errors import SeqlensError
from seqlens.data.readers import ReadOptions, clean_text, open_data, read_inputs
from seqlens.data.readers.text import streams

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)

AWKWARD = 'ab ""\',;|#\\{}[]:01é€'
UNICODE = AWKWARD + "\u2028\x85\f\xa0\u0301ɔ한語😀"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


@st.composite
def savings(draw, extra=""):
    """Pairs of clean text, and a function that saves text about them in some encoding, line end and compression."""
    encoding = draw(st.sampled_from(ENCODINGS))
    alphabet = AWKWARD if encoding == "cp1252" else UNICODE
    cell = st.text(alphabet + extra, min_size=1, max_size=8).map(lambda text: clean_text(text) or "x")
    pairs = draw(st.lists(st.tuples(cell, cell), min_size=1, max_size=8))
    line_end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    decomposed = encoding != "cp1252" and draw(st.booleans())
    pack = draw(st.sampled_from([bytes, gzip.compress, bz2.compress]))
    final_line_end = draw(st.booleans())

    def save(path, text):
        text = text if final_line_end else text.removesuffix("\n")
        text = unicodedata.normalize("NFD", text) if decomposed else text
        path.write_bytes(pack(text.replace("\n", line_end).encode(encoding)))
        return path

    return pairs, save, encoding


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round-trips")


def read(data, encoding, **options):
    # Runs of accents are what marks another script's encoding, and random text is full of them.
    options = ReadOptions(encoding=encoding if encoding == "cp1252" else None, **options)
    return [(example.source, example.target) for example in open_data(data, options)]


@seeded
@given(savings(extra="\t\n"), st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_spreadsheet_tables(folder, saving, separator, quoting):
    pairs, save, encoding = saving
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(
        [("source", "target"), *pairs]
    )
    # In TSV, a cell with both a tab and a line break is as likely to be two stray quotes.
    ambiguous = separator == "\t" and any("\t" in cell and "\n" in cell for pair in pairs for cell in pair)
    assert read(save(folder / "a.csv", text.getvalue()), encoding, quoting=ambiguous or None) == pairs


@seeded
@given(savings())
def test_literal_tsv(folder, saving):
    pairs, save, encoding = saving
    pairs = [*pairs, ('a 5" nail', "clou")]  # which no spreadsheet would write
    assert read(save(folder / "a.tsv", "".join(f"{s}\t{t}\n" for s, t in pairs)), encoding, header=False) == pairs


@seeded
@given(savings(extra="\t\n"), st.sampled_from(["lines", "array", "indented"]))
def test_json(folder, saving, layout):
    pairs, save, encoding = saving
    items = [{"source": source, "target": target} for source, target in pairs]
    if layout == "lines":
        text = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in items)
    else:
        text = json.dumps(items, ensure_ascii=False, indent=2 if layout == "indented" else None)
    assert read(save(folder / "a", text), encoding) == pairs


@seeded
@given(savings(extra="\t"), st.integers(10, 40))
def test_parallel_files_and_inputs_however_the_bytes_are_cut(folder, saving, block_bytes):
    pairs, save, encoding = saving
    paths = [save(folder / f"a.{side}", "".join(pair[side] + "\n" for pair in pairs)) for side in (0, 1)]
    assert read(paths, encoding) == pairs
    with patch.object(streams, "BLOCK_BYTES", block_bytes):
        lines = [line for chunk in read_inputs(paths[0]) for line in chunk]
    assert [line.example.source for line in lines] == [source for source, _ in pairs]


FRAGMENTS = [*(bytes([byte]) for byte in b'\t\n\r",;[]{}: a1\0\xe9\xff\xfe'), b"source", b"target", b"|||", b'"a":']


@settings(seeded, max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30), st.sampled_from(["a", "a.csv", "a.json"]), st.booleans())
def test_any_bytes_give_clean_examples_or_a_message(folder, fragments, name, need_target):
    (folder / name).write_bytes(b"".join(fragments))
    try:
        dataset = open_data(folder / name, need_target=need_target)
        examples = list(dataset)
    except SeqlensError as error:
        assert str(folder / name) in str(error)
    else:
        assert examples and all(example.source == clean_text(example.source) != "" for example in examples)
        assert "\n".join([dataset.description, *dataset.notes()]).encode("utf-8")
