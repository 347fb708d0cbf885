import random
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import assert_coherent, scripted, toy_pairs, train_toy, word_for_word

import seqlens
from seqlens.core.copied_kinds import ALL_KINDS, copied_kinds
from seqlens.core.examples import Example
from seqlens.core.lengths import ExpectedLengths
from seqlens.inference.controls.rewritten import rewritten_kinds
from seqlens.inference.controls.spans import find_spans, locate

SPANS = [
    "4817",
    "3.75",
    "www.example.org",
    "https://example.org/a_(b)?c=1&d=2",
    "jo.doe@example.com",
    "{name}",
    "{{ user.name }}",
    "${HOME}",
    "$VAR",
    "%s",
    "%(count)d",
    "%1$s",
    "C-36",
    "€15",
    "Łukasz",
]


def without_mending(model):
    return seqlens.Model(model.predictor, replace(model.info, copied_kinds=frozenset()), model.prefix)


@pytest.mark.parametrize("span", SPANS)
def test_a_span_comes_through_any_translator_in_its_place(span, toy, caplog):
    source = f"The dog sees {span} cat in London."
    for model in (scripted(prefix="translate: "), toy):
        (found,) = model.search([source], nbest=3)
        assert found.text == f"Le chien voit {span} chat à Londres."
        assert span not in without_mending(model).predict([source])[0]
        assert all(span in candidate.text for candidate in found.candidates)
        assert_coherent(found)
    caplog.clear()
    scripted().predict([source])
    assert not caplog.text


def test_several_spans_each_keep_their_place():
    found = scripted().predict(["{a} sees 4817 dog in London, {b} feeds 2 cat 25 {a}."])
    assert found == ["{a} voit 4817 chien à Londres {b} nourrit deux chat 25 {a}."]


def test_a_translated_stand_in_is_found_by_contrast():
    numbers = {"3": "trois", "4": "quatre", "5": "cinq"}
    model = scripted(lambda source: f"Il vend {numbers.get(source.split()[2][:1], 'des')} pommes.")
    assert model.predict(["He sells 37 apples.", "He sells 4 apples."]) == [
        "Il vend 37 pommes.",
        "Il vend quatre pommes.",
    ]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("The <b>dog</b> sees the cat.", "Le <b>chien</b> voit le chat."),
        (
            '<p>The dog <a href="x.html">sees <i>red</i></a> cat.</p>',
            '<p>Le chien <a href="x.html">voit <i>rouge</i></a> chat.</p>',
        ),
        ("<b>The dog sees</b>.", "<b>Le chien voit</b>."),
        ("The dog<br/>sees {n} cat ★", "Le chien<br/> voit {n} chat ★"),
        ("★ The dog ★ sees.", "★ Le chien ★ voit."),
    ],
)
def test_tags_and_symbols_go_with_their_words(source, expected):
    (found,) = scripted().search([source])
    assert found.text == expected
    assert_coherent(found)


def test_tags_follow_their_words_when_those_change_places():
    model = scripted(lambda source: "Le chien rouge voit.")
    assert model.predict(["The <b>red</b> <i>dog</i> sees."]) == ["Le <i>chien</i> <b>rouge</b> voit."]


_MARKED = st.recursive(
    st.sampled_from(["dog", "cat", "sees", "red", "the", "★", "<br/>", "{x}", "4817", "."]),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=4).map(" ".join)
        | st.tuples(st.sampled_from("bi"), inner).map(lambda each: f"<{each[0]}>{each[1]}</{each[0]}>")
    ),
    max_leaves=8,
)


@settings(max_examples=60)
@given(_MARKED)
def test_all_tags_come_through_well_nested_in_any_order_of_words(marked):
    source = f"The man {marked}"
    model = scripted(lambda source: " ".join(word_for_word(source).rstrip(".").split()[::-1]))
    (found,) = model.search([source])
    assert_coherent(found)
    kept = r"<[^<>]+>|★|\{x\}|4817"
    assert sorted(re.findall(kept, found.text)) == sorted(re.findall(kept, source))
    rest = found.text.replace("<br/>", "")
    while "<" in rest:
        rest, pairs = re.subn(r"<(\w)>[^<]*</\1>", "", rest)
        assert pairs


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("3.5", "3,5"),
        ("1,000,000", "1 000 000"),
        ("1000", "1.000"),
        ("37", "३७"),
        ("9:30", "9 h 30"),
        ("5/3/2021", "2021-03-05"),
        ("1990s and the 4th", "rien"),
        ("50% sure and 20%off", "50 % 20"),
    ],
)
def test_a_number_may_be_written_in_the_way_of_the_outputs_language(source, output):
    assert all(locate(find_spans(source, output, [], None), output))


