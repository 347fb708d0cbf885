import json
import re
import subprocess
import sys
import unicodedata

import pytest

from seqlens.core.errors import SeqlensError
from seqlens.data.readers import ReadOptions, clean_text, open_data, read_inputs, read_text
from seqlens.data.readers.text import streams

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


RUSSIAN = ["доброе утро, как дела", "сегодня хорошая погода", "мы идём гулять в парк", "спасибо за помощь"]
JAPANESE = ["おはようございます", "今日はとても良い天気ですね", "公園へ散歩に行きましょう", "アイスクリームを食べたい"]
OTHER_SCRIPTS = [
    ("cp1251", "Windows-1251", RUSSIAN),
    ("koi8-r", "KOI8-R", RUSSIAN),
    ("cp1253", "Windows-1253", ["καλημέρα, τι κάνεις", "σήμερα ο καιρός είναι καλός", "ευχαριστώ για τη βοήθεια"]),
    ("cp1255", "Windows-1255", ["בוקר טוב, מה שלומך", "היום מזג האוויר נעים", "תודה רבה על העזרה"]),
    ("cp1256", "Windows-1256", ["صباح الخير كيف حالك", "الطقس جميل اليوم", "شكرا على المساعدة"]),
    ("cp874", "Windows-874", ["สวัสดีตอนเช้า", "วันนี้อากาศดีมาก", "ขอบคุณสำหรับความช่วยเหลือ"]),
    ("gbk", "GB18030", ["早上好，我的朋友", "今天天气很好", "我们去公园散步吧", "谢谢你的帮助"]),
    ("gb18030", "GB18030", ["早上好，我的朋友", "今天天气很好😀", "我们去公园散步吧", "谢谢你的帮助"]),
    ("big5", "Big5", ["早安，我的朋友", "今天天氣很好", "我們去公園散步吧", "謝謝你的幫助"]),
    ("shift_jis", "Shift JIS", JAPANESE),
    ("euc_jp", "EUC-JP", JAPANESE),
    (
        "euc_kr",
        "EUC-KR",
        ["안녕하세요 여러분", "오늘은 날씨가 좋습니다", "공원에 산책하러 갑시다", "도와주셔서 감사합니다"],
    ),
]
other_scripts = pytest.mark.parametrize(
    ("encoding", "name", "texts"), OTHER_SCRIPTS, ids=[encoding for encoding, _, _ in OTHER_SCRIPTS]
)


def table(texts):
    return "".join(f"{text}\tc\n" for text in texts)


@other_scripts
def test_other_scripts_are_read_by_a_guess_that_a_note_names(encoding, name, texts, write):
    dataset = open_data(write(table(["a", *texts]).encode(encoding)))
    assert [e.source for e in dataset] == ["a", *texts]
    assert f"Encoding: {name}" in dataset.description
    assert re.search(rf"lines 2, 3, .*guessed to be {name}\. .*ReadOptions\(encoding=", dataset.notes()[-1])


@other_scripts
def test_a_block_may_end_inside_a_character(encoding, name, texts, write, monkeypatch):
    items = [{"source": text, "target": "c"} for text in texts * 20]
    path = write(json.dumps(items, ensure_ascii=False).encode(encoding), "a.json")
    for block_bytes in (300, 301):
        monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
        assert [source for source, _ in pairs(path)] == texts * 20


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1251", "доброе утро"),
        ("shift_jis", "アイスクリームです"),
        ("gbk", "早上好朋友"),
        ("cp1250", "příliš žluťoučký"),
    ],
)
def test_a_named_encoding_needs_no_guess(encoding, word, write):
    dataset = open_data(write(table(["a", word]).encode(encoding)), ReadOptions(encoding=encoding))
    assert [e.source for e in dataset] == ["a", word]
    assert dataset.notes() == []


def test_a_named_encoding_wins_over_the_guess(write):
    content = table(RUSSIAN).encode("cp1251")
    assert pairs(write(content), encoding="koi8-r")[0][0] == RUSSIAN[0].encode("cp1251").decode("koi8-r")


@pytest.mark.parametrize("texts", [["é"], ["è", "à", "ü", "ñ"], ["Ça va\xa0?"], [f"{n}°C" for n in range(500)]])
def test_western_text_is_windows_1252_however_little_shows_it(texts, write):
    dataset = open_data(write(table(texts).encode("cp1252")), ReadOptions(header=False))
    assert [e.source for e in dataset] == texts
    assert "read as Windows-1252" in dataset.notes()[0]


def test_western_text_with_a_run_of_accents_is_not_taken_for_windows_1250(write):
    texts = ["il a dit «\xa0été\xa0»…", "très bien"]
    assert [source for source, _ in pairs(write(table(texts).encode("cp1252")))] == texts


@pytest.mark.parametrize(("encoding", "texts"), [("utf-8", RUSSIAN), ("cp1252", ["café"]), ("cp1251", RUSSIAN)])
def test_the_first_non_ascii_byte_may_come_late(encoding, texts, write):
    path = write(table(["x" * 99] * 10_000 + texts).encode(encoding))
    assert [source for source, _ in pairs(path, header=False)[10_000:]] == texts


def test_utf8_in_another_script_survives_a_run_of_stray_bytes(write):
    path = write(table(RUSSIAN).encode() + b"\xe9\xe8\xe0\xe7\tc\n")
    assert [source for source, _ in pairs(path)] == [*RUSSIAN, "éèàç"]


def test_a_byte_that_the_guessed_encoding_lacks_is_reported(write):
    dataset = open_data(write(table(RUSSIAN * 300).encode("cp1251") + b"a\x98\tc\n"))
    assert list(dataset)[-1].source == "a\ufffd"
    assert "line 1201: bytes that are not Windows-1251 became U+FFFD" in dataset.notes()[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_utf8_and_marked_text_get_no_note(encoding, write):
    dataset = open_data(write(table(RUSSIAN).encode(encoding)))
    assert ([e.source for e in dataset], dataset.notes()) == (RUSSIAN, [])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("texts", [["a"], RUSSIAN, JAPANESE])
def test_utf16_without_a_mark_is_a_guess(encoding, texts, write):
    path = write(table(texts).encode(encoding))
    dataset = open_data(path)
    assert [e.source for e in dataset] == texts
    assert f"guessed to be {encoding.upper()}" in dataset.notes()[0]
    assert [source for source, _ in pairs(path, encoding="utf-16")] == texts


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_and_a_nul_are_not_utf16(encoding, write):
    assert pairs(write("coffee\0\tcafé noir\n".encode(encoding))) == [("coffee", "café noir")]


def test_the_guess_for_a_pipe_improves_as_lines_arrive(pipe_in):
    pipe_in("".join(f"{text}\n" for text in ["да", *RUSSIAN]).encode("cp1251"), 1)
    inputs = read_inputs(None)
    assert [line.example.source for chunk in inputs for line in chunk][1:] == RUSSIAN
    assert "line 1: bytes that are not UTF-8 were read as Windows-1252" in inputs.notes()[0]
    assert "lines 2, 3, 4, 5: the text is not UTF-8, and was guessed to be Windows-1251" in inputs.notes()[1]


def test_utf8_is_read_without_importing_chardet(write):
    code = "import sys, seqlens.data.readers as r; list(r.open_data(sys.argv[1])); assert 'chardet' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, write(TEXT)], check=True)


def test_read_text_warns_of_its_guess(write, caplog):
    text = "".join(f"# {line}\n" for line in RUSSIAN)
    assert read_text(write(text.encode("cp1251"), "a.toml")) == text
    assert "a.toml was read as Windows-1251" in caplog.text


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
