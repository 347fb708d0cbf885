import pytest
from hypothesis import given, strategies

from seqlens.core.examples import Example
from seqlens.phrases.config import PhraseTokensConfig
from seqlens.phrases.escaping import escape, unescape
from seqlens.phrases.text.punctuation import reordering_constraints
from seqlens.phrases.text.tokenizer import PhraseTokenizer
from seqlens.phrases.text.tokens import choose_units, tokenize


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("The woman's t-shirt doesn't fit.", "The woman 's t-shirt doesn 't fit ."),
        ("« L’eau, jusqu'à 3,5 % ! »", "« L’ eau , jusqu' à 3,5 % ! »"),
        ('"See https://a.org/b?c=1 (or a@b.org)..."', '" See https://a.org/b?c=1 ( or a@b.org ) ... "'),
        ("a|||b <s>", "a ||| b < s >"),
        ("犬が好き。OK", "犬 が 好 き 。 OK"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया ।"),
    ],
)
def test_words(text, tokens):
    assert tokenize(text, "words") == tokens.split()


@given(strategies.text("aé1 \t\u00a0\u3000\x1c\x85\u0301\u200d'’\"&#;|<>-.,:/@犬😀"))
def test_splitting_loses_nothing_but_spaces_and_escaping_nothing_at_all(text):
    assert "".join(tokenize(text, "words")) == "".join(text.split())
    for token in [*tokenize(text, "words"), *tokenize(text, "symbols"), *text]:
        assert (
            unescape(escape(token)) == token and escape(token).split() == [escape(token)] and "|" not in escape(token)
        )


@pytest.mark.parametrize(
    "texts",
    [
        [
            'The man said: "no, thanks" (twice).',
            "Is the man's dog in Paris? The dog is!",
            "Paris has 3.5% of the dogs.",
        ],
        ["L'homme dit\u00a0: «\u00a0non\u00a0»\u00a0!", "Et l'homme de M. Dupont\u00a0? Il dort, et il rêve."],
        ["Non. Il dit que non, etc. et il dort.", "Oui. Et puis non."],
        ["犬が好きです。", "猫は、寝ています。"],
        ["all is lower case .", "and tokenised , too ."],
    ],
)
def test_case_and_spacing_come_back(texts):
    tokenizer = PhraseTokenizer.learn(
        [Example("A source.", text) for text in texts], PhraseTokensConfig(source="words", target="words")
    )
    for text in texts:
        tokens = tokenizer.target_tokens(text)
        assert tokenizer.detokenize(tokens, "A source.", ["A", "source", "."], [None] * len(tokens))[1] == text


def test_only_capitals_that_are_owed_to_the_place_are_taken_off():
    examples = [Example("See it.", "The cat is in Paris."), Example("See it.", "Paris has the cat.")]
    tokenizer = PhraseTokenizer.learn(examples, PhraseTokensConfig(target="words"))
    assert [tokenizer.target_tokens(text) for text in ("The cat", "Paris is", "THE PARIS CAT")] == [
        ["the", "cat"],
        ["Paris", "is"],
        ["the", "Paris", "cat"],
    ]


def test_marks_are_walls_and_a_short_quotation_is_tied():
    tokens = tokenize('A "big hit" hat, he said: (so it was, then). It\'s 3.5', "words")
    assert "".join("-|+"[constraint] for constraint in reordering_constraints(tokens)) == "--+++----||-----||---"


def test_units_follow_from_the_data():
    assert choose_units([f"word{number}" for number in range(100)]) == "characters"
    assert choose_units(["HH AH L OW", "L OW L AH"] * 50) == "symbols"
    assert choose_units(["The dog runs.", "A cat sits."] * 50) == "words"
