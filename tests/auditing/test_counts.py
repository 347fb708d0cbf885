"""The models that leave a block out, against models that never saw it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlens.auditing.counts import Counts
from seqlens.auditing.ngrams import NgramModel
from seqlens.auditing.translation import Grid, TranslationTable
from seqlens.auditing.units import TextUnits
from seqlens.data.tokens.spaced import Symbols
from seqlens.phrases.sentences import Vocabulary

OCCURRENCES = st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 2)), min_size=1)


@given(OCCURRENCES, OCCURRENCES)
def test_counts_leave_a_block_out(counted, asked):
    found = Counts(*np.array(counted).T).without(*np.array(asked).T)
    assert found.tolist() == [sum(key == own and block != at for own, at in counted) for key, block in asked]


@given(st.lists(st.text("abc", max_size=5), min_size=1, max_size=6), st.text("abc", max_size=5))
def test_an_ngram_model_judges_a_row_as_if_it_had_never_seen_it(others, text):
    vocabulary = Vocabulary()
    others = ["abc", *others]

    def encoded(texts):
        return vocabulary.encode([*each, ""] for each in texts)

    with_it = NgramModel(encoded([*others, text]), np.array([0] * len(others) + [1]), (1, 2))
    without = NgramModel(encoded(others), np.zeros(len(others), int), (1, 2))
    asked = (encoded([text]), np.array([1]))
    assert with_it.log_probs(*asked) == pytest.approx(without.log_probs(*asked))


@pytest.mark.parametrize("direction", [1, -1])
def test_the_table_finds_the_order_and_learns_nothing_from_the_judged_row(direction):
    rng = np.random.default_rng(0)
    sources = [*rng.integers(20, size=(300, 6)).astype(str).tolist(), ["1", "rare", "2"]]
    vocabulary = Vocabulary()
    source = vocabulary.encode(sources)
    target = vocabulary.encode([f"{word}!" for word in words[::direction]] for words in sources)
    blocks = np.arange(len(sources))
    table = TranslationTable(source, target, blocks)
    _, explained = table.explain(source, target, blocks, Grid.of(source, target))
    assert table.tension * direction > 4
    assert explained.linked[-2] == 0 and explained.linked[[-3, -1]].min() > 0.8


@pytest.mark.parametrize(
    ("edit", "wanted"),
    [((1, 2, ["X"]), "a  X\nc"), ((0, 1, []), "b\nc"), ((3, 3, ["X"]), "a  b\nc X"), ((0, 0, ["X"]), "X a  b\nc")],
)
def test_an_edit_of_a_word_keeps_the_spacing_elsewhere(edit, wanted):
    assert TextUnits(Symbols(), by_words=True).edited("a  b\nc", *edit) == wanted
