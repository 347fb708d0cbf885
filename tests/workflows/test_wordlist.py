"""Word lists and remembered pairs."""

import json
import shutil

import pytest
from helpers import SMALL, reversal_pairs, write_pairs

import seqlens
from seqlens import SeqlensError
from seqlens.inference.wordlist import entries_of

PAIRS = reversal_pairs(500)
TRAIN, VALID, TEST = PAIRS[:300], PAIRS[300:400], PAIRS[400:]
SOURCES = [source for source, _ in TEST]


def train(out, pairs=TRAIN, settings=None, **options):
    options = {"steps": 60, "valid": VALID, "preset": "lstm", "report": False, "device": "cpu"} | options
    return seqlens.train(pairs, out=out, settings=SMALL | (settings or {}), **options)


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    """A half-trained model, whose list is running text in another case that has all the right outputs."""
    folder = tmp_path_factory.mktemp("listed")
    text = folder / "text.txt"
    text.write_text(", ".join(target.lower() for _, target in PAIRS) + ".\r\n", encoding="utf-16")
    model = train(folder / "model", wordlist=text)
    text.unlink()
    return model


def test_a_word_list_mends_outputs_and_is_stored(listed, tmp_path):
    plain = train(tmp_path)
    assert listed.evaluate(TEST)["accuracy"] > plain.evaluate(TEST)["accuracy"] + 5
    assert seqlens.load(listed.path).predict(SOURCES) == listed.predict(SOURCES)
    assert listed.predict(SOURCES, beam=1) == plain.predict(SOURCES, beam=1)


def test_candidates_stay_sorted_and_keep_their_own_probabilities(listed):
    for source, prediction in zip(SOURCES, listed.search(SOURCES[:20], nbest=3), strict=False):
        scores = [candidate.score for candidate in prediction.candidates]
        assert len(scores) == 3 and scores == sorted(scores, reverse=True)
        assert listed.score([(source, prediction.text)]) == [pytest.approx(prediction.candidates[0].log_prob, abs=1e-3)]


def test_a_list_of_other_words_is_named_and_does_no_harm(tmp_path, caplog):
    model = train(tmp_path / "listed", wordlist=["un", "deux"])
    assert "has none of the training targets" in caplog.text
    assert model.evaluate(TEST)["accuracy"] >= train(tmp_path / "plain").evaluate(TEST)["accuracy"] - 1


@pytest.mark.parametrize("damage", [lambda file: file.write_text('["abc"]'), lambda file: file.unlink()])
def test_a_changed_or_missing_list_is_refused(listed, tmp_path, damage):
    copy = shutil.copytree(listed.path, tmp_path / "copy")
    damage(copy / "wordlist.json")
    with pytest.raises(SeqlensError, match=r"wordlist\.json is damaged"):
        seqlens.load(copy)


def test_a_run_resumes_with_its_own_list_only(listed, tmp_path):
    copy = shutil.copytree(listed.path, tmp_path / "copy")
    assert train(copy, resume=True).predict(SOURCES) == listed.predict(SOURCES)
    with pytest.raises(SeqlensError, match="not started with this"):
        train(copy, resume=True, wordlist=["abc"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wordlist": ["", " "]}, "is empty"),
        ({"wordlist": [3]}, "a file or strings"),
        ({"wordlist": "no-such-list.txt"}, "no-such-list"),
        ({"wordlist": ["abc"], "preset": "classifier"}, "writes none"),
    ],
)
def test_a_bad_list_leaves_the_old_model_alone(listed, tmp_path, options, message):
    copy = shutil.copytree(listed.path, tmp_path / "copy")
    with pytest.raises(SeqlensError, match=message):
        train(copy, overwrite=True, **options)
    assert seqlens.load(copy).predict(SOURCES) == listed.predict(SOURCES)


def test_entries_are_words_in_any_case_or_whole_strings_of_symbols():
    assert entries_of("„Die Straße“, 12 Cafe\u0301s", "characters") == ["die", "strasse", "cafés"]
    assert entries_of("12", "characters") == ["12"]
    assert entries_of(" a  A ", "symbols") == ["a A"]


def test_a_phrase_based_model_adds_the_list_to_its_language_model(toy_files, tmp_path):
    settings = {"tuning.rounds": 0}
    seqlens.train(
        toy_files[0], out=tmp_path, preset="phrase-based", settings=settings, wordlist=["zzyzx"], report=False
    )
    assert "zzyzx" in (tmp_path / "phrases" / "lm.arpa").read_text()


def test_a_remembered_input_gets_its_commonest_target(tmp_path, cli):
    odd = [("abc", "hgf"), ("abc", "Ü b"), ("abc", "Ü b")]
    pairs = write_pairs(tmp_path / "pairs.tsv", TRAIN + odd)
    model = train(tmp_path / "model", pairs, {"training.remember": True}, steps=2)
    assert model.evaluate(TRAIN[:50])["accuracy"] == 100
    (prediction,) = seqlens.load(model.path).search(["abc"], nbest=2)
    assert prediction.text == "Ü b" and len(prediction.candidates) == 2
    assert prediction.candidates[0].log_prob == pytest.approx(model.score([("abc", "Ü b")])[0], abs=1e-3)
    assert {"source": "abc", "target": "Ü b"} in map(json.loads, (model.path / "remembered.jsonl").open())
    assert model.validation["accuracy"] < 10
