"""Pronouncing dictionaries are recognised, and nothing else is taken for one."""

import gzip

import pytest

from seqlens.core.errors import SeqlensError
from seqlens.data.readers import Columns, ReadOptions, open_data

ENTRIES = [
    ("at", "AE1 T"),
    ("banana", "B AH0 N AE1 N AH0"),
    ("cat", "K AE1 T"),
    ("dictionary", "D IH1 K SH AH0 N EH2 R IY0"),
    ("eye", "AY1"),
    ("fantastic", "F AE0 N T AE1 S T IH0 K"),
    ("it's", "IH1 T S"),
    ("pencil", "P EH1 N S AH0 L"),
    ("read", "R EH1 D"),
    ("read", "R IY1 D"),
]


def lines(layout, entries=ENTRIES):
    return "".join(layout.format(word, phones) + "\n" for word, phones in entries)


def pairs(path, need_target=True, remembered=None, **options):
    dataset = open_data(path, ReadOptions(**options), need_target=need_target, remembered=remembered)
    return [(example.source, example.target) for example in dataset]


def with_variant(text, mark):
    return f"read{mark}".join(text.rsplit("read", 1))


LAYOUTS = {
    "old CMU": ";;; # A dictionary, version 1\n;;;\n" + with_variant(lines("{}  {}"), "(1)"),
    "new CMU": with_variant(lines("{} {}"), "(2)").replace("K AE1 T", "K AE1 T # an animal, old"),
    "Kaldi": lines("{} {}"),
    "Kaldi with probabilities": lines("{} 1.0 {}").replace("1.0 R IY1", "2.5e-05 R IY1"),
    "Kaldi with whole numbers": lines("{} 1 {}").replace("1 R IY1", "0.25 R IY1"),
    "probability after a tab": lines("{}\t1.0 {}"),
    "probability before a tab": lines("{} 1.0\t{}"),
    "tabs and spaces": lines("{}\t{}").replace("read\t", "read  "),
    "MFA": lines("{}\t{}"),
    "MFA with spaces": lines("{} 0.99 0.1 1.0 1.02 {}"),
    "MFA with some probabilities": lines("{}\t{}", ENTRIES[:4]) + lines("{}\t0.99\t0.1\t1.0\t1.0\t{}", ENTRIES[4:]),
    "under a title": "My words\n" + with_variant(lines("{}\t0,5\t{}"), "(2)"),
    "tabs with variants": with_variant(lines("{}\t{}"), "(2)"),
    "tabs with a comment": lines("{}\t{}").replace("K AE1 T", "K AE1 T # animal"),
    "a phone a cell": lines("{} {}").replace(" ", "\t"),
    "a phone a cell, padded": lines("{} {}  ").replace(" ", "\t"),
    "aligned": lines("{:<20}{}"),
    "header": "word pronunciation\n" + lines("{} {}"),
    "hash comments": "# made by hand\n" + lines("{} {}"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_words_and_phones(layout, write):
    assert pairs(write(LAYOUTS[layout], "data.txt")) == ENTRIES


def test_a_compressed_dictionary_from_windows_keeps_its_line_numbers(write):
    content = LAYOUTS["old CMU"].replace("\n", "\r\n").encode("utf-16")
    dataset = open_data(write(gzip.compress(content), "data.gz"))
    assert [example.line for example in dataset] == list(range(3, 13))
    assert dataset.notes() == []


def test_signs_may_start_a_word(write):
    signs = [("#hash", "HH AE1 SH"), (";semi", "S EH1 M IY0"), ("(paren", "P ER0 EH1 N"), ("<unk>", "SPN")]
    assert pairs(write(lines("{}  {}", signs + ENTRIES), "data.txt")) == signs + ENTRIES


def test_a_digit_may_be_a_phone(write):
    sampa = [("oeuf", "9 f"), ("eux", "2"), ("heure", "9 R"), ("papa", "p a p a"), ("midi", "m i d i")]
    assert pairs(write(lines("{} {}", sampa), "french.dict")) == sampa


def test_a_usual_name_allows_syllables(write):
    pinyin = [("中", "zhong1"), ("中国", "zhong1 guo2"), ("中国人", "zhong1 guo2 ren2"), ("上海", "shang4 hai3")]
    assert pairs(write(lines("{} {}", pinyin), "lexicon.txt")) == pinyin
    assert pairs(write(lines("{} {}", pinyin), "data.txt"), format="lexicon") == pinyin
    with pytest.raises(SeqlensError, match="one column"):
        pairs(write(lines("{} {}", pinyin), "data.txt"))


def test_a_word_without_phones_is_reported(write):
    dataset = open_data(write(lines("{} {}") + "zebra\n", "data.txt"))
    assert len(list(dataset)) == len(ENTRIES)
    assert [(row.line, row.reason) for row in dataset.skipped] == [(11, "empty target")]


def test_a_model_of_spelling_finds_its_direction_in_plain_tsv(write):
    columns = open_data(write(lines("{} {}"), "train.txt"), ReadOptions(source=2, target=1)).columns
    assert pairs(write(lines("{}\t{}")), remembered=columns)[0] == ("AE1 T", "at")


def test_a_model_of_a_dictionary_finds_the_phones_among_probabilities(write):
    columns = open_data(write(lines("{} {}"), "train.txt")).columns
    assert pairs(write(lines("{}\t0.99\t0.1\t1.0\t1.0\t{}")), remembered=columns) == ENTRIES
    assert pairs(write(lines("{}\t{}")), remembered=columns) == ENTRIES


def test_a_column_that_only_tsv_has_can_be_chosen(write):
    path = write(with_variant(lines("{}\t0.5\t{}"), "(2)"))
    assert open_data(path, ReadOptions(source=1, target=3)).columns == Columns(1, 3)


def test_a_second_pronunciation_or_a_remark_is_not_joined_to_the_first(write):
    ipa = "tomato\ttəmɑːtəʊ\ttəmeɪtoʊ\nsofa\tsəʊfə\neither\taɪðə\tiːðə\nroute\tɹuːt\tɹaʊt\nvase\tvɑːz\tveɪs\n"
    assert "Format: TSV" in open_data(write(ipa)).description
    remarked = lines("{}\t{}").replace("AY1", "AY1\tnoun")
    assert "Format: TSV" in open_data(write(remarked)).description


@pytest.mark.parametrize(
    "text",
    [
        "The cat sat on the mat.\nI am a boy.\nWe go to bed.\nIt is so.\nNobody knows why it rained.\n",
        lines("{1}"),
        "ʃ a\nb ɔ̃ ʒ u ʁ\nm ɛ ʁ s i\n",
        "12 + 7\n3 + 41\n200 + 5\n",
        "house 1532\ngarden 801\ntree 77\n",
        "New York\nLos Angeles\nSan Diego\n",
        "我 喜欢 猫\n今天 天气 很 好\n他们 在 学校\n",
        "\\frac { a } { b }\n\\sqrt { x + y } = z\n\\sum _ { i } x _ i\n",
        "cat = k a t\nbanana = b a n a n a\n",
    ],
)
def test_other_text_is_no_dictionary(text, write):
    assert [source for source, _ in pairs(write(text, "data.txt"), need_target=False)] == text.splitlines()


def test_kaldi_s_entries_for_noise_do_not_hide_a_small_dictionary(write):
    lines = ["!SIL SIL", "<UNK> SPN", "<SPOKEN_NOISE> SPN", "A AH0", "ABLE EY1 B AH0 L", "ABOUT AH0 B AW1 T"]
    dataset = open_data(write("\n".join(lines), "words.txt"))
    assert [f"{example.source} {example.target}" for example in dataset] == lines


def test_calls_with_a_number_are_no_variants_of_a_word(write):
    rows = [(f"f{letter}({number})", f"{letter} {number} f") for number, letter in enumerate("abcdef")]
    dataset = open_data(write("".join(f"{call}\t{postfix}\n" for call, postfix in rows)))
    assert [(example.source, example.target) for example in dataset] == rows
