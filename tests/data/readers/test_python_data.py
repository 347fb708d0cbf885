import csv
import io
import subprocess
import sys
from collections import namedtuple
from dataclasses import make_dataclass
from datetime import datetime
from decimal import Decimal

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from seqlens.core.errors import SeqlensError
from seqlens.data.readers import Columns, ReadOptions, open_data, parse_inputs

WORDS = ["owl", "hare", "newt", "mole", "wren"]
PLURALS = ["owls", "hares", "newts", "moles", "wrens"]
PAIRS = list(zip(WORDS, PLURALS, strict=True))
# The target stands first, so that only its name can tell.
COLUMNS = {"id": [1, 2, 3, 4, 5], "tgt": PLURALS, "src": WORDS}
TRAINED = Columns("src", "tgt")
CODE = "  if x:\r\n\treturn  1\n"


def polars():
    return pytest.importorskip("polars")


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


TABLES = {
    "pandas": lambda columns: pd.DataFrame(columns).rename(index=lambda row: 9 - row),
    "nullable pandas": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": lambda columns: polars().DataFrame(columns),
    "lazy polars": lambda columns: polars().LazyFrame(columns),
    "arrow": pa.table,
    "dataset": datasets.Dataset.from_dict,
    "formatted dataset": lambda columns: datasets.Dataset.from_dict(columns).with_format("numpy"),
    "stream": lambda columns: datasets.Dataset.from_dict(columns).to_iterable_dataset(),
    "untyped stream": lambda columns: datasets.Dataset.from_dict(columns).to_iterable_dataset().map(dict),
    "dict of lists": dict,
    "dict of dicts": lambda columns: pd.DataFrame(columns).to_dict(),
    "dicts": records,
    "generated dicts": lambda columns: iter(records(columns)),
    "dataclasses": lambda columns: [make_dataclass("Row", columns)(**row) for row in records(columns)],
    "itertuples": lambda columns: pd.DataFrame(columns).itertuples(),
    "named array": lambda columns: pd.DataFrame(columns).to_records(index=False),
}
each_table = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)


def pairs(data, remembered=None, **options):
    dataset = open_data(data, ReadOptions(**options), remembered=remembered)
    first_pass = [(example.source, example.target) for example in dataset]
    assert first_pass == [(example.source, example.target) for example in dataset]
    return first_pass


def sources(inputs, columns=TRAINED, **options):
    return [example.source for example in parse_inputs(inputs, columns, ReadOptions(**options))]


@each_table
def test_columns_are_chosen_as_in_a_file(table):
    assert pairs(table(COLUMNS)) == PAIRS
    assert pairs(table(COLUMNS), source="tgt", target="src") == list(zip(PLURALS, WORDS, strict=True))
    with pytest.raises(SeqlensError, match="Did you mean src"):
        pairs(table(COLUMNS), source="srcs")


@each_table
def test_missing_values_are_empty_and_integers_stay_integers(table):
    columns = {"src": ["one", None, "none", "nan"], "tgt": [1, 2, None, 30]}
    assert pairs(table(columns)) == [("one", "1"), ("nan", "30")]
    assert pairs(table(columns), keep_empty=True) == [("one", "1"), ("none", ""), ("nan", "30")]


@each_table
def test_every_row_is_one_input(table):
    columns = {"tgt": [list("abcdefghij")] * 4, "src": ["src", None, CODE, " "]}
    assert sources(table(columns)) == ["src", "", CODE, ""]


@each_table
def test_a_column_with_texts_of_several_lines_stays_as_written(table):
    assert pairs(table({"src": [" a", "b "], "tgt": [CODE, " c"]})) == [("a", CODE), ("b", " c")]


@pytest.mark.parametrize(
    "data",
    [
        dict(PAIRS),
        np.array(PAIRS),
        pd.DataFrame(PAIRS),
        pd.Series(PAIRS),
        (WORDS, PLURALS),
        [pd.Series(WORDS), np.array(PLURALS)],
        pd.DataFrame(COLUMNS).set_index("src")[["tgt"]],
        [namedtuple("Pair", "left right")(*pair) for pair in PAIRS],
        [{"source": "owl", "target": "owls"}, *PAIRS[1:]],
        [(number, 0.5, *pair) for number, pair in enumerate(PAIRS)],
    ],
    ids=lambda data: type(data).__name__,
)
def test_pairs_without_column_names(data):
    assert pairs(data) == PAIRS


