import json
import re

import pytest
from helpers import reversal_pairs, write_pairs
from scripted import assert_coherent, scripted, toy_pairs, train_toy, word_for_word

import seqlens
from seqlens.core.examples import Example
from seqlens.inference.controls.glossary import Glossary, unmet


def glossary_of(*rows):
    return Glossary(Example(*row.split("=")) for row in rows)


@pytest.mark.parametrize(
    ("rows", "source", "expected"),
    [
        (["cat=x"], "cats concatenate a cat's Cat CAT", ["cat", "Cat", "CAT"]),
        (["dog=x", "hot dog=y", "dog food bowl=z"], "a hot  dog, a hot dog food bowl", ["hot  dog", "dog food bowl"]),
        (["Bill=x", "US=y"], "Bill gave us the bill in the US", ["Bill", "US"]),
        (["C++=x", "rock 'n' roll=y"], "C and C++ and rock ’n’ roll", ["C++", "rock ’n’ roll"]),
        (["电脑=x", "电=y", "USB=z"], "我的电脑没有电和USB线", ["电脑", "电", "USB"]),
        (["कम=x"], "कमी कम", ["कम"]),
    ],
)
def test_terms_are_whole_words_and_the_longest_wins(rows, source, expected):
    assert [match.place.of(source) for match in glossary_of(*rows).matches(source)] == expected


def test_rows_are_alternatives_and_the_exact_case_wins():
    glossary = glossary_of("bill=note", "bill=facture", "Bill=Guillaume")
    assert [match.renderings for match in glossary.matches("bill Bill")] == [("note", "facture"), ("Guillaume",)]


def test_each_occurrence_needs_words_of_its_own():
    matches = glossary_of("dog=chien", "hot dog=chien chaud").matches("dog hot dog")
    assert not unmet(matches, "Chien chaud et chien")
    assert [match.renderings for match in unmet(matches, "chien chaud et chiens")] == [("chien",)]


def test_a_term_takes_the_place_of_the_models_own_word(toy):
    sources = ["The dog sees the cat.", "The man feeds the red horse in London.", "The bird likes the fish."]
    found = toy.predict(sources, glossary={"dog": "cheval", "horse": "poisson", "cat": ["chat", "homme"]})
    assert found == [
        "Le cheval voit le chat.",
        "Le homme nourrit le rouge poisson à Londres.",
        "Le oiseau aime le poisson.",
    ]


def test_every_candidate_holds_the_terms_and_the_best_is_that_of_predict(toy):
    sources = [source for source, _ in toy_pairs(40) if source.count("dog") == 1]
    for rendering in ("chien", "tout cheval", "Ωμέγα"):
        found = toy.search(sources, nbest=4, glossary={"dog": rendering})
        assert [each.text for each in found] == toy.predict(sources, glossary={"dog": rendering})
        assert all(re.search(rf"(?i)\b{rendering}\b", c.text) for each in found for c in each.candidates)
        assert any(len(each.candidates) > 1 for each in found)
        for prediction in found:
            assert_coherent(prediction)


KINDS = {
    "characters": {"tokens": "characters"},
    "symbols": {"tokens": "symbols"},
    "words": {"tokens": "words"},
    "words in lower case": {"tokens": {"kind": "words", "lowercase": True}},
    "copying": {"tokens": "words", "preset": "pointer-generator"},
    "edits": {"tokens": "characters", "settings": {"model.output": "edits"}},
    "ensemble": {"ensemble": 2},
    "word list": {"tokens": "characters", "wordlist": ["chien", "chat", "le"]},
}


@pytest.mark.parametrize("kind", KINDS)
def test_any_kind_of_network_keeps_the_rules_and_writes_any_term(kind, tmp_path, caplog):
    model = train_toy(tmp_path / "model", toy_pairs(200), steps=12, **KINDS[kind])
    caplog.clear()
    sources = ["The dog sees the cat.", "The Zorb likes the dog."]
    for glossary in ({"dog": "cheval"}, {"dog": "Ωmega bleu", "the": "Zorb"}):
        for prediction in model.search(sources, nbest=3, glossary=glossary):
            assert prediction.candidates
            for rendering in glossary.values():
                assert all(re.search(rf"(?i)\b{rendering}\b", each.text) for each in prediction.candidates)
    assert "missing from the output" not in caplog.text

    for prediction in model.search(sources[:1], nbest=3, no_repeat=3, min_length=9):
        assert prediction.candidates
        for tokens in (candidate.tokens for candidate in prediction.candidates):
            runs = [tuple(tokens[start : start + 3]) for start in range(len(tokens) - 2)]
            assert len(tokens) >= 9
            assert len(set(runs)) == len(runs)


