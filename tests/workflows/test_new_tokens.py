"""`init` adds the tokens and features of the new data to a model's vocabularies."""

import logging
import random

import pytest
from helpers import SMALL, described, reversal_pairs
from systems import SENTENCES, train_system

import seqlens
from seqlens.core.examples import Example
from seqlens.data.tokens import Tokenizers
from seqlens.data.tokens.config import TokensConfig

PAIRS = reversal_pairs(300)
UNTRAINED = {"steps": 1, "report": False}


def spelled_pairs(letters, count, seed):
    chance = random.Random(seed)
    words = {"".join(chance.choices(letters, k=chance.randint(2, 4))): None for _ in range(count)}
    return [(word, " ".join({"ñ": "NY"}.get(letter, letter.upper()) for letter in word)) for word in words]


@pytest.mark.parametrize(
    "output", ["softmax", "sampled", "hierarchical", "marginal", "pointer-generator", "copynet", "edits"]
)
def test_each_output_layer_learns_to_write_a_new_symbol(tmp_path, output):
    settings = SMALL | {"model.output": output, "tokens.source": "characters", "tokens.target": "symbols"}
    options = {"report": False, "device": "cpu"}
    base = seqlens.train(spelled_pairs("abno", 300, 0), out=tmp_path / "base", settings=settings, steps=60, **options)
    new_pairs = spelled_pairs("abnoñ", 300, 1)
    rate = {"training.learning_rate": 0.01, "training.batch_tokens": 200}
    seqlens.train(new_pairs, out=tmp_path / "tuned", init=base.path, settings=rate, steps=100, **options)
    assert seqlens.load(tmp_path / "tuned").predict(["baño", "ñon"]) == ["B A NY O", "NY O N"]


def test_a_new_capital_starts_as_the_letter_that_it_was_read_as(trained, tmp_path, caplog):
    capitalised = [(source.capitalize(), target) for source, target in PAIRS]
    sources = [source for source, _ in capitalised]
    still = {"training.learning_rate": 1e-9}
    with caplog.at_level(logging.INFO, "seqlens"):
        tuned = seqlens.train(capitalised, out=tmp_path, init=trained.path, settings=still, **UNTRAINED)
    assert "New source tokens: " in caplog.text
    assert "A" in described(tuned).tokenizers.source.known
    assert tuned.predict(sources) == trained.predict(sources)


@pytest.mark.parametrize("output", ["pointer-generator", "edits"])
def test_features_keep_their_weights_when_new_letters_move_their_ids(tmp_path, output):
    def rows(words, tags):
        return [Example(word, word + tag.lower(), features=tag) for word in words for tag in tags]

    words = [source for source, _ in PAIRS[:100]]
    settings = SMALL | {"model.output": output}
    base = seqlens.train(rows(words, "AB"), out=tmp_path / "base", settings=settings, steps=200, report=False)
    new_rows = rows([f"{word}z" for word in words], "ABC")
    still = {"training.learning_rate": 1e-9}
    tuned = seqlens.train(new_rows, out=tmp_path / "tuned", init=base.path, settings=still, **UNTRAINED)

    before, after = (described(model).tokenizers.features for model in (base, tuned))
    assert list(after) == ["A", "B", "C"] and after["A"] > before["A"]
    old_rows = rows(words, "AB")
    assert tuned.evaluate(old_rows)["accuracy"] > 80
    assert tuned.evaluate(old_rows)["accuracy"] == pytest.approx(base.evaluate(old_rows)["accuracy"], abs=3)


def test_a_classifier_learns_a_new_label(tmp_path):
    def rows(label_of_owls):
        return [(each, label_of_owls if "owl" in each else f"beast {'cat' in each}") for each in SENTENCES]

    base = seqlens.train(rows("beast False"), out=tmp_path / "base", preset="classifier", steps=20, report=False)
    tuned = seqlens.train(rows("bird"), out=tmp_path / "tuned", init=base.path, steps=60, report=False)
    assert tuned.evaluate(rows("bird"))["accuracy"] > 95


@pytest.mark.parametrize("preset", ["language-model", "autoencoder"])
def test_a_model_of_text_starts_one_of_pairs_with_features_and_new_words(tmp_path, preset):
    (tmp_path / "base").mkdir()
    base, _ = train_system(preset, tmp_path / "base", steps=2)
    rows = [Example(f"{each} quickly", each, features=tag) for each in SENTENCES for tag in ("PST", "PRS")]
    model = seqlens.train(rows, out=tmp_path / "pairs", preset="lstm", init=base.path, **UNTRAINED)
    assert described(model).tokenizers.unknown(rows[0]) == []


def test_one_hot_inputs_keep_their_vocabulary_and_say_so(tmp_path, caplog):
    settings = SMALL | {"model.inputs": "one-hot"}
    base = seqlens.train(PAIRS, out=tmp_path / "base", settings=settings, **UNTRAINED)
    tuned = seqlens.train([*PAIRS, ("xyz", "ZYX")], valid=PAIRS[:9], out=tmp_path / "a", init=base.path, **UNTRAINED)
    assert described(tuned).tokenizers.same_as(described(base).tokenizers)
    assert "outside the vocabulary" in caplog.text


def sentences(letters, seed):
    chance = random.Random(seed)
    words = ["".join(chance.choices(letters, k=6)) for _ in range(40)]
    texts = [" ".join(chance.choices(words, k=8)) for _ in range(200)]
    return [Example(text, text[::-1]) for text in texts]


@pytest.mark.parametrize("joint", [False, True])
def test_a_new_script_gets_subwords_and_old_words_keep_their_ids(joint):
    config = TokensConfig.model_validate({side: {"kind": "bpe", "size": 400} for side in ("source", "target")})
    latin = sentences("abcdefgh", 0)
    cyrillic = sentences("абвгдежз", 1)
    base = Tokenizers.fit(config, latin, latin, joint)
    grown = Tokenizers.from_json(config, base.extended(cyrillic, cyrillic).as_json())

    for example in latin + sentences("abcdefgh", 2):
        assert grown.encode_source(example) == base.encode_source(example)
        assert grown.encode_target(example) == base.encode_target(example)
    for example in cyrillic:
        ids = grown.encode_target(example)[:-1]
        assert grown.target.decode(ids) == example.target
        assert len(ids) < len(example.target) / 3
    assert base.extended(latin, latin).same_as(base)


def test_the_limit_on_a_vocabulary_still_holds():
    config = TokensConfig.model_validate({"source": {"kind": "characters", "max_vocabulary": 3}})
    base = Tokenizers.fit(config, [Example("ab", "x")], [Example("ab", "x")], joint=False)
    grown = base.extended([Example("cdd", "y")], [Example("cdd", "y")])
    assert (grown.source.vocabulary, grown.source.complete) == (["a", "b", "d"], False)
    assert (grown.target.vocabulary, grown.target.complete) == (["x", "y"], True)
