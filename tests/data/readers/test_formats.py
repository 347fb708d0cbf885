import bz2
import gzip
import json
import lzma
import os
import threading
import zipfile

import pytest

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data.readers import ReadOptions, open_data

PAIRS = [("good morning", "bonjour"), ("the café", "le café"), ("thank you", "merci")]
TSV = "good morning\tbonjour\nthe café\tle café\nthank you\tmerci\n"
HEADED = "source\ttarget\n" + TSV
OBJECTS = [{"source": source, "target": target} for source, target in PAIRS]
JSONL = "".join(json.dumps(item) + "\n" for item in OBJECTS)


def pairs(data, need_target=True, **options):
    return [(e.source, e.target) for e in open_data(data, ReadOptions(**options), need_target=need_target)]


SAME_PAIRS = {
    "plain.tsv": TSV,
    "no extension": TSV,
    "tabs.csv": TSV,
    "commas.csv": TSV.replace("\t", ","),
    "commas.txt": TSV.replace("\t", ","),
    "commas.tsv": HEADED.replace("\t", ","),
    "SEMICOLONS.CSV": TSV.replace("\t", ";"),
    "pipes.csv": TSV.replace("\t", "|"),
    "hint.csv": "sep=;\n" + TSV.replace("\t", ";"),
    "padded.csv": TSV.replace("\t", " ,  "),
    "quoted.csv": "".join(f'"{s}", "{t}" \n' for s, t in PAIRS),
    "quoted.tsv": "".join(f'"{s}"\t"{t}"\n' for s, t in PAIRS),
    "trailing separators.tsv": HEADED.replace("\n", "\t\t\n"),
    "trailing separators.csv": TSV.replace("\t", ",").replace("\n", ",\n") + ",,\n,,\n",
    "empty first column.tsv": "".join(f"\t{s}\t{t}\n" for s, t in PAIRS),
    "empty rows.tsv": "\n\n" + TSV.replace("\n", "\n \n\t\n"),
    "no final newline.tsv": TSV.rstrip(),
    "title.tsv": "My phrases\n\n" + HEADED,
    "title with comma.csv": "Phrases, 2024\n\n" + HEADED.replace("\t", ","),
    "comments.csv": "# Exported: 1 May, 10:00\n# By: me\n" + HEADED.replace("\t", ","),
    "grouped header.tsv": "Phrases\t\n" + HEADED,
    "fenced.tsv": f"```tsv\n{HEADED}```\n",
    "header case.tsv": " SOURCE \tTarget\n" + TSV,
    "reversed.tsv": "target\tid\tsource\n" + "".join(f"{t}\t1\t{s}\n" for s, t in PAIRS),
    "pandas index.csv": ",en,fr\n" + "".join(f"{n},{s},{t}\n" for n, (s, t) in enumerate(PAIRS)),
    "joined files.tsv": "source\ttarget\n" + TSV.replace("thank", "\ufeffsource\ttarget\nthank"),
    "bars.txt": TSV.replace("\t", " ||| "),
    "scan.txt": "".join(f"IN: {s} OUT: {t}\n" for s, t in PAIRS),
    "lines.jsonl": JSONL,
    "lines.json": JSONL,
    "lines.txt": "// exported\n" + JSONL + "\n",
    "lines with commas.jsonl": JSONL.replace("\n", ",\n"),
    "last commas.jsonl": JSONL.replace("}", ", }"),
    "key case.jsonl": JSONL.replace("source", "Source", 1),
    "key order.jsonl": "".join(json.dumps({"id": [1], "target": t, "source": s}) + "\n" for s, t in PAIRS),
    "nested.jsonl": "".join(json.dumps({"translation": {"en": s, "fr": t}}) + "\n" for s, t in PAIRS),
    "lists.jsonl": "".join(json.dumps(pair) + "\n" for pair in PAIRS),
    "array.json": json.dumps(OBJECTS),
    "fenced.json": f"```json\n{json.dumps(OBJECTS, indent=1)}\n```",
    "array.jsonl": json.dumps(OBJECTS, indent=2),
    "array of lines.txt": "[\n" + JSONL.replace("\n", ",\n") + "]",
    "array of lists.json": json.dumps(PAIRS),
    "wrapped.json": json.dumps({"data": OBJECTS, "version": 1}),
    "wrapped and indented.json": json.dumps({"data": OBJECTS}, indent=1),
    "indented objects.jsonl": "\n".join(json.dumps(item, indent=2) for item in OBJECTS),
    "données (copy 2).tsv": TSV,
    "pairs.tsv.gz": gzip.compress(TSV.encode()),
    "pairs.csv.bz2": bz2.compress(TSV.replace("\t", ",").encode()),
    "pairs.jsonl.xz": lzma.compress(JSONL.encode()),
    "compressed despite its name.tsv": gzip.compress(TSV.encode("utf-16")),
    "plain despite its name.tsv.gz": TSV,
}