def test_a_model_without_our_search_gets_its_terms_by_stand_ins():
    model = scripted(prefix="translate: ")
    (found,) = model.search(["Dog sees the red cat."], glossary={"dog": "toutou", "red cat": "minou"})
    assert found.text == "Toutou voit le minou."
    assert_coherent(found)
    assert found.source_tokens[found.candidates[0].source_positions[3]] == "▁red"


def test_a_phrase_based_model_gets_its_terms(translator, toy_files):
    sources = [line.split("\t")[0] for line in toy_files[1].read_text().splitlines()[:10]]
    term = max(re.findall(r"\w+", sources[0]), key=len)
    found = translator.predict(sources, glossary={term: "Ωmega"})
    assert [output.count("Ωmega") for output in found] == [len(re.findall(rf"(?i)\b{term}\b", s)) for s in sources]


def test_an_output_that_has_its_terms_takes_one_search_and_loses_the_candidates_without():
    model = scripted(lambda source: ["Le iphone.", "Le téléphone.", "Un iPhone."])
    (found,) = model.search(["The phone."], nbest=3, glossary={"phone": "iPhone"})
    assert [candidate.text for candidate in found.candidates] == ["Le iPhone.", "Un iPhone."]
    assert len(model.predictor.calls) == 1


def test_a_term_that_stays_missing_is_reported_with_its_line(caplog):
    model = scripted(lambda source: word_for_word(source) if "cat" in source else "Rien.")
    assert model.predict(["The cat sees the dog.", "The dog."], glossary={"dog": "toutou"})[1] == "Rien."
    assert "missing from the output for some terms: 1 in all, most often 'dog' (input 2)" in caplog.text
    caplog.clear()
    model.evaluate([("The cat.", "Le chat."), ("The dog.", "Le toutou.")], glossary={"dog": "toutou"})
    assert "'dog' (line 2)" in caplog.text


@pytest.mark.parametrize("first_row", ["", "source\ttarget\n", "text\ttexte\n", "English\tFrench\n"])
def test_evaluate_scores_what_predict_writes(toy, first_row, write, tmp_path, cli):
    sources = ["The dog sees 4817 cat. The man likes the dog.", "The bird feeds the fish."]
    flags = ["--glossary", write(f"{first_row}dog\tcheval\n", "terms.tsv"), "--split-sentences", "--no-repeat", 4]
    status, out, _ = cli("predict", toy.path, write("\n".join(sources), "in.txt"), *flags)
    assert (status, out.count("cheval")) == (0, 2)
    data = write_pairs(tmp_path / "test.tsv", zip(sources, out.splitlines(), strict=True))
    assert json.loads(cli("evaluate", toy.path, data, "--json", *flags)[1])["accuracy"] == 100
    assert json.loads(cli("evaluate", toy.path, data, "--json")[1])["accuracy"] == 50


def test_a_model_of_single_words_takes_a_whole_word_as_a_term(trained):
    (word, _), (other, _) = reversal_pairs(2)
    assert trained.predict([word, other], glossary={word: "HAD"}) == ["HAD", *trained.predict([other])]


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_a_pretrained_model_keeps_the_rules_and_never_misses_a_term_in_silence(family, tmp_path, caplog):
    from pretrained.tiny import save_tiny, sentences

    model = seqlens.load(save_tiny(family, tmp_path / family), device="cpu")
    for prediction in model.search(sentences(3, seed=0), beam=2, nbest=2, no_repeat=1, min_length=5):
        assert all(len(set(each.tokens)) == len(each.tokens) >= 5 for each in prediction.candidates)
    (output,) = model.predict(["a dog runs."], glossary={"dog": "toutou"})
    assert ("toutou" in output) != ("most often 'dog' (input 1)" in caplog.text)


def test_a_file_may_be_a_json_object(write):
    glossary = write('{"dog": "toutou", "cat": ["minou", "chat"]}', "terms.json")
    assert scripted().predict(["The dog sees the cat."], glossary=glossary) == ["Le toutou voit le chat."]


def test_advice_on_a_file_names_no_option_that_is_for_other_data(write):
    with pytest.raises(seqlens.SeqlensError, match=r"Cannot read `glossary`.*line 1.*with a tab") as raised:
        scripted().predict(["The dog."], glossary=write("dog toutou\ncat minou\n", "terms.txt"))
    assert "ReadOptions" not in str(raised.value)


def test_an_onnx_export_answers_as_its_model_does(toy, tmp_path):
    pytest.importorskip("onnxruntime")
    exported = seqlens.ExportedModel(seqlens.export(toy, out=tmp_path / "onnx", format="onnx"))
    sources = ["The dog sees 4817 cat. The man likes {name}.", "The <b>bird</b> feeds the dog.", "Hello."]
    controls = {"glossary": {"dog": "cheval"}, "lexicon": {"Hello.": "Salut."}, "split_sentences": True}
    assert exported.predict(sources, **controls) == toy.predict(sources, **controls) != toy.predict(sources)
