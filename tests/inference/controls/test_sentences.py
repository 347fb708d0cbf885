import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import assert_coherent, scripted, word_for_word

from seqlens import SeqlensError
from seqlens.core.lengths import ExpectedLengths
from seqlens.inference.controls.sentences import split_sentences


@pytest.mark.parametrize(
    "marked",
    [
        "A dog runs.| It is red!| Is it?| Yes.",
        "Dr. Smith met Mrs. Jones on St. John St. in May.| They talked.",
        "J. R. R. Tolkien wrote it.| So did I.| Nobody else did.",
        "He lives in the U.S.| The U.S. Army left at 5 p.m. on Monday.",
        "Take fruit, e.g. Apples, pears etc. and go.| See fig. 3 and No. 5.| He said no.| Then he left.",
        "It costs 3.50 dollars.| Version 1.2.3 is out.| He was born in 1984.| 20 men came.",
        "See www.example.org.| Write to A.B@example.com.| Open http://x.org/a.Html?q=1.| Done.",
        'He said "Stop. Go home." and left.| "Why?" she asked.| "Because."| (It was late.)| The end.',
        "Il a dit « Non. »| M. Dupont est parti.| Quoi ?| Rien.",
        "Er kam am 3. Mai, z.B. mit Prof. Weber.| Dann ging er.",
        "Wait... what?| Well...| Maybe.| ¿Qué?| Nada.",
        "a man runs .| a dog sits .",
        "one line.| another line.",
        "他来了。|你好吗？|我很好！",
        "彼は「行く。待て。」と言った。|そうですか。",
        "वह आया।| तुम कैसे हो?| मैं ठीक हूँ।",
        "هل أنت بخير؟| نعم.",
        '<p>One runs.</p>|<p>Two <a title="A. B">sit</a>.| Three.</p>',
        "1. Open the door.",
        "A dog runs in the snow| Two men sit on a bench| The sun is out.",
        "He takes a lot of vitamin A every single day and reads The Times in The Hague.",
        "We know that the answer A is not right.",
    ],
)
def test_sentences_end_where_a_reader_would_end_them(marked):
    text = marked.replace("|", "")
    assert [place.of(text) for place in split_sentences(text)] == [part.strip() for part in marked.split("|")]


@given(st.text("aB1 .!?\"'()。字\n\t<>/", max_size=30))
def test_splitting_loses_only_spaces_and_the_marks_of_lists(text):
    places = split_sentences(text)
    assert all(place.of(text) == place.of(text).strip() != "" for place in places)
    bounds = [0, *(offset for place in places for offset in place), len(text)]
    assert bounds == sorted(bounds)
    for start, end in zip(bounds[::2], bounds[1::2], strict=True):
        assert text[start:end].strip() in ("", "1.", "1)", "11.", "11)")


def test_the_layout_between_sentences_is_kept():
    text = "The dog sees.  The cat likes.\n\n- The man feeds<br/>The bird\n***\n2. The fish.\n"
    expected = "Le chien voit.  Le chat aime.\n\n- Le homme nourrit<br/>Le oiseau\n***\n2. Le poisson.\n"
    assert scripted().predict([text], split_sentences=True) == [expected]


def test_spaces_between_sentences_follow_the_script_of_the_output():
    model = scripted({"One.": "一。", "Two.": "二。", "一。": "One.", "二。": "Two."}.get)
    assert model.predict(["One. Two.", "一。二。"], split_sentences=True) == ["一。二。", "One. Two."]


def test_a_joined_prediction_is_made_of_those_of_its_sentences():
    model = scripted(lambda source: [word_for_word(source), "Rien.", "Non."])
    sentences = ["The dog sees the cat.", "The man likes."]
    first, second = model.search(sentences)
    (joined,) = model.search([" ".join(sentences)], nbest=4, split_sentences=True)
    assert_coherent(joined)
    assert [candidate.log_prob for candidate in joined.candidates] == [-2, -3, -3, -4]
    assert len({candidate.text for candidate in joined.candidates}) == 4
    best = joined.candidates[0]
    assert joined.source_tokens[best.source_positions[best.tokens.index("▁homme")]] == "▁man"
    assert min(first.confidence, second.confidence) <= joined.confidence <= max(first.confidence, second.confidence)


def test_the_chance_that_all_is_right_is_the_product_of_the_sentences(trained):
    first, second, joined = trained.search(["abc", "fed", "abc\nfed"], split_sentences=True)
    assert joined.text == f"{first.text}\n{second.text}"
    assert math.isclose(joined.confidence, first.confidence * second.confidence)


def test_a_sentence_that_cannot_be_read_fails_its_input(caplog):
    model = scripted({"One.": "Un."}.get)
    assert model.predict(["One. Two."], split_sentences=True) == [""]
    assert "input 1: in sentence 2, it is unreadable" in caplog.text


def test_length_is_judged_by_the_sentence_and_splitting_is_suggested_where_it_helps(caplog):
    model = scripted(lengths=ExpectedLengths(max_source=8))
    several = "The dog sees the cat. The man likes the bird."
    model.predict([several], split_sentences=True)
    assert not caplog.text
    model.predict(["The dog sees the red cat in the red London."])
    assert "far longer" in caplog.text
    assert "split_sentences" not in caplog.text
    model.predict([several])
    assert "pass `split_sentences=True`" in caplog.text


def test_a_classifier_has_no_sentences():
    model = scripted()
    model.predictor.target_units = "labels"
    with pytest.raises(SeqlensError, match=r"classifier.*Leave `split_sentences` out"):
        model.predict(["a"], split_sentences=True)