@pytest.mark.parametrize(("source", "output"), [("3.5", "35"), ("37", "137"), ("37", "3,7"), ("5 and 5", "5")])
def test_other_digits_are_not_the_number(source, output):
    assert not all(locate(find_spans(source, output, [], None), output))


def test_what_a_model_translates_is_left_alone(toy):
    sources = [source for source, _ in toy_pairs(60)]
    assert toy.predict(sources) == without_mending(toy).predict(sources)
    assert toy.predict(["The dog sees 2 cat in London."]) == ["Le chien voit deux chat à Londres."]


def spell(number):
    names = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    return " ".join(names[int(digit)] for digit in number[0])


@pytest.mark.parametrize(
    ("script", "source"),
    [
        (lambda source: re.sub(r"\d\d+", spell, source), "I have 37 red apples."),
        (lambda source: re.sub(r"(\d+) pm", lambda hour: f"{int(hour[1]) + 12} h", source), "We meet at 11 pm today."),
        (lambda source: str(sum(map(int, re.findall(r"\d+", source)))), "what is 12 plus 30"),
        (lambda source: " ".join(source.split()[:3]), "The dog sees a cat and then 37 birds at www.example.org today."),
        (lambda source: source.replace("Łukasz", "Лукаш").replace("is here", "здесь"), "Łukasz is here"),
        (lambda source: "Aromi is a pub that is rated well", "name[Aromi], rating[5 out of 5]"),
    ],
    ids=["words", "units", "sums", "summaries", "scripts", "records"],
)
def test_a_model_whose_job_is_to_change_such_text_is_left_alone(script, source, caplog):
    assert scripted(script).predict([source]) == [script(source)]
    assert "come through" not in caplog.text


def _spelled(chance, source):
    return source, re.sub(r"\d+", spell, source)


def _hidden(chance, source):
    secret = chance.choice([str(chance.randint(1000, 9999)), "jo@ex.com", "al@my.org"])
    source = " ".join([source] * chance.randint(1, 2))  # so that the lengths go together
    return f"<b>{source}</b> {secret}", f"{source} SECRET"


@pytest.mark.parametrize("make", [_spelled, _hidden])
def test_a_network_that_learned_to_change_such_text_is_left_alone(make, tmp_path):
    chance = random.Random(0)
    pairs = [make(chance, source) for source, _ in toy_pairs(930)]
    model = train_toy(tmp_path / "model", pairs[30:], steps=400)
    sources = [source for source, _ in pairs[:30]]
    assert model.translates
    sources += [f"{source} dog" for source in sources]  # of which it is less sure
    assert model.predict(sources) == without_mending(model).predict(sources)


def _messages(change):
    chance = random.Random(0)
    examples = []
    for number, (sentence, _) in enumerate(toy_pairs(100)):
        name = "".join(chance.choices("bdklmnaeiou", k=7)).title()
        source = f"{sentence[:-1]} with <b>{name}</b> on {5000 + number} or {{x}} at u{number}@example.com"
        examples.append(Example(source, change(source, name)))
    return examples


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        (lambda source, name: source, set()),
        (lambda source, name: source.replace(name, "NAME"), {"name"}),
        (lambda source, name: re.sub(r"\S+@\S+", "EMAIL", source), {"address"}),
        (lambda source, name: re.sub(r" 50[01]\d", " PHONE", source), {"number"}),
        (lambda source, name: re.sub(r"</?b>", "", source), {"tag"}),
    ],
)
def test_training_data_shows_what_a_model_is_meant_to_change(change, kinds):
    assert rewritten_kinds(_messages(change)) == kinds


def test_a_translation_keeps_every_kind(toy):
    assert seqlens.load(toy.path).copied_kinds == ALL_KINDS


def test_a_model_whose_training_data_is_unknown_gets_back_only_what_it_cannot_read():
    model = scripted(copied_kinds=copied_kinds(None))
    assert model.predict(["The dog sees {name} at jo@example.com with 4817 cat."]) == ["Le chien voit {name} chat."]