@pytest.mark.parametrize("name", SAME_PAIRS)
def test_every_way_of_saving_gives_the_same_pairs(name, write):
    assert pairs(write(SAME_PAIRS[name], name)) == PAIRS


@pytest.mark.parametrize("name", ["plain.tsv", "commas.csv", "array.json", "pairs.tsv.gz", "pairs.jsonl.xz"])
def test_standard_input_can_be_read_twice_at_once(name, pipe_in):
    content = SAME_PAIRS[name]
    pipe_in(content if isinstance(content, bytes) else content.encode(), size=3)
    dataset = open_data("-")
    assert [(a.source, b.target) for a, b in zip(dataset, dataset, strict=True)] == PAIRS


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_can_be_read_twice(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=[TSV.encode()], daemon=True).start()
    dataset = open_data(path)
    assert len(list(dataset)) == len(list(dataset)) == 3


TEXTS = [
    "null",
    "NA",
    "007",
    "1e5",
    "# hash",
    "#",
    "<unk>",
    "</s>",
    "@@",
    "a\u2028b",
    "a\x85b",
    "a\fb",
    "a\xa0b",
    "\\n",
]


@pytest.mark.parametrize("separator", ["\t", ",", ";", " ||| "])
@pytest.mark.parametrize("first", range(0, len(TEXTS), 2))
def test_text_stays_text(separator, first, write):
    texts = TEXTS[first:] + TEXTS[:first]
    expected = list(zip(texts, texts[1:] + texts[:1], strict=True))
    assert pairs(write("".join(f"{s}{separator}{t}\n" for s, t in expected), "pairs.txt")) == expected


def test_json_numbers_stay_as_written(write):
    content = '{"source": 1e5, "target": 1.50}\n{"source": true, "target": -0}\n{"source": "\\ud800a", "target": NaN}'
    assert pairs(write(content, "a.jsonl")) == [("1e5", "1.50"), ("true", "-0"), ("\ufffda", "NaN")]


@pytest.mark.parametrize(
    "rows",
    [
        [('"Stop', "Arrête"), ("go", "va"), ('"Wait', "Attends")],
        [("stop", '"Arrête'), ("go", "va"), ("wait", 'Attends"')],
        [('"Stop', 'Arrête"'), ("go", "va"), ("wait", "attends")],
        [('"Stop"', '"Arrête"'), ("go", "va")],
        [('"Stop, now"', "Arrête"), ('a 5" nail', "un clou")],
        [('"Stop," he said', "Arrête"), ("go", "va")],
        [('"', "quote"), ("go", "va"), ('"', "mark")],
        [('""', "quotes"), ("go", "va")],
    ],
)
def test_quotes_in_tsv_are_text_unless_a_spreadsheet_wrote_them(rows, write):
    assert pairs(write("".join(f"{s}\t{t}\n" for s, t in rows))) == rows