def test_a_few_short_rows_are_not_taken_for_columns():
    rows = (["a", "b"], ["c", "d"])
    assert pairs(rows) == pairs(list(np.array(rows))) == [("a", "b"), ("c", "d")]
    assert pairs([list("abcd")] * 2, Columns(1, 3, 4, second_source=2)) == [("a", "c")] * 2


def test_options_choose_among_the_parts_of_rows_if_they_fit():
    assert pairs([("a", "b")], source=2, target=1) == [("b", "a")]
    assert pairs(csv.reader(io.StringIO("x,y\na,b\n")), source="y", target="x") == [("b", "a")]
    assert pairs([("a", "b")], source="en", target="fr") == [("a", "b")]  # They are for a file given beside these.
    assert "counts the columns from 1" in open_data(pd.DataFrame(PAIRS), ReadOptions(source=1)).notes()[0]


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        (pd.Series([3, 2.5, None]), ["3", "2.5", ""]),
        (pd.Series([0.1, None], dtype="float32"), ["0.1", ""]),
        (pa.array([0.1], pa.float32()), ["0.1"]),
        (pd.Series([2**60 + 1, None, 0], dtype="Int64"), [str(2**60 + 1), "", "0"]),
        (pd.Series(["a", None], dtype="category"), ["a", ""]),
        (pd.Series([datetime(2024, 3, 5), None, datetime(2024, 3, 5, 9)]), ["2024-03-05", "", "2024-03-05 09:00:00"]),
        (np.array(["2024-03-05", "NaT"], "datetime64[ns]"), ["2024-03-05", ""]),
        (np.ma.array([1, 2], mask=[False, True]), ["1", ""]),
        ([Decimal("1.0"), pd.NA, np.True_, "é".encode(), "a\0\udc80"], ["1.0", "", "True", "é", "a\ufffd"]),
    ],
)
def test_values_become_text(column, texts):
    assert sources(column) == sources({"src": column}) == texts


def test_a_float_in_a_plain_example_keeps_its_point():
    assert pairs([("a", 3.0), ("b", pd.NA)]) == pairs([{"source": "a", "target": 3.0}]) == [("a", "3.0")]
    assert pairs([{"id": 1, "source": "a", "target": 3.0, "features": None}]) == [("a", "3.0")]


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table, datasets.Dataset.from_dict, records])
def test_nested_keys_and_chats(table):
    nested = {"translation": [None, {"en": None, "fr": "rien"}, {"en": "owl", "fr": "hibou"}]}
    assert pairs(table(nested), source="en", target="fr") == [("owl", "hibou")]
    assert sources(table(nested), Columns("translation.en", "translation.fr")) == ["", "", "owl"]
    chat = [{"role": "user", "content": "owl"}, {"role": "assistant", "content": "hibou"}]
    assert pairs(table({"messages": [chat]})) == pairs([chat]) == [("owl", "hibou")]


def test_class_labels_are_their_names():
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["bad", "good"]))
    data = datasets.Dataset.from_dict({"text": ["fine", "poor", "what"], "label": [1, 0, -1]}, features)
    assert pairs(data) == [("fine", "good"), ("poor", "bad")]


def test_pictures_are_their_paths():
    pictures = [{"path": "owl.png", "bytes": None}, {"path": None, "bytes": b"\x89PNG"}]
    features = datasets.Features(image=datasets.Image(), caption=datasets.Value("string"))
    data = datasets.Dataset.from_dict({"image": pictures, "caption": ["an owl", "a hare"]}, features)
    dataset = open_data(data, remembered=Columns("image", "caption", files=True))
    assert [example.source for example in dataset] == ["owl.png"]
    assert "without a file" in dataset.skipped[0].reason


def test_a_value_that_is_no_text_costs_its_row_only_if_it_is_used():
    dataset = open_data({"src": ["a", "b"], "tgt": ["c", object()], "vector": [np.zeros(3), np.zeros(3)]})
    assert [example.source for example in dataset] == ["a"]
    assert any("row 2: skipped 1 example: a value of type object" in note for note in dataset.notes())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (datasets.DatasetDict(train=datasets.Dataset.from_dict(COLUMNS)), r"splits \"train\".*data\['train'\]"),
        ({"train": PAIRS, "test": PAIRS}, "holds the splits"),
        ({"src": ["a", "b"], "tgt": ["c"]}, '"src" has 2 values and "tgt" has 1'),
        ((WORDS, PLURALS[1:]), "equally long"),
        ({"src": "a", "tgt": "b"}, "looks like one row"),
        (pd.Series(WORDS), "give their targets too"),
        (pd.DataFrame({"src": WORDS}), "has one column"),
        (np.array(WORDS)[:, None], "has one column"),
        (pd.DataFrame(), "no examples"),
        (b"a\tb", "Decode it"),
    ],
)
def test_data_that_is_refused(data, message):
    with pytest.raises(SeqlensError, match=message):
        pairs(data)


