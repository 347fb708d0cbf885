import json

import numpy as np
import pytest

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.option_names import command_line
from seqlens.data.readers import Columns, ReadOptions, open_data

WORDS = "cat\tchat\ndog\tchien\nbird\toiseau\nfish\tpoisson\n"
SENTENCES = "".join(f"I see {n} cats.\tJe vois {n} chats.\n" for n in range(5))
NUMBERS = "one\t1\ntwo\t2\nsix\t6\n"


@pytest.mark.parametrize(
    ("names", "body"),
    [
        ("mr\tref", WORDS),
        ("sentence_A\tsentence_B", WORDS),
        ("word\tpronunciation", WORDS),
        ("English\tFrench", WORDS),
        ("EN\tFR", WORDS),
        ("Input text\tOutput text", WORDS),
        ("sentence1\tsentence2", SENTENCES),
        ("English\tKlingon", SENTENCES),
        ("my_left\tmy_right", WORDS),
        ("spelled\tamount", NUMBERS),
        ("0\t1", WORDS),
    ],
)
def test_an_evident_header_is_taken_and_reported(names, body, write):
    path = write(f"{names}\n{body}")
    dataset = open_data(path)
    assert next(iter(dataset)).line == 2
    assert dataset.columns == Columns(*names.split("\t"))
    assert "read as a header" in dataset.notes()[0] and "ReadOptions(header=False)" in dataset.notes()[0]
    assert next(iter(open_data(path, ReadOptions(header=False)))).line == 1


@pytest.mark.parametrize(
    "content",
    [
        "word\tmot\n" + WORDS,
        "question\tquestion\n" + WORDS,
        "source\tsource\n" + WORDS,
        "word\twords\tN;PL\ncat\tcats\tN;PL\n",
        "correct\tcorrected\nwalk\twalked\n",
        "word\tw ɜ d\ncat\tk æ t\ndog\td ɒ g\nfish\tf ɪ ʃ\n",
        "Hi\tSalut\n" + SENTENCES,
        "Go.\tVa !\n" + SENTENCES,
        "null\tNA\n" + NUMBERS,
        "cat\tchat\nsource\ttarget\n" + WORDS,
        "# hash\tdièse\n" + WORDS,
        "text\tquestion\n" + "why is it\tquestion\nit is so\tanswer\n" * 6,
    ],
    ids=lambda content: content.split("\n")[0],
)
def test_a_first_row_of_data_is_kept(content, write):
    assert len(list(open_data(write(content)))) == content.count("\n")


@pytest.mark.parametrize("content", ["word\tmot\n" + WORDS, "Wort\tMot\n" + WORDS, "links\trechts\n" + SENTENCES])
def test_a_doubtful_first_row_is_kept_and_reported(content, write):
    path = write(content)
    assert "pass `ReadOptions(header=True)`" in open_data(path).notes()[0]
    settled = open_data(path, ReadOptions(header=True))
    assert next(iter(settled)).line == 2
    assert settled.notes() == []


def test_a_clean_file_needs_no_notes(write):
    for content in (WORDS, SENTENCES, "source\ttarget\n" + WORDS):
        dataset = open_data(write(content))
        assert list(dataset) and dataset.notes() == []


def test_a_title_is_reported(write):
    dataset = open_data(write("Animals\n\nsource\ttarget\n" + WORDS))
    assert "line 1: ignored as a title" in dataset.notes()[0]
    assert "Header: line 3" in dataset.description


NAMED = "id\tLeft\tRight\tKind\n1\tgo\twent\tPST\n2\tbe\twas\tPST\n3\tdo\tdid\tPST\n"
STANDARD = "features\ttarget\tsource\nPST\twent\tgo\n"
BARE = "go\twent\tPST\nbe\twas\tPST\n"


@pytest.mark.parametrize(
    ("content", "options", "remembered", "columns"),
    [
        (NAMED, {"source": "left", "target": "RIGHT"}, None, Columns("Left", "Right")),
        (NAMED, {"source": "2", "target": 3, "features": "kind"}, None, Columns("Left", "Right", "Kind")),
        (NAMED, {}, Columns("right", "left", "kind"), Columns("Right", "Left", "Kind")),
        (NAMED, {"target": "Kind"}, Columns("Left", "Right"), Columns("Left", "Kind")),
        (NAMED, {}, Columns(2, 3), Columns("Left", "Right")),
        (NAMED, {}, Columns("Left", "Left"), Columns("Left", "Left")),
        (STANDARD, {}, None, Columns("source", "target", "features")),
        (STANDARD, {}, Columns(1, 2), Columns("source", "target")),
        (STANDARD, {}, Columns("mr", "ref", 3), Columns("source", "target", "features")),
        (STANDARD, {"features": 1}, Columns(), Columns("source", "target", "features")),
        (STANDARD, {"source": "target"}, Columns(), Columns("target", "source")),
        (BARE, {}, None, Columns(1, 2)),
        (BARE, {"source": 2}, None, Columns(2, 1)),
        (BARE, {}, Columns(2, 1, 3), Columns(2, 1, 3)),
        (BARE, {}, Columns("mr", "ref"), Columns(1, 2)),
        (WORDS, {}, Columns(2, 3), Columns(1, 2)),
        ("links\trechts\n" + WORDS, {}, Columns("rechts", "links"), Columns("rechts", "links")),
        ("text\ttext\tlabel\na\tb\tc\n", {}, None, Columns(1, 2)),
        ('{"id": 1, "t": {"en": "a", "fr": "b"}}', {"source": "fr", "target": "en"}, None, Columns("t.fr", "t.en")),
    ],
    ids=lambda value: value[:8] if isinstance(value, str) else None,
)
def test_the_order_in_which_columns_are_chosen(content, options, remembered, columns, write):
    assert open_data(write(content), ReadOptions(**options), remembered=remembered).columns == columns