def test_a_spreadsheets_quoting_of_tsv_is_undone_and_the_flag_keeps_it(write):
    path = write('"say ""hi"""\t"oui, salut"\n"two\nlines"\tdeux\ngo\tva\n')
    dataset = open_data(path)
    assert [(e.source, e.target, e.line) for e in dataset] == [
        ('say "hi"', "oui, salut", 1),
        ("two\nlines", "deux", 2),
        ("go", "va", 4),
    ]
    assert "ReadOptions(quoting=False)" in dataset.notes()[0]
    assert pairs(path, quoting=False)[0] == ('"say ""hi"""', '"oui, salut"')


def test_one_bare_quote_far_down_makes_all_quotes_text(write):
    path = write('"a, b"\tc\n' + "x\ty\n" * 100_000 + 'a 5" nail\tclou\n')
    dataset = open_data(path)
    assert next(iter(dataset)).source == '"a, b"'
    assert "ReadOptions(quoting=True)" in dataset.notes()[0]
    assert next(iter(open_data(path, ReadOptions(quoting=True)))).source == "a, b"


def test_a_stray_quote_in_csv_swallows_no_rows(write):
    dataset = open_data(write('a,1\n"b,2\nc,3\n"d" e,4\n"f,g",5\n"h,6\ni,7\n', "a.csv"))
    assert [e.source for e in dataset] == ["a", '"b', "c", '"d" e', "f,g", '"h', "i"]
    assert "lines 2, 4, 6: a quote" in dataset.notes()[0]


def test_an_unquoted_comma_skips_the_row_instead_of_shifting_it(write):
    dataset = open_data(write("source,target\nyes, please,oui\nno,non\n", "a.csv"))
    assert [e.source for e in dataset] == ["no"]
    assert "line 2: skipped 1 example: more than 2 cells" in dataset.notes()[0]


def test_an_optional_last_column_skips_nothing(write):
    assert len(pairs(write("a\tb\nc\td\tnote\ne\tf\ng\th\tnote\ni\tj\n"))) == 5


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("yes, please;oui, merci\nno, thanks;non, merci\n", ("yes, please", "oui, merci")),
        ("a;b;1,5\nc;d;2,5\n", ("a", "b")),
        ("go,went,V;PST\nbe,been,V;PTCP;PST\n", ("go", "went")),
        ("source,target,features\ngo,went,V;PST\nbe,was,V;PST\n", ("go", "went")),
        ("a, word, name, b\tc\nd\te\n", ("a, word, name, b", "c")),
        ('"a\tb",c\n"d\te",f\n', ("a\tb", "c")),
    ],
)
def test_the_separator_is_told_from_punctuation(content, first, write):
    assert pairs(write(content, "a.csv"))[0] == first


def test_two_equally_good_separators_need_the_flag(write):
    path = write("a,b;c\nd,e;f\n", "a.csv")
    with pytest.raises(SeqlensError, match='separator=";"'):
        open_data(path)
    assert pairs(path, separator=";") == [("a,b", "c"), ("d,e", "f")]


def test_labelled_lines(write):
    dataset = open_data(write("0 dull , long .\n1 fine , short .\n" * 6, "a.txt"))
    assert next(iter(dataset)) == Example("dull , long .", "0")
    assert "read as its label" in dataset.notes()[0]
    path = write("good a fine film\nbad a dull one\n", "b.txt")
    with pytest.raises(SeqlensError, match=r'b\.txt, line 1: found one column.*format="label"'):
        open_data(path)
    assert pairs(path, format="label") == [("a fine film", "good"), ("a dull one", "bad")]


@pytest.mark.parametrize(
    "lines",
    [
        ["Hello, world", "Yes, please"],
        ["[laughs] no", "{a} b"],
        ["text", "more"],
        ["3 + 4", "1 2 3"] * 9,
        ["5 May 2020"] * 12,
    ],
)
def test_plain_text_has_no_targets(lines, write):
    assert pairs(write("\n".join(lines), "a.txt"), need_target=False) == [(line, None) for line in lines]


