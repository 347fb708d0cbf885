import gzip
import tracemalloc

import pytest

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data.readers import Columns, ReadOptions, Skipped, open_data, read_inputs
from seqlens.data.readers.dataset import SKIPS_KEPT


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_every_row_is_an_example_or_a_skip(write):
    dataset = open_data(write("source\ttarget\na\tb\n\n\tc\nd\ne\tf\n"))
    skips = [Skipped(3, "empty row"), Skipped(4, "empty source"), Skipped(5, "empty target")]
    assert list(dataset.rows()) == [Example("a", "b"), *skips, Example("e", "f")]
    assert len(list(dataset)) == 2  # A second pass counts nothing twice.
    assert (dataset.skipped, dataset.skipped_count, len(dataset.notes())) == (skips, 3, 3)


def test_skips_are_all_counted_but_only_the_first_are_kept(write):
    dataset = open_data(write("a\tb\n" + "c\t\n" * (SKIPS_KEPT + 5)), ReadOptions(header=False))
    assert len(list(dataset)) == 1
    assert (len(dataset.skipped), dataset.skipped_count) == (SKIPS_KEPT, SKIPS_KEPT + 5)
    assert "lines 2, 3, 4, 5, 6 and 10,000 more: skipped 10,005 examples: empty target" in dataset.notes()[0]


def test_parallel_pairs_are_skipped_as_pairs(write):
    dataset = open_data((write("a\n\nc\nd\te\n\n\n", "a.en"), write("1\r\n2\r\n\r\n4".encode("utf-16"), "a.fr")))
    assert [(e.source, e.target, e.line) for e in dataset] == [("a", "1", 1), ("d\te", "4", 4)]
    assert dataset.skipped == [Skipped(2, "empty source"), Skipped(3, "empty target")]


@pytest.mark.parametrize(("first", "second"), [(3, 2), (2, 3)])
def test_parallel_files_of_unequal_length(first, second, write):
    with pytest.raises(SeqlensError, match=rf"a\.en has {first} lines but .*a\.fr has {second} lines"):
        list(open_data([write("a\n" * first, "a.en"), write("b\n" * second, "a.fr")]))


def test_parallel_files_report_a_header_and_tables(write):
    paths = [write("English\ncat\n", "a.en"), write("French\nchat\n", "a.fr")]
    assert "pass `ReadOptions(header=True)`" in open_data(paths).notes()[0]
    assert list(open_data(paths, ReadOptions(header=True))) == [Example("cat", "chat")]
    assert "look like two tables" in open_data([write("a\tb\n", "1.tsv"), write("c\td\n", "2.tsv")]).notes()[0]
    with pytest.raises(SeqlensError, match="Features are needed"):
        open_data(paths, remembered=Columns(1, 2, 3))


def test_pairs_in_memory_are_cleaned_like_cells():
    items = [(" e\u0301 ", "a\udc80"), ["b", 1], ("", "c"), Example("d", "e", line=9), ("f", float("nan"))]
    dataset = open_data(items)
    assert [(e.source, e.target, e.line) for e in dataset] == [("é", "a\ufffd", 1), ("b", "1", 2), ("d", "e", 9)]
    assert "item 3: skipped 1 example: empty source" in dataset.notes()[0]
    assert dataset.columns == Columns(1, 2, None)


def test_features_in_memory_follow_the_training_data():
    triples = [("go", "went", "PST")]
    assert list(open_data(triples)) == [Example("go", "went", "PST")]
    assert list(open_data(triples, remembered=Columns())) == [Example("go", "went")]
    with pytest.raises(SeqlensError, match="Features are needed"):
        open_data([("go", "went")], remembered=Columns(1, 2, 3))


def test_a_generator_can_be_read_twice():
    dataset = open_data(zip("ab", "cd", strict=True))
    assert list(dataset) == list(dataset) == [Example("a", "c"), Example("b", "d")]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no examples"),
        ([("a",)], "Item 1"),
        ([("a", "b"), "cd"], "Item 2"),
        ([("a", ["b"])], "Item 1"),
        ({"a": ["b"], "c": "d"}, "neither a dict of columns"),
        (None, "cannot be a NoneType"),
        (["-", "-"], "only one of the two"),
    ],
)
def test_data_of_the_wrong_shape(data, message):
    with pytest.raises(SeqlensError, match=message):
        list(open_data(data))


@pytest.mark.parametrize("separator", ["\t", ","])
def test_the_line_limit_is_exact(separator, write):
    fits = "x" * (MAX_LINE_CHARACTERS - 2) + separator + "y"
    dataset = open_data(write(f"{fits}\r\nx{fits}\r\na{separator}b\r\n"))
    assert [e.line for e in dataset] == [1, 3]
    assert dataset.skipped == [Skipped(2, "over the limit of 1,000,000 characters a line")]


@pytest.fixture(scope="module")
def huge_line(tmp_path_factory):
    path = tmp_path_factory.mktemp("huge") / "line.gz"
    path.write_bytes(gzip.compress(b"x" * 1_000_000) * 40)
    return path


def test_a_huge_line_is_refused_in_little_memory(huge_line):
    def read():
        with pytest.raises(SeqlensError, match="line 1: over the limit"):
            open_data(huge_line)

    assert peak_bytes(read) < 10_000_000


def test_a_huge_input_keeps_its_place_in_little_memory(huge_line, write):
    path = write(gzip.compress(b"a\n") + huge_line.read_bytes() + gzip.compress(b"\nb\n"))
    lines = []
    assert peak_bytes(lambda: [lines.extend(chunk) for chunk in read_inputs(path)]) < 10_000_000
    assert [(line.line, line.example) for line in lines] == [(1, Example("a")), (2, None), (3, Example("b"))]
    assert "over the limit" in lines[1].problem


def test_a_table_is_not_held_in_memory(write):
    path = write(("x" * 1000 + "\ty\n") * 20_000)
    assert peak_bytes(lambda: sum(1 for _ in open_data(path))) < 8_000_000
