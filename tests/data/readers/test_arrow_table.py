"""Parquet and Arrow, as pyarrow, pandas and Hugging Face save them."""

import datetime
import gzip
import sys
from decimal import Decimal

import pytest

from seqlens.core.errors import SeqlensError
from seqlens.data.readers import ReadOptions, open_data

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

PAIRS = [("good morning", "bonjour"), ("the café", "le café"), ("thank you", "merci")]
SOURCES = [source for source, _ in PAIRS]
TARGETS = [target for _, target in PAIRS]
FORMS = ["parquet", "file", "stream"]


def saved(columns, form="parquet", batch_rows=2):
    table = pa.table(columns)
    sink = pa.BufferOutputStream()
    if form == "parquet":
        pq.write_table(table, sink, row_group_size=batch_rows)
    else:
        new_writer = pa.ipc.new_file if form == "file" else pa.ipc.new_stream
        with new_writer(sink, table.schema) as writer:
            writer.write_table(table, batch_rows)
    return sink.getvalue().to_pybytes()


def pairs(path, **options):
    return [(example.source, example.target) for example in open_data(path, ReadOptions(**options))]


def exchange(source, target):
    return [{"role": "user", "content": source}, {"role": "assistant", "content": target}]


SAME_PAIRS = {
    "strings": {"source": SOURCES, "target": TARGETS},
    "other types of string": {"en": pa.array(SOURCES, pa.large_string()), "fr": pa.array(TARGETS).dictionary_encode()},
    "unmarked strings": {"en": pa.array(SOURCES, pa.binary()), "fr": pa.array(TARGETS, pa.binary())},
    "struct": {"translation": [{"en": source, "fr": target} for source, target in PAIRS]},
    "map": {"text": pa.array([{"en": s, "fr": t} for s, t in PAIRS], pa.map_(pa.string(), pa.string()))},
    "lists of languages": {"translation": [{"language": ["en", "fr"], "translation": list(pair)} for pair in PAIRS]},
    "tokens": {"tokens": [source.split() for source in SOURCES], "target": TARGETS},
    "chat": {"messages": [exchange(*pair) for pair in PAIRS]},
    "beside other data": {
        "image": [{"bytes": b"\x89PNG", "path": None}] * 3,
        "vector": [[0.5, 1.5]] * 3,
        "nothing": [None] * 3,
        "span": [datetime.timedelta(1)] * 3,
        "target": TARGETS,
        "source": SOURCES,
    },
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SAME_PAIRS)
def test_every_shape_gives_the_pairs(shape, form, write):
    assert pairs(write(saved(SAME_PAIRS[shape], form), "data")) == PAIRS


@pytest.mark.parametrize("form", FORMS)
def test_compressed_and_piped(form, write, pipe_in):
    content = saved(SAME_PAIRS["struct"], form)
    assert pairs(write(gzip.compress(content), "data.gz")) == PAIRS
    pipe_in(content, size=7)
    assert pairs("-", source="fr", target="en") == [pair[::-1] for pair in PAIRS]


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([7, 2**60 + 1], ["7", "1152921504606846977"]),
        ([3.0, 0.25], ["3", "0.25"]),
        ([True, False], ["true", "false"]),
        ([Decimal("1.50"), Decimal("2.00")], ["1.50", "2.00"]),
        ([datetime.datetime(2024, 3, 5), datetime.datetime(2024, 3, 5, 9, 30)], ["2024-03-05", "2024-03-05 09:30:00"]),
        (["null", "007"], ["null", "007"]),
    ],
)
def test_typed_values_become_text(values, texts, write):
    assert [target for _, target in pairs(write(saved({"source": ["a", "b"], "target": values})))] == texts


@pytest.mark.parametrize("targets", [["x", None, "z"], [1.0, float("nan"), 3.0]])
def test_a_missing_value_is_an_empty_cell(targets, write):
    dataset = open_data(write(saved({"source": SOURCES, "target": targets})))
    assert [example.line for example in dataset] == [1, 3]
    assert "row 2: skipped 1 example: empty target" in dataset.notes()[0]


def test_a_column_that_is_not_text_is_named_as_the_fault(write):
    with pytest.raises(SeqlensError, match="binary data or an array where text is needed"):
        pairs(write(saved({"source": SOURCES, "target": [[0.5]] * 3})))


def test_one_column_gets_advice_that_fits(write):
    with pytest.raises(SeqlensError, match=r"row 1: found one column.*Add the missing side"):
        pairs(write(saved({"text": SOURCES})))


def test_the_index_of_pandas_is_no_column(tmp_path):
    pandas = pytest.importorskip("pandas")
    pandas.DataFrame(PAIRS, columns=["a", "b"], index=["x", "y", "z"]).to_parquet(tmp_path / "data")
    dataset = open_data(tmp_path / "data")
    assert [(example.source, example.target) for example in dataset] == PAIRS
    assert dataset.notes() == []


def test_a_folder_of_hugging_face_is_read_with_the_names_of_its_classes(tmp_path):
    datasets = pytest.importorskip("datasets")
    classes = datasets.ClassLabel(names=["N", "V"])
    features = datasets.Features(text=datasets.Value("string"), label=classes, tags=datasets.Sequence(classes))
    table = datasets.Dataset.from_dict({"text": ["a b", "c"], "label": [1, 0], "tags": [[0, 1], [1]]}, features)
    datasets.DatasetDict(train=table).save_to_disk(tmp_path, num_shards={"train": 2})
    assert pairs(tmp_path / "train", source="text", target="label") == [("a b", "V"), ("c", "N")]
    assert pairs(tmp_path / "train", source="text", target="tags") == [("a b", "N V"), ("c", "V")]
    with pytest.raises(SeqlensError, match=r"Give one of them: .*train"):
        pairs(tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_a_cut_file_is_refused(form, write):
    content = saved(SAME_PAIRS["strings"], form)
    with pytest.raises(SeqlensError, match="damaged or cut short"):
        pairs(write(content[:-30]))


def test_a_stream_that_stops_between_batches_gets_a_note(write):
    content = saved(SAME_PAIRS["strings"], "stream")
    dataset = open_data(write(content[: content.rindex(b"\xff" * 4, 0, -8)]))
    assert len(list(dataset)) == 2
    assert "may be cut short" in dataset.notes()[-1]


def test_damaged_offsets_are_refused(write):
    content = saved({"source": ["a" * 77, "b"], "target": ["x", "y"]}, "stream")
    offsets = (77).to_bytes(4, "little") + (78).to_bytes(4, "little")
    with pytest.raises(SeqlensError, match="damaged or cut short"):
        pairs(write(content.replace(offsets, b"\xff\xff\xff\x7f" + offsets[4:])))


def test_the_missing_extra_is_named(write, monkeypatch):
    path = write(saved(SAME_PAIRS["strings"]))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "seqlens.data.readers.tables.arrow_values", raising=False)
    with pytest.raises(SeqlensError, match='needs the "parquet" extra'):
        pairs(path)
