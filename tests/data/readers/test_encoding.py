import unicodedata

import pytest

from seqlens.core.errors import SeqlensError
from seqlens.data.readers import ReadOptions, clean_text, open_data, read_text

TEXT = "café\t“naïve”\nœuvre\t5 €\n"
PAIRS = [("café", "“naïve”"), ("œuvre", "5 €")]


def pairs(data, **options):
    return [(example.source, example.target) for example in open_data(data, ReadOptions(**options))]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings_and_line_ends_are_recognised(encoding, line_end, write):
    dataset = open_data(write(TEXT.replace("\n", line_end).encode(encoding)))
    assert [(e.source, e.target, e.line) for e in dataset] == [(*PAIRS[0], 1), (*PAIRS[1], 2)]


def test_decomposed_accents_are_composed(write):
    assert pairs(write(unicodedata.normalize("NFD", TEXT))) == PAIRS


def test_a_greek_question_mark_is_no_separator_though_it_normalises_to_one(write):
    assert pairs(write("τι\u037e;what\nναι;yes\n", "a.csv")) == [("τι;", "what"), ("ναι", "yes")]


def test_a_stray_byte_is_reported_and_changes_nothing_else(write):
    dataset = open_data(write(b"a\xf0b\tc\n" + TEXT.encode() + "é".encode() + b"\xe9\tx\n"))
    assert [(e.source, e.target) for e in dataset] == [("aðb", "c"), *PAIRS, ("éé", "x")]
    assert "lines 1, 4: bytes that are not UTF-8" in dataset.notes()[0]
    assert "UTF-8 with stray bytes" in dataset.description


def test_windows_text_that_is_valid_utf8_by_chance(write):
    rows = [("„groß“", "a"), ("é", "b"), ("CAFÉ”", "c"), ("café\xa0»", "d")]
    dataset = open_data(write("".join(f"{s}\t{t}\n" for s, t in rows).encode("cp1252")))
    assert [(e.source, e.target) for e in dataset] == rows
    assert "Windows-1252" in dataset.description


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("cp1251", "доброе утро"), ("shift_jis", "アイスクリームです"), ("gbk", "早上好朋友"), ("euc_kr", "안녕하세요")],
)
def test_other_scripts_need_their_encoding_named(encoding, word, write):
    path = write(f"a\tb\n{word}\tc\n".encode(encoding))
    with pytest.raises(SeqlensError, match=r"line 2: .*--encoding"):
        open_data(path)
    assert pairs(path, encoding=encoding)[1] == (word, "c")


def test_a_named_encoding_marks_what_it_cannot_read(write):
    dataset = open_data(write(b"a\tb\nc\xff\td\n"), ReadOptions(encoding="UTF8"))
    assert [e.source for e in dataset] == ["a", "c\ufffd"]
    assert "line 2: bytes that are not UTF-8 became U+FFFD" in dataset.notes()[0]


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(encoding, write):
    with pytest.raises(SeqlensError, match="not a known encoding"):
        pairs(write(TEXT), encoding=encoding)


def test_a_lone_carriage_return_among_line_feeds_ends_no_line(write):
    dataset = open_data([write("a\rb\nc\nd\r\n", "a.en"), write("1\n2\n3\n", "a.fr")])
    assert [(e.source, e.target) for e in dataset] == [("a b", "1"), ("c", "2"), ("d", "3")]
    assert "a.en, line 1: a carriage return" in dataset.notes()[0]


def test_nul_padding_is_dropped(write):
    assert pairs(write("abc" + "\0" * 20 + "\tdef\0\nghi\tjkl\n")) == [("abc", "def"), ("ghi", "jkl")]


def test_clean_text():
    assert clean_text("\ufeff e\u0301\0 \n") == "é"
    assert clean_text("a\udcffb\ud83d\ude00") == "a\ufffdb😀"


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")])
def test_read_text(encoding, line_end, write):
    assert read_text(write(f"# café{line_end}a = 1{line_end}".encode(encoding), "a.toml")) == "# café\na = 1\n"


def test_read_text_refuses_what_is_no_small_file(write, tmp_path):
    assert read_text(write("")) == ""
    with pytest.raises(SeqlensError, match="Is it the right file"):
        read_text(write("a = 1\n" * 200_000))
    with pytest.raises(SeqlensError, match="does not exist"):
        read_text(tmp_path / "absent.toml")
