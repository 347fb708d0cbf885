import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from seqlens.core.constants import END, SPECIAL_LABELS, UNKNOWN
from seqlens.core.examples import Example
from seqlens.data.readers import clean_text
from seqlens.data.tokens import Tokenizers
from seqlens.data.tokens.config import SEGMENTERS, TokensConfig

ODD = ["null", "NA", "007", "#", '"', "<unk>", "</s>", "<s>", "@@", "▁", "▅", "\u2028", "\x85", "\f", "\t", "\n", "\0"]
ODD += ["\xa0", "\ufdd0", "\ufffd", "한국", "é", "ẹ́", "ɑ̃", "😀", "l'eau", "(a)", ", ", *SPECIAL_LABELS]
pieces = st.one_of(st.sampled_from([*ODD, " ", " ", "a", "b"]), st.characters(codec="utf-8"))
texts = st.lists(pieces, min_size=1, max_size=8).map(lambda parts: clean_text("".join(parts))).filter(bool)
raw_texts = st.lists(st.one_of(pieces, st.sampled_from([" ", "     ", "7", "٣"])), min_size=1, max_size=8).map("".join)
KINDS = [*(kind for kind in SEGMENTERS if len(SEGMENTERS[kind].sides) == 2), {"kind": "characters", "decompose": True}]


def fit(kind, examples, joint=False):
    config = TokensConfig(source=kind, target=kind)
    tokenizers = Tokenizers.fit(config, examples, examples, joint)
    return Tokenizers.from_json(config, json.loads(json.dumps(tokenizers.as_json(), ensure_ascii=False).encode()))


@pytest.mark.parametrize("kind", KINDS, ids=str)
@settings(max_examples=60)
@given(st.lists(texts, min_size=1, max_size=6), st.booleans())
@example([f"a{odd}b {odd}x" for odd in ODD], False)
def test_training_text_survives_tokenising_saving_and_loading(kind, corpus, joint):
    tokenizers = fit(kind, [Example(text, text) for text in corpus], joint)
    for text in corpus:
        ids = tokenizers.target.encode(text)
        assert min(ids) > END
        spaced = text if tokenizers.target.config.units == "characters" else " ".join(filter(None, text.split(" ")))
        assert tokenizers.target.decode(ids) == spaced


@pytest.mark.parametrize("kind", ["symbols", "words", "bpe"])
@settings(max_examples=60)
@given(st.lists(raw_texts, min_size=1, max_size=6), st.booleans(), st.booleans())
@example([" a  1 ", "b\n     \t2٣ ,  x", "   "], True, True)
def test_kept_spaces_and_split_digits_survive(kind, corpus, keep_spaces, split_digits):
    config = {"kind": kind, "keep_spaces": keep_spaces, "split_digits": split_digits}
    target = fit(config, [Example("a", text) for text in ["a", *corpus]]).target
    for text in corpus:
        spaced = text if keep_spaces else " ".join(filter(None, text.split(" ")))
        assert target.decode(target.encode(text)) == spaced


@pytest.mark.parametrize("kind", ["symbols", "words", "bpe"])
def test_a_depth_of_indentation_that_training_never_showed_is_made_of_known_tokens(kind):
    target = fit({"kind": kind, "keep_spaces": True}, [Example("x", "a\n  b")]).target
    for depth in range(1, 14):
        text = "a\n" + " " * 2 * depth + "b"
        assert target.decode(target.encode(text)) == text


@pytest.mark.parametrize("kind", ["symbols", "words", "bpe"])
def test_each_digit_of_any_script_is_a_token(kind):
    source = fit({"kind": kind, "split_digits": True}, [Example("in 2024 or ٢٠٢٤ at 12h", "x")] * 50).source
    tokens = source.segmenter.split("in 2024 or ٢٠٢٤ at 12h")
    assert [token for token in tokens if any(map(str.isdigit, token))] == list("2024٢٠٢٤12")


@settings(max_examples=100)
@given(texts)
def test_subwords_of_unseen_text_join_up_again(text):
    segmenter = fit("bpe", [Example("a ab abba", "b ba")]).source.segmenter
    assert segmenter.join(segmenter.split(text)) == " ".join(filter(None, text.split(" ")))


def test_subwords_merge_what_is_common_and_spell_out_the_rest():
    tokenizers = fit({"kind": "bpe", "size": 20}, [Example("the cat sat", "x")] * 50 + [Example("a chest", "x")])
    assert tokenizers.source.labels("the cat") == ["▁the", "▁cat"]
    assert UNKNOWN not in tokenizers.source.encode("teaches")


def test_words_are_split_from_punctuation():
    tokenizers = fit("words", [Example("Well, l'eau (froide).", "x")])
    assert tokenizers.source.labels("Well, l'eau (froide).") == ["Well", ",", "l", "'", "eau", "(", "froide", ")", "."]


def test_a_feature_is_not_the_letter_that_spells_it():
    tokenizers = fit("characters", [Example("N", "n", "N;ACC")])
    letter, tag, case, unseen, end = tokenizers.encode_source(Example("N", None, "N;ACC;PL"))
    assert len({letter, tag, case}) == 3
    assert (unseen, end) == (UNKNOWN, END)


def test_the_unknown_token_is_output_only_where_the_vocabulary_was_cut():
    examples = [Example("x", "a a b b c")]
    assert UNKNOWN in fit("symbols", examples).never_output
    cut = fit({"kind": "symbols", "max_vocabulary": 2}, examples)
    assert UNKNOWN not in cut.never_output
    assert cut.target.decode(cut.target.encode("b c a")) == "b ⟨unk⟩ a"