@pytest.mark.parametrize("source", ["<br>", "<b></b>", "★", "4817", "{name}", "www.example.org"])
def test_an_input_with_nothing_to_translate_stays_as_typed(source):
    assert scripted(lambda source: "Une").predict([source]) == [source]


def test_block_tags_keep_words_apart():
    (output,) = scripted().predict(["<td>dog</td><td>cat</td>"])
    assert output.replace(" ", "") == "<td>chien</td><td>chat</td>"


def test_a_glossary_leaves_placeholders_and_addresses_whole():
    outputs = scripted().predict(["The man sees {dog} in www.dog.com."], glossary={"dog": "toutou"})
    assert outputs == ["Le homme voit {dog} à www.dog.com."]


def test_filler_is_no_translation_of_a_number():
    fillers = {"25": "des pommes de pommes", "26": "des pommes de poids"}

    def script(source):
        number = source.split()[2]
        return f"Il vend {fillers.get(number, f'{number} pommes')}."

    assert scripted(script).predict(["He sells 25 apples."]) == ["Il vend 25 pommes."]


def test_a_stand_in_brings_no_surname_along():
    model = scripted(lambda source: word_for_word(source).replace("Paul", "Paul Smith"))
    assert model.predict(["The dog sees {name}."]) == ["Le chien voit {name}."]


def test_only_a_model_of_sentences_whose_lengths_go_together_is_mended(trained):
    assert not trained.translates
    assert not scripted(lengths=ExpectedLengths(min_ratio=0.0)).translates
    assert scripted(lengths=ExpectedLengths(min_ratio=0.5)).translates


def test_inputs_that_lose_nothing_take_one_search_and_the_others_share_theirs():
    model = scripted()
    model.predict(["The dog sees 25 cat.", "The man likes the bird."])
    assert len(model.predictor.calls) == 1
    model.predict([f"The dog sees {number} cat." for number in range(1000, 1050)])
    assert len(model.predictor.calls) <= 4


def test_a_document_that_lost_many_spans_takes_one_search_and_is_mended_sentence_by_sentence(caplog):
    def document(numbers):
        return " ".join([f"The dog sees {number} cat." for number in numbers] + ["The man likes the bird."] * 20)

    numbers = ["4817", "5928", "6039"]
    model = scripted()
    model.predict([document(numbers)])
    assert len(model.predictor.calls) == 1
    assert "come through as typed are missing from the output: 3 in all" in caplog.text
    assert re.findall(r"\d+", model.predict([document(numbers[:2])])[0]) == numbers[:2]
    assert re.findall(r"\d+", model.predict([document(numbers)], split_sentences=True)[0]) == numbers


def test_a_span_that_cannot_be_brought_through_is_reported(caplog):
    assert scripted(lambda source: "Rien du tout.").predict(["The dog.", "The dog sees {name}."])[1] == "Rien du tout."
    assert "come through as typed are missing from the output: 1 in all, most often '{name}' (input 2)" in caplog.text


def test_training_scores_the_mended_outputs_and_a_key_turns_them_off(tmp_path):
    valid = [(f"The dog sees {number} cat.", f"Le chien voit {number} chat.") for number in range(4810, 4820)]
    model = train_toy(tmp_path / "on", toy_pairs(), valid=valid, settings={"training.keep": "last"})
    assert model.validation["accuracy"] == seqlens.load(model.path).evaluate(valid)["accuracy"] == 100
    off = train_toy(tmp_path / "off", toy_pairs(), steps=2, settings={"search.copy_through": False})
    assert not seqlens.load(off.path).translates


def test_a_report_has_the_outputs_of_predict_and_the_scores_of_evaluate(tmp_path):
    model = scripted(prefix="translate: ")
    pairs = [(f"The dog sees {number} cat.", f"Le chien voit {number} chat.") for number in (4817, 3729)]
    explanation = seqlens.explain(model, pairs, texts=["The cat sees 5151 dog."])
    assert explanation.summary["scores"] == model.evaluate(pairs) != without_mending(model).evaluate(pairs)
    assert "voit 5151" in explanation.save(tmp_path).read_text()


def test_the_controls_need_no_package_beyond_numpy():
    banned = ["torch", "regex", "pydantic", "jaxtyping", "rapidfuzz"]
    code = f"import sys; sys.modules.update(dict.fromkeys({banned})); import seqlens.inference.answering"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