def test_features_are_read(write):
    assert list(open_data(write(STANDARD))) == [Example("go", "went", "PST")]


def test_ignored_columns_and_a_source_of_row_numbers_are_reported(write):
    assert 'ignored column 1 ("id"), column 4 ("Kind")' in " ".join(open_data(write(NAMED)).notes())
    assert "looks like row numbers" in " ".join(open_data(write("id\tword\n1\tgo\n2\tbe\n3\tdo\n")).notes())


@pytest.mark.parametrize(
    ("content", "options", "remembered", "message"),
    [
        (NAMED, {"source": "LEFTT"}, None, "Did you mean Left?"),
        (NAMED, {"source": "zzz"}, None, "Its columns: id, Left, Right, Kind"),
        (BARE, {"target": 4}, None, "has 3 columns, numbered from 1"),
        (BARE, {"source": "0"}, None, "numbered from 1"),
        (BARE, {"source": "lemma", "header": False}, None, r"give `ReadOptions\(source=...\)` a number"),
        (WORDS, {"features": 2}, None, "no column left for the target"),
        (WORDS, {}, Columns(1, 3, second_source=2), "three columns"),
        (WORDS, {}, Columns(1, 2, 3), "trained with features"),
        (NAMED, {}, Columns("Left", "Right", "tags"), r"ReadOptions\(features="),
        ("text\ttext\tlabel\na\tb\tc\n", {"source": "text"}, None, "columns 1 and 2"),
        ("id\tsource\n1\tcat\n2\tdog\n3\tbird\n", {}, None, "no column named target"),
        ("target\tremarks\nchat\tchecked\n", {}, Columns("source", "target"), "no column named source"),
    ],
    ids=lambda value: value[:8] if isinstance(value, str) else None,
)
def test_impossible_choices(content, options, remembered, message, write):
    with pytest.raises(SeqlensError, match=message):
        open_data(write(content), ReadOptions(**options), remembered=remembered)


def test_targets_are_optional_where_not_needed(write):
    assert list(open_data(write("a\tb\nc\t\n"), need_target=False)) == [Example("a", "b"), Example("c")]
    dataset = open_data(write("source\ncat\n", "a.csv"), remembered=Columns(2, 3), need_target=False)
    assert list(dataset) == [Example("cat")]
    assert dataset.columns == Columns("source", None)
    assert list(open_data(write("id\tsource\n1\tcat\n"), need_target=False)) == [Example("cat")]


@pytest.mark.parametrize("source", [np.int64(3), [np.int32(3)], (np.uint8(3),), np.array([3])])
def test_options_may_be_numpy_values(source, write):
    options = ReadOptions(source=source, target=np.int64(1), header=np.False_)
    dataset = open_data(write("source\tb\ttarget\n"), options)
    assert list(dataset) == [Example("target", "source")]
    assert (dataset.columns, type(dataset.columns.source)) == (Columns(3, 1), int)


def test_a_message_spells_an_option_as_the_user_would(write):
    path = write(WORDS)
    with pytest.raises(SeqlensError, match=r"`ReadOptions\(source=5\)` is not among them. `seqlens.open_data"):
        open_data(path, ReadOptions(source=5))
    with command_line(), pytest.raises(SeqlensError, match=r"--source 5 is not among them. `seqlens inspect`"):
        open_data(path, ReadOptions(source=5))


@pytest.mark.parametrize("form", ["file", "dicts", "pairs"])
def test_a_column_of_code_keeps_the_white_space_of_its_single_lines(form, write):
    targets = ["def f():\n    pass\n", "    def g(self): pass\n", "  \n"]
    pairs = [(f" name {number} ", target) for number, target in enumerate(targets)]
    dicts = [{"source": source, "target": target} for source, target in pairs]
    data = {"file": write(json.dumps(dicts), "a.json"), "dicts": dicts, "pairs": pairs}[form]
    assert list(open_data(data)) == [Example("name 0", targets[0]), Example("name 1", targets[1])]
