"""The scores as the commands print and store them."""

import csv
import json
import random

import pytest
from helpers import SMALL, write_pairs
from phrases.toy import QUICK
from sacrebleu.metrics import BLEU

import seqlens
from seqlens.metrics.bleu import Bleu, is_installed
from seqlens.phrases.tuning.references import tuning_references

SUBJECTS = {"mother": "แม่", "teacher": "คุณครู", "friend": "เพื่อน", "doctor": "หมอ", "child": "เด็ก"}
VERBS = {"buys": "ซื้อ", "sells": "ขาย", "likes": "ชอบ", "seeks": "มองหา"}
THINGS = {"mangoes": "มะม่วง", "books": "หนังสือ", "shoes": "รองเท้า", "flowers": "ดอกไม้"}
TIMES = {"today": "วันนี้", "tomorrow": "พรุ่งนี้", "daily": "ทุกวัน"}


def thai_pairs():
    pairs = [("", "")]
    for words in (SUBJECTS, VERBS, THINGS, TIMES):
        pairs = [(f"{source} {word}".strip(), target + words[word]) for source, target in pairs for word in words]
    random.Random(0).shuffle(pairs)
    return pairs


PAIRS = thai_pairs()
TEST = [(source, target + "ครับ") for source, target in PAIRS[:20]]


@pytest.fixture(scope="module")
def thai(tmp_path_factory):
    return seqlens.train(PAIRS[20:], out=tmp_path_factory.mktemp("thai"), preset="phrase-based", settings=QUICK)


def test_tuning_and_the_report_name_the_tokenizer(thai):
    signature = thai.validation["bleu_signature"]
    assert "|tok:char|" in signature
    assert {row["bleu_signature"] for row in thai.info.history} == {signature}
    assert signature in thai.report.read_text(encoding="utf-8")
    assert signature in thai.report.with_name("summary.json").read_text(encoding="utf-8")


def test_evaluate_and_compare_print_sacrebleus_figure_and_signature(thai, tmp_path, cli):
    theirs = BLEU(tokenize="char")
    sources, references = zip(*TEST, strict=True)
    expected = theirs.corpus_score(thai.predict(sources), [references]).score
    signature = str(theirs.get_signature())
    test = write_pairs(tmp_path / "test.tsv", TEST)

    status, out, _ = cli("evaluate", thai.path, test)
    assert status == 0 and 50 < expected < 100 and f" {expected:.2f} " in out and signature in out

    status, out, _ = cli("compare", thai.path, thai.path, "--test", test, "--out", tmp_path)
    summary = json.loads((tmp_path / "comparison.json").read_text(encoding="utf-8"))
    model = summary["models"][0]
    assert status == 0 and signature in out and summary["bleu_signature"] == signature
    assert model["scores"]["bleu"] == pytest.approx(expected) and model["interval"][0] < expected < model["interval"][1]
    assert all(isinstance(score, float) for score in model["scores"].values())
    with (tmp_path / "comparison.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["bleu_signature"] == signature


@pytest.mark.parametrize(
    ("tokenizer", "reference", "output"),
    [
        ("char", "เพื่อนซื้อ iPad วันนี้", "เพื่อนขาย iPad วันนี้"),
        ("zh", "Tom昨天买了 3 本书。", "Tom 昨天卖了3本书。"),
        ("ja-mecab", "私は毎朝BBCのニュースを見ます。", "私は毎晩BBCのニュースを見ます。"),
    ],
)
def test_mert_counts_the_ngrams_that_sacrebleu_counts(thai, tokenizer, reference, output):
    if not is_installed(tokenizer):
        pytest.skip("MeCab is not installed")
    system = thai.predictor.system
    vocabulary = system.new_output_vocabulary()
    (references,) = tuning_references(system, vocabulary, [[reference]], Bleu(tokenizer))
    statistics = references.statistics(system.encode_references([output], vocabulary))
    theirs = BLEU(tokenize=tokenizer).corpus_score([output], [[reference]])
    assert statistics.tolist() == [[*theirs.counts, *theirs.totals, theirs.ref_len]]


def test_validation_gives_part_credit_in_a_script_without_spaces(tmp_path):
    model = seqlens.train(PAIRS[20:], valid=TEST, out=tmp_path, settings=SMALL, steps=30, report=False)
    assert model.validation["accuracy"] == 0
    assert 0 < model.info.history[-1]["valid_score"] < 100


def test_training_warns_of_subwords_before_it_starts(tmp_path, cli):
    pairs = [("▁" + source.replace(" ", " ▁").replace("er", " er"), source) for source, _ in PAIRS]
    data = write_pairs(tmp_path / "pairs.tsv", pairs)
    status, _, err = cli("train", data, "--out", tmp_path / "model", "--steps", 1, "--no-report")
    assert status == 0 and err.index("sources are already split") < err.index("Network:")
    assert "targets are already split" not in err


def test_align_warns_of_the_side_that_needs_segmenting(tmp_path, cli):
    status, _, err = cli("align", write_pairs(tmp_path / "pairs.tsv", PAIRS))
    assert status == 0 and "The targets have no spaces" in err and "The sources" not in err

    words = SUBJECTS | VERBS | THINGS | TIMES
    segmented = [(source, " ".join(words[word] for word in source.split())) for source, _ in PAIRS]
    status, _, err = cli("align", write_pairs(tmp_path / "pairs.tsv", segmented))
    assert status == 0 and "no spaces" not in err
