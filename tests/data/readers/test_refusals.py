"""Files that could pass for pairs, but hold none, are refused by name."""

import json

import pytest

from seqlens.core.errors import SeqlensError
from seqlens.data.readers import ReadOptions, open_data

CONLLU = (
    "# sent_id = 1\n# text = Cats sleep\n"
    "1\tCats\tcat\tNOUN\t_\tNumber=Plur\t2\tnsubj\t_\t_\n"
    "2\tslept\tsleep\tVERB\t_\t_\t0\troot\t_\t_\n\n"
) * 2
OBJECTS = [{"text": "cat"}, {"text": "dog"}]
JSON_LINES = "".join(json.dumps(item) + "\n" for item in OBJECTS)

REFUSED = [
    ("M2", "S He go .\nA 1 2|||R:VERB|||goes|||REQUIRED|||-NONE-|||0\n\nS Fine .\n"),
    ("CoNLL-U", CONLLU),
    ("CoNLL-U", "# newdoc\n" + CONLLU.replace("\n", "\r\n")),
    ("CoNLL", "Ann\tB-PER\nis\tO\nhere\tO\n\nIn\tO\nOslo\tB-LOC\nnow\tO\n"),
    ("subtitles", "1\n00:00:01,000 --> 00:00:02,500\nHello, you.\n\n2\n00:00:03,000 --> 00:00:04,000\nBye.\n"),
    ("subtitles", "\ufeffWEBVTT - a film\n\nNOTE by me\n\n00:01.000 --> 00:02.000 align:start\nHello.\n"),
    ("subtitles", "[Script Info]\nTitle: a film\n"),
    ("chat log", '{"role": "user", "content": "cat"}\n{"role": "assistant", "content": "chat"}\n'),
    ("XML", '<?xml version="1.0"?>\n<doc>\n<seg id="1">Hello, you.</seg>\n</doc>\n'),
]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(("name", "text"), REFUSED, ids=[name for name, _ in REFUSED])
def test_the_refusal_names_the_format_and_text_is_a_way_through(name, text, count, write):
    paths = [write(text, f"{number}.txt") for number in range(count)]
    with pytest.raises(SeqlensError, match=f"0.txt is .*{name}.*format="):
        open_data(paths)
    assert list(open_data(paths, ReadOptions(format="text"), need_target=False))


def test_chosen_columns_of_conllu_are_a_task_on_words(write):
    dataset = open_data(write(CONLLU), ReadOptions(source=2, target=3))
    assert [(example.source, example.target) for example in dataset] == [("Cats", "cat"), ("slept", "sleep")] * 2


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        (JSON_LINES, "txt"),
        (json.dumps(OBJECTS), "txt"),
        (json.dumps(OBJECTS, indent=1), "txt"),
        (json.dumps({"open": "Open", "close": "Close"}, indent=1), "txt"),
        (json.dumps({"open": "Open", "close": "Close"}), "json"),
        (json.dumps(["cat", "dog"], indent=1), "txt"),
        (json.dumps(["cat", "dog"]), "json"),
        ('"cat"\n"dog"\n', "jsonl"),
    ],
)
def test_two_json_files_are_not_parallel_text(text, suffix, write):
    paths = [write(text, f"en.{suffix}"), write(text, f"fr.{suffix}")]
    with pytest.raises(SeqlensError, match=r'JSON.*two files are read as plain text.*format="text"'):
        open_data(paths)
    assert len(list(open_data(paths, ReadOptions(format="text")))) == len(text.splitlines())


def test_a_document_is_not_one_of_two_parallel_files(write):
    paths = [write("cat\n", "en.txt"), write('msgid "cat"\nmsgstr "chat"\n', "fr.po")]
    with pytest.raises(SeqlensError, match=r"fr\.po is PO"):
        open_data(paths)


@pytest.mark.parametrize(
    ("sources", "targets"),
    [
        ("a cat\na dog\n", JSON_LINES),
        ("[3, 1, 2]\n[5, 4]\n", "[1, 2, 3]\n[4, 5]\n"),
        ('"Hello."\n"Bye."\n', '"Salut."\n"Adieu."\n'),
        ("[Music]\n{laughs}\n", "[Musique]\n{rires}\n"),
        ("a title\na list\n", "<html><h1>a</h1></html>\n<html><ul></ul></html>\n"),
        ("S is a letter\nA 1 2 3\n", "S est une lettre\nA 1 2 3\n"),
        ("from 10:00 to 11:00\nat noon\n", "10:00 --> 11:00\n12:00\n"),
    ],
)
def test_parallel_text_that_only_resembles_these_is_read(sources, targets, write):
    dataset = open_data([write(sources, "sources"), write(targets, "targets")])
    assert [example.target for example in dataset] == targets.splitlines()


@pytest.mark.parametrize(
    "text",
    [
        "Ann is here\tB-PER O O\n\nIn Oslo\tO B-LOC\n",
        "vnd\tund\nvns\tuns\nseyn\tsein\n\nthun\ttun\njhr\tihr\nbey\tbei\n",
        "00:00:01,000 --> 00:00:02,500\tone and a half\n00:00:03,000 --> 00:00:04,000\tone\n",
        "<html><b>a</b></html>\t**a**\n<i>b</i>\t*b*\n",
    ],
)
def test_a_table_that_only_resembles_these_is_read(text, write):
    expected = [line.split("\t") for line in text.splitlines() if line]
    assert [[example.source, example.target] for example in open_data(write(text))] == expected


@pytest.mark.parametrize(
    "content",
    [
        {"cat": "chat", "dog": "chien", "owl": "hibou", "hare": "lièvre"},
        {"en": {"0": "cat", "1": "dog", "2": "owl"}, "fr": {"0": "chat", "1": "chien", "2": "hibou"}},
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_one_object_with_all_the_examples_is_not_read_as_one_row(content, indent, write):
    with pytest.raises(SeqlensError, match="one JSON object"):
        open_data(write(json.dumps(content, indent=indent), "pairs.json"))
