"""Public data sets, with the oddities that they really have."""

import csv
import gzip
import unicodedata

import pytest
from helpers import shared_data

from seqlens.data.readers import Columns, ReadOptions, open_data


def opened(*names, need_target=True, **options):
    return open_data([shared_data(f"{name}.gz") for name in names], ReadOptions(**options), need_target=need_target)


@pytest.mark.parametrize(
    ("names", "count", "columns"),
    [
        (["tatoeba-en-fr/fra.txt"], 167_130, Columns()),
        (["hansards/test.en", "hansards/test.fr"], 48_934, Columns()),
        (["hansards-gold/test.src-tgt"], 447, Columns()),
        (["scan/addprim_jump.train.txt"], 14_670, Columns()),
        (["sigmorphon2017/finnish.train-high.tsv"], 10_000, Columns(features=3)),
        (["g2p2021/kor.train.tsv"], 8_000, Columns()),
        (["g2p2021/fre.train.tsv"], 8_000, Columns()),
        (["snli/train-18k.tsv"], 18_000, Columns(3, 4)),
        (["snli/dev.premise", "snli/dev.label"], 9_842, Columns()),
        (["sick/test.tsv"], 4_927, Columns("sentence_A", "sentence_B")),
        (["e2e/test.csv"], 4_693, Columns("mr", "ref")),
        (["jfleg/dev.src", "jfleg/dev.ref0"], 754, Columns()),
        (["sst2/train.txt"], 6_920, Columns()),
        (["flickr8k-1k/captions.csv"], 5_000, Columns("image", "caption")),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_every_row_is_read(names, count, columns):
    dataset = opened(*names)
    assert (sum(1 for _ in dataset), dataset.skipped, dataset.columns) == (count, [], columns)


@pytest.mark.parametrize(("name", "header_rows"), [("e2e/train.csv", 1), ("stsb/train.csv", 0), ("stsb/dev.csv", 0)])
def test_csv_agrees_with_the_standard_library(name, header_rows):
    with gzip.open(shared_data(f"{name}.gz"), "rt", encoding="utf-8") as file:
        expected = [[unicodedata.normalize("NFC", cell.strip()) for cell in row[:2]] for row in csv.reader(file)]
    assert [[example.source, example.target] for example in opened(name)] == expected[header_rows:]


def test_multi30k_keeps_its_tab_and_its_markers():
    examples = list(opened("multi30k/train.en", "multi30k/train.de"))
    assert len(examples) == 29_000
    assert "\t" in examples[7365].target
    assert examples[16509].target == examples[16663].target == "@@"


def test_snli_keeps_its_quotes():
    examples = opened("snli/train-18k.tsv", source=3, target=4)
    assert sum('"' in example.source + example.target for example in examples) == 121


def test_trec_reports_its_invalid_byte():
    dataset = opened("trec/train.txt")
    examples = list(dataset)
    assert (len(examples), examples[0].target) == (5_452, "DESC:manner")
    assert "line 66: bytes that are not UTF-8" in dataset.notes()[-1]


@pytest.mark.parametrize(
    ("name", "count"),
    [("ptb/valid.txt", 3_370), ("multi30k/val.de", 1_014), ("im2latex-sample/formulas.lst", 1_197)],
)
def test_running_text_is_one_column(name, count):
    assert [example.target for example in opened(name, need_target=False)] == [None] * count
