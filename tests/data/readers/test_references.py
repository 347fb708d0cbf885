import numpy as np
import pandas as pd
import pytest

from seqlens.core.errors import SeqlensError
from seqlens.data.readers import ReadOptions, open_data
from seqlens.data.readers.references import ReferencedDataset


def read(data, references, **options):
    reading = ReadOptions(**options)
    inner = open_data(data, reading, need_target=False)
    dataset = ReferencedDataset(inner, references, reading, reading.keeps_empty(None))
    return [f"{example.source}:{example.target}" for example in dataset]


def test_skipped_rows_do_not_shift_the_references(write):
    table = write("source\ttarget\na\tA\n\tlost\n\nd\t\ne\tE\n")
    assert read(table, write("a2\nb2\nc2\nd2\n\n", "more.txt")) == ["a:A", "a:a2", "d:d2", "e:E"]


def test_parallel_files_with_a_header_and_an_empty_target(write):
    files = [write("in\num\na\nb\n", "t.src"), write("out\n\n\nB\n", "t.ref0")]
    more = write("out\n\na2\nb2\n", "t.ref1")
    assert read(files, [more], header=True) == ["a:a2", "b:B", "b:b2"]
    assert read(files, [more], header=True, keep_empty=True) == ["um:", "a:a2", "b:B", "b:b2"]


@pytest.mark.parametrize(
    "references",
    [
        [["x", "y", "z"], ["p", None, "r"]],
        [iter("xyz"), pd.Series(["p", np.nan, "r"])],
        pd.DataFrame({"one": list("xyz"), "two": ["p", None, "r"]}),
        np.array([["x", "y", "z"], ["p", "", "r"]]),
    ],
)
def test_references_in_python(references):
    assert read(["a", "b", "c"], references) == ["a:x", "a:p", "b:y", "c:z", "c:r"]


def test_one_sequence_of_references():
    assert read([("a", "A"), ("b", "B")], ["x", "y"]) == ["a:A", "a:x", "b:B", "b:y"]


@pytest.mark.parametrize(("content", "count"), [("x\ny\n", 2), ("w\nx\ny\nz\n", 4)])
def test_references_of_another_length(content, count, write):
    with pytest.raises(SeqlensError, match=rf"more\.txt has {count} lines but .*t\.src has 3 rows"):
        read(write("a\nb\nc\n", "t.src"), write(content, "more.txt"))


def test_blank_lines_at_the_end_shift_nothing(write):
    assert read(write("a\n\n\n", "1.src"), write("x\n", "1.ref")) == ["a:x"]
    assert read(write("a\n", "2.src"), write("x\n\n\n", "2.ref")) == ["a:x"]


def test_the_references_of_a_row_share_a_line_that_no_other_row_has(write):
    inner = open_data(write('[{"source": "a", "target": "A"}, {"source": "b", "target": "B"}]', "t.json"))
    assert [example.line for example in ReferencedDataset(inner, ["x", "y"], ReadOptions(), False)] == [1, 1, 2, 2]