@pytest.mark.parametrize("data", [pd.Series(["owl", "hare"]), ["owl", None, "hare"], {"text": ["owl", "hare"]}])
def test_texts_alone(data):
    assert pairs(data, Columns("text", None, own_target=True)) == [("owl", "owl"), ("hare", "hare")]
    assert [example.source for example in open_data(data, need_target=False)] == ["owl", "hare"]


def test_an_empty_target_is_an_answer_if_asked_or_remembered(write):
    parallel = [write("um\nso\n\n", "a.in"), write("\nso\n\n", "a.out")]
    for data in (parallel, [("um", None), ("so", "so"), ("", "")]):
        assert pairs(data) == pairs(data, Columns(keep_empty=True), keep_empty=False) == [("so", "so")]
        assert pairs(data, keep_empty=True) == pairs(data, Columns(keep_empty=True)) == [("um", ""), ("so", "so")]
        assert open_data(data, ReadOptions(keep_empty=True)).columns.keep_empty


def test_inputs_of_several_parts(caplog):
    columns = Columns("lemma", "form", "tags")
    table = pd.DataFrame({"tags": ["V;PST", None], "lemma": ["go", "be"]})
    assert [example.input for example in parse_inputs(table, columns)] == [("go", None, "V;PST"), ("", None, None)]
    assert "No result for row 2 of the DataFrame: empty features" in caplog.text
    for inputs in (np.array([["go", "V;PST"]]), pd.DataFrame([["go", "V;PST"]]), pd.Series(["go\tV;PST"])):
        assert parse_inputs(inputs, columns)[0].input == ("go", None, "V;PST")


def test_a_target_that_is_no_text_costs_no_input():
    assert sources({"src": WORDS, "tgt": ["a", "b", "c", ["d", "e"], object()]}) == WORDS


def test_an_instruction_is_joined_to_its_input_as_in_training():
    table = pd.DataFrame({"instruction": ["Add.", "Greet."], "input": ["1 and 2", None], "output": ["3", "Hello"]})
    dataset = open_data(table)
    assert sources(table.drop(columns="output"), dataset.columns) == [example.source for example in dataset]
    assert "1 and 2" in sources(table, dataset.columns)[0]


def test_inputs_under_another_name(caplog):
    assert sources(pd.DataFrame({"animal": WORDS})) == sources(dict(PAIRS)) == WORDS
    assert sources(COLUMNS, source="tgt") == PLURALS
    assert not caplog.text
    assert sources({"animal": WORDS, "many": PLURALS}) == WORDS
    assert 'The inputs are column "animal"' in caplog.text


def test_tables_without_any_input():
    assert sources(pd.DataFrame({"src": []})) == sources(pd.DataFrame()) == []
    assert sources({"src": [None, None]}) == sources({"src": [None, ""], "tgt": ["a", "b"]}) == ["", ""]
    with pytest.raises(SeqlensError, match="looks like one row"):
        sources({"src": "owl"})
    with pytest.raises(SeqlensError, match="one row of a table"):
        sources(pd.DataFrame(COLUMNS).iloc[0])


def test_no_library_is_imported():
    script = (
        "import sys, seqlens; list(seqlens.open_data({'src': ['a'], 'tgt': [1]}));"
        "assert not {'pandas', 'polars', 'pyarrow', 'datasets', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "data",
    [
        {word: [word + "s"] for word in WORDS},
        {word: [word] * number for number, word in enumerate(WORDS)},
        {word: {"count": 1} for word in [*WORDS, "train"]},
        {word: {} for word in WORDS},
    ],
)
def test_the_keys_of_a_dictionary_of_words_are_its_inputs(data):
    assert [example.source for example in parse_inputs(data, Columns())] == list(data)
    with pytest.raises(SeqlensError, match="neither a dict of columns"):
        open_data(data)


def test_a_remembered_number_does_not_make_ids_the_inputs(caplog):
    table = pd.DataFrame({"id": range(5), "animal": WORDS})
    assert [example.source for example in parse_inputs(table, Columns())] == WORDS
    assert 'The inputs are column "animal"' in caplog.text


def test_tags_in_the_place_of_the_target_are_reported():
    dataset = open_data([(word, "N;PL", plural) for word, plural in zip(WORDS, PLURALS, strict=True)])
    assert "the targets look like tags" in dataset.notes()[0]
