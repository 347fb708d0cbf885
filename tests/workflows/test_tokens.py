"""Tokens as a user meets them: in the warnings of training, and in what a model reads and writes."""

import random

import pytest
from helpers import SMALL, described, reversal_pairs
from phrases.toy import QUICK

import seqlens

WORDS = [word for word, _ in reversal_pairs(400)]
PRONUNCIATIONS = [(word, " ".join(word.upper())) for word in WORDS]
SETTINGS = [(f"set {key} to {value}", f"top:\n  {key}:\n      - {value}") for key in "abcdefgh" for value in "stuvwxyz"]


@pytest.fixture
def start(tmp_path, caplog):
    """Trains for one step, and gives the model's specification and the warnings."""

    def start(pairs, **options):
        caplog.clear()
        model = seqlens.train(pairs, out=tmp_path / "model", steps=1, report=False, overwrite=True, **options)
        return described(model), "\n".join(record.message for record in caplog.records if record.levelname == "WARNING")

    return start


def test_a_model_writes_the_indentation_that_it_learned(tmp_path):
    seqlens.train(SETTINGS, valid=SETTINGS[:4], out=tmp_path, settings=SMALL, steps=120, report=False)
    assert seqlens.load(tmp_path).predict(["set c to x"]) == ["top:\n  c:\n      - x"]


@pytest.mark.parametrize("kind", ["symbols", "words", "bpe"])
def test_tokens_that_lose_spaces_get_a_warning_whose_remedy_works(start, kind):
    pairs = [("plain", "top: a"), *SETTINGS]
    _, warnings = start(pairs, valid=[("a", "top: a")], settings={"tokens.target": kind})
    assert "cannot write 64 of the 65 training targets as they stand (first on line 2)" in warnings
    assert "tokens.target.keep_spaces" in warnings

    _, warnings = start(pairs, settings={"tokens.target": kind, "tokens.target.keep_spaces": True})
    assert "cannot write" not in warnings


def test_targets_that_are_put_in_lower_case_get_a_warning(start):
    _, warnings = start(PRONUNCIATIONS, settings={"tokens.target": {"kind": "words", "lowercase": True}})
    assert "cannot write 360 of the 360" in warnings
    assert "tokens.target.lowercase" in warnings


def test_a_vocabulary_that_is_cut_short_gets_a_warning(start):
    _, warnings = start(PRONUNCIATIONS, settings={"tokens.target.max_vocabulary": 7})
    assert "cannot write" in warnings
    assert "tokens.target.max_vocabulary" in warnings


def test_fine_tuning_warns_of_spaces_that_the_model_cannot_write(start, tmp_path):
    base = seqlens.train(PRONUNCIATIONS, out=tmp_path / "base", steps=1, report=False)
    _, warnings = start([(word, phones.replace(" ", "  ")) for word, phones in PRONUNCIATIONS], init=base.path)
    assert "a run of spaces" in warnings
    assert "keeps the model's kinds of tokens" in warnings


def test_validation_that_is_mostly_unknown_gets_a_warning(start):
    assert "unknown" not in start(PRONUNCIATIONS)[1]

    _, warnings = start(PRONUNCIATIONS, settings={"tokens.source": "words"})
    assert "100% of the source tokens (words) in the validation data are unknown" in warnings
    assert "characters" in warnings

    _, warnings = start(PRONUNCIATIONS, valid=[("жук", "Ж У К")])
    assert "of the source tokens" in warnings
    assert "of the target tokens" in warnings


def test_a_copying_model_of_pronunciations_reads_letters(tmp_path):
    settings = SMALL | {"model.output": "copynet"}
    model = seqlens.train(PRONUNCIATIONS, out=tmp_path, settings=settings, steps=150, report=False)
    assert described(model).config.tokens.source.kind == "characters"
    assert model.validation["accuracy"] > 60
    assert seqlens.load(tmp_path).predict(["Badge"]) == ["B A D G E"]


def test_targets_that_quote_their_sources_share_their_tokens(start):
    chance = random.Random(0)
    pairs = []
    for _ in range(100):
        words = chance.choices(WORDS[:20], k=3)
        pairs.append((" ".join(words), "the " + ", ".join(words)))

    tokens = start(pairs, preset="copynet", settings={"tokens.target": "words"})[0].config.tokens
    assert tokens.source == tokens.target
    assert tokens.source.kind == "words"

    settings = {"tokens.source": "characters", "tokens.target": "words"}
    spec, warnings = start(pairs, preset="copynet", settings=settings)
    assert spec.config.tokens.source.kind == "characters"
    assert "can seldom be copied" in warnings


def test_capitals_and_accents_do_not_change_an_answer(trained):
    plain, *others = trained.predict(["badge", "Badge", "BADGE", "bádgé", "ｂａｄｇｅ"])
    assert plain == "EGDAB"
    assert others == [plain] * 4


def test_a_phrase_based_model_reads_twins_where_a_copy_would_be_no_phone(tmp_path, caplog):
    pairs = [(word, " ".join(f"{letter}ː" for letter in word)) for word in WORDS]
    model = seqlens.train(pairs, out=tmp_path, preset="phrase-based", settings=QUICK, report=False)
    with caplog.at_level("INFO", "seqlens"):
        assert model.predict(["BÁDGE"]) == ["bː aː dː gː eː"]
    assert "read as their known twins" in caplog.text


def test_a_phrase_based_model_warns_of_lost_indentation_and_unknown_validation(tmp_path, caplog):
    valid = [("set other words here", "top: a")]
    seqlens.train(SETTINGS, valid=valid, out=tmp_path, preset="phrase-based", settings=QUICK, report=False)
    assert "cannot write 64 of the 64 training targets" in caplog.text
    assert "75% of the source tokens" in caplog.text


def test_a_leading_zero_is_never_added_in_silence_nor_after_fine_tuning_on_lone_digits(tmp_path, caplog):
    times = [(f"{hour:02}:{minute:02}", f"{minute} past {hour}") for hour in range(12) for minute in range(0, 60, 7)]
    model = seqlens.train(times, out=tmp_path / "base", settings=SMALL, steps=1, report=False)
    for use in (model.predict, model.embed, lambda texts: model.score([(text, "1") for text in texts])):
        caplog.clear()
        use(["11:07", "9:07"])
        (record,) = [record for record in caplog.records if "leading zero" in record.message]
        assert record.levelname == "WARNING"
        assert record.message.endswith(" 2).")

    plain = [(source.removeprefix("0"), target) for source, target in times]
    tuned = seqlens.train(plain, out=tmp_path / "tuned", init=model.path, steps=1, report=False)
    assert seqlens.load(tuned.path).search(["9:07"])[0].source_tokens[:2] == ["9", ":"]
