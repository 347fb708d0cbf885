import json
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqlens.core.constants import UNKNOWN
from seqlens.core.examples import Example
from seqlens.data.readers import clean_text
from seqlens.data.tokens import Tokenizers
from seqlens.data.tokens.config import TokensConfig

LETTERS = string.ascii_lowercase
DECOMPOSED = {"kind": "characters", "decompose": True}


def fit(text, kind="characters", target=None, copies=False):
    config = TokensConfig(source=kind, target=target or kind)
    examples = [Example(text, text)]
    tokenizers = Tokenizers.fit(config, examples, examples, joint=copies, copies=copies)
    return Tokenizers.from_json(config, json.loads(json.dumps(tokenizers.as_json())))


def ids(tokenizers, text):
    return tokenizers.encode_source(Example(text))


@pytest.mark.parametrize("kind", ["characters", DECOMPOSED, "bpe"], ids=str)
@pytest.mark.parametrize(
    ("known", "typed", "read"),
    [
        (LETTERS, "London", "london"),
        (LETTERS, "GARDEN", "garden"),
        (LETTERS.upper(), "garden", "GARDEN"),
        (LETTERS + "MA", "MARCH", "March"),
        (LETTERS + "G", "Gardén", "Garden"),
        (LETTERS, "FIANCÉ", "fiance"),
        (LETTERS + "é", "FIANCÉ", "fiancé"),
        (LETTERS + "ê", "việt", "viêt"),
        (LETTERS, "Łódź", "lodz"),
        (LETTERS, "straße", "strasse"),
        (LETTERS, "ﬁnｅ", "fine"),
        (LETTERS + "'", "it’s", "it's"),
        (LETTERS + "’", "it's", "it’s"),
        ("a b", "a\xa0b", "a b"),
        ("x0123456789", "１２x³", "12x3"),
        ("ıikzrm", "KIRMIZI", "kırmızı"),
        ("οδσς", "ΟΔΌΣ", "οδος"),
        ("москва", "МОСКВА", "москва"),
        ("カタナ", "ｶﾀｶﾅ", "カタカナ"),
    ],
)
def test_an_unknown_character_is_read_as_its_known_twin(kind, known, typed, read):
    tokenizers = fit(known, kind)
    assert ids(tokenizers, typed) == ids(tokenizers, read)
    assert UNKNOWN not in ids(tokenizers, typed)
    assert tokenizers.twins(Example(typed))
    assert not tokenizers.twins(Example(read))


def test_known_characters_and_those_without_a_twin_stay():
    tokenizers = fit("abABé=")
    assert len({tuple(ids(tokenizers, text)) for text in ("ab", "Ab", "AB")}) == 3
    assert tokenizers.unknown(Example("a1≠ж")) == ["1", "≠", "ж"]


def test_a_power_or_a_fraction_does_not_join_the_number_before_it():
    assert fit("0123456789/ ").unknown(Example("10² 1½ ½")) == ["²", "½"]


def test_the_tokens_are_shown_as_they_were_typed():
    assert fit(LETTERS).source_labels(Example("Né"))[:-1] == ["N", "é"]
    assert fit("the cat " * 9, "bpe").source_labels(Example("THE Cat"))[:-1] == ["▁THE", "▁Cat"]


@pytest.mark.parametrize("kind", ["words", "symbols"])
def test_a_word_is_replaced_whole(kind):
    tokenizers = fit("the cafe in Paris", kind)
    assert ids(tokenizers, "The CAFÉ in paris") == ids(tokenizers, "the cafe in Paris")
    assert tokenizers.unknown(Example("The Tea")) == ["Tea"]


def test_a_target_has_no_twins():
    assert UNKNOWN in fit(LETTERS).encode_target(Example("a", "É"))


def test_a_model_that_can_copy_a_character_copies_it():
    tokenizers = fit(LETTERS, copies=True)
    example = Example("Né", "Nés")
    assert tokenizers.output_tokens(tokenizers.encode_target(example)[:-1], example) == ["N", "é", "s"]

    # Copying a letter is of no use where the target is written in phones.
    pronouncer = fit("a b c", target="symbols", copies=True)
    assert ids(pronouncer, "Cáb") == ids(pronouncer, "cab")


@pytest.fixture(scope="module", params=["characters", DECOMPOSED, "bpe", {"kind": "bpe", "keep_spaces": True}, "words"])
def english(request):
    return fit("the quick brown fox jumps over the lazy dog, 1/2 é", request.param)


@settings(max_examples=150)
@given(
    text=st.text(st.one_of(st.sampled_from("aAÉ ßİŉ´¨½ﷺ\u0301\xa0\n"), st.characters()), max_size=10).map(clean_text)
)
def test_any_text_has_a_label_for_each_id(english, text):
    assert len(english.source_labels(Example(text))) == len(ids(english, text))


def fit_sources(sources):
    config = TokensConfig()
    examples = [Example(source, "x") for source in sources]
    return Tokenizers.from_json(config, Tokenizers.fit(config, examples, examples, joint=False).as_json())


TIMES = [f"at {hour:02}:{minute:02}" for hour in range(24) for minute in range(0, 60, 7)]


@pytest.mark.parametrize(
    ("typed", "read"),
    [("at 9:5", "at 09:05"), ("5.3.2024", "05.03.2024"), ("3月5日", "03月05日"), ("2024.3.5", "2024.03.05")]
    + [(text, text) for text in ("3.5 a1 12", ".5", "12,345.5", "1,000,000", "1.000,5", "12:30:45.5", "x,,5")],
)
def test_a_digit_gets_the_leading_zero_that_training_always_had(typed, read):
    tokenizers = fit_sources(TIMES)
    assert "".join(tokenizers.read(typed).tokens) == read
    assert bool(tokenizers.twins(Example(typed))) == (typed != read)


@pytest.mark.parametrize(
    "sources",
    [
        [*TIMES, "at 9"],
        TIMES[:5],
        [*TIMES[:40], *["two cats"] * 1000],
        [f"{number % 100:02}" for number in range(900)],
        [f"${number}.05" for number in range(10, 99)],
    ],
    ids=["both forms", "too few", "prose", "strings of digits", "fractions"],
)
def test_a_digit_stays_where_a_leading_zero_is_no_custom(sources):
    assert fit_sources(sources).read("5").tokens == ["5"]