@pytest.mark.parametrize("source", ['{"a": 1, "b": 2}', '[{"a": 1}]', '[["a", "b"]]', "a ||| b", "|||"])
def test_another_format_in_a_tsv_cell_is_text(source, write):
    assert pairs(write(f"{source}\tone\n{source}\ttwo\n")) == [(source, "one"), (source, "two")]


def test_broken_json_is_not_taken_for_csv(write):
    with pytest.raises(SeqlensError, match="not valid JSON"):
        open_data(write('{"source": "a", "target": b}\n', "a.txt"))


def test_bad_json_lines_are_skipped_by_reason(write):
    bad = '{"source": "a"\n{"source": "a", "target": ["b"]}\n{"source": "a", "target": null}\n' + "[" * 5000
    dataset = open_data(write(JSONL + bad, "a.jsonl"))
    assert len(list(dataset)) == 3
    assert [(skip.line, skip.reason[:12]) for skip in dataset.skipped] == [
        (4, "not valid JS"),
        (5, "a list where"),
        (6, "empty target"),
        (7, "not valid JS"),
    ]


def test_a_json_array_may_be_one_line_over_the_line_limit(write):
    items = [{"source": f"é{number}" + "x" * 300, "target": "y"} for number in range(12_000)]
    path = write(json.dumps(items, ensure_ascii=False), "a.json")
    assert [source for source, _ in pairs(path)] == [item["source"] for item in items]


def test_items_of_a_json_array_know_their_lines(write):
    assert [e.line for e in open_data(write(json.dumps(OBJECTS, indent=1), "a.json"))] == [2, 6, 10]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "", "is empty"),
        ("a.tsv", "\ufeff", "no examples"),
        ("a.tsv", "\n \n\t\n", "no examples"),
        ("a.tsv", "source\ttarget\n", "header on line 1 and no examples"),
        ("a.tsv", "source\ttarget\na\t\nb\t\n", "lines 2, 3: empty target"),
        ("a.json", "[]", "no examples"),
        ("a.json", json.dumps(OBJECTS, indent=1)[:-2], "cut short"),
        ("a.json", json.dumps(OBJECTS, indent=1).replace('"merci"', "merci"), "line 12: not valid JSON"),
        ("a.gz", gzip.compress(TSV.encode())[:-9], "damaged or cut short"),
        ("a.xz", lzma.compress(TSV.encode())[:20] + bytes(50), "damaged or cut short"),
        ("a.bz2", bz2.compress(TSV.encode())[:30], "damaged or cut short"),
        ("a.bin", bytes(range(256)) * 9, "not a text file"),
        ("a.bin", bytes(999), "not a text file"),
        ("a.xls", b"\xd0\xcf\x11\xe0" + bytes(99), "Save it as .xlsx"),
        ("a.parquet", b"PAR1\x15\x04" + bytes(99), "Parquet"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_unusable_files_are_named_with_the_cause(name, content, message, write):
    with pytest.raises(SeqlensError, match=message) as error:
        pairs(write(content, name))
    assert name in str(error.value)


def test_a_zip_archive_is_not_taken_for_a_workbook(tmp_path):
    pytest.importorskip("openpyxl")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("pairs.tsv", TSV)
    with pytest.raises(SeqlensError, match="Unpack it"):
        open_data(tmp_path / "a.zip")


def test_wrong_paths(write):
    path = write(TSV, "train.tsv")
    with pytest.raises(SeqlensError, match=r"trian\.tsv does not exist\. Did you mean .*train\.tsv\?"):
        open_data(path.with_name("trian.tsv"))
    with pytest.raises(SeqlensError, match="is a folder"):
        open_data(path.parent)
    with pytest.raises(SeqlensError, match="Got 3 paths"):
        open_data([path] * 3)
