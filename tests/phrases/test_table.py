import random
from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
from phrases.toy import numbered, random_sentences

from seqlens.core.links import Links
from seqlens.phrases.config import TableConfig
from seqlens.phrases.table.extraction import DISCONTINUOUS, MONOTONE, SWAP, Bitext, extract_phrase_pairs
from seqlens.phrases.table.moses import moses_text
from seqlens.phrases.table.scoring import build_table

SOURCES, TARGETS = random_sentences(150, 5, 7, seed=1), random_sentences(150, 5, 7, seed=2)
_RNG = random.Random(0)
LINKS = [
    {link for link in product(range(len(source)), range(len(target))) if _RNG.random() < 0.14}
    for source, target in zip(SOURCES, TARGETS, strict=True)
]


def bitext(sources, targets, links):
    return Bitext.of(numbered(sources), numbered(targets), Links.from_sets(links))


def consistent_pairs(longest):
    for row, (source, target, links) in enumerate(zip(SOURCES, TARGETS, LINKS, strict=True)):
        for (a, b), (c, d) in product(combinations(range(len(source) + 1), 2), combinations(range(len(target) + 1), 2)):
            inside = [(a <= i < b, c <= j < d) for i, j in links]
            if max(b - a, d - c) <= longest and (True, True) in inside and all(s == t for s, t in inside):
                yield row, a, b, c, d


def moses_rows(text, config, source_words="abcde", target_words="vwxyz"):
    pieces = moses_text(build_table(text, config), text, source_words, target_words)
    return [[line.split(" ||| ") for line in "".join(file).splitlines()] for file in zip(*pieces, strict=True)]


@pytest.mark.parametrize("longest", [1, 3, 7])
def test_extraction_equals_its_definition(longest):
    text = bitext(SOURCES, TARGETS, LINKS)
    expected = [
        (text.source.starts[row] + a, text.target.starts[row] + c, b - a, d - c)
        for row, a, b, c, d in consistent_pairs(longest)
    ]
    assert len(expected) > 100
    assert sorted(pair[:4] for pair in extract_phrase_pairs(text, longest).tolist()) == sorted(expected)


def test_unsmoothed_probabilities_are_relative_frequencies():
    pairs = [
        (" ".join("abcde"[w] for w in SOURCES[row][a:b]), " ".join("vwxyz"[w] for w in TARGETS[row][c:d]))
        for row, a, b, c, d in consistent_pairs(3)
    ]
    together, sources, targets = Counter(pairs), Counter(s for s, _ in pairs), Counter(t for _, t in pairs)
    rows, _ = moses_rows(bitext(SOURCES, TARGETS, LINKS), TableConfig(longest=3, translations=999, smoothing=False))
    assert sorted((source, target) for source, target, *_ in rows) == sorted(together)
    for source, target, scores, _ in rows:
        expected = [together[source, target] / targets[target], together[source, target] / sources[source]]
        assert [*map(float, scores.split()[::2])] == pytest.approx(expected, rel=1e-4)


def test_smoothing_keeps_some_mass_back_and_pruning_keeps_the_limit():
    text = bitext(SOURCES, TARGETS, LINKS)
    table = build_table(text, TableConfig(longest=3, translations=999))
    sizes = np.diff(table.firsts)
    totals = np.add.reduceat(np.exp(table.scores[:, 2]), table.firsts[:-1][sizes > 0])
    assert totals.max() < 1 and np.exp(table.orientations.reshape(-1, 3)).sum(axis=1) == pytest.approx(1, abs=0.01)
    assert (np.diff(build_table(text, TableConfig(longest=3, translations=2)).firsts) == np.minimum(sizes, 2)).all()


def test_lexical_weights_links_and_escapes_in_the_moses_table():
    text = bitext([[0, 1], [0], [0, 2]], [[0, 1, 2], [3], [0, 4]], [{(0, 0), (1, 1), (1, 2)}, {(0, 0)}, {(0, 0)}])
    rows, orders = moses_rows(text, TableConfig(smoothing=False), ["a", "|||", "c"], ["v", "<w>", "x", "y", "z"])
    table = {(source, target): ([*map(float, scores.split())], links) for source, target, scores, links in rows}
    # w(v|a) = 2/3 and w(<w>|bars) = w(x|bars) = 1/2. The unlinked c and z are the only ones of their sides.
    assert table["a &#124;&#124;&#124;", "v &lt;w&gt; x"] == (pytest.approx([1, 1, 1, 1 / 6], rel=1e-4), "0-0 1-1 1-2")
    assert table["a c", "v"] == (pytest.approx([1 / 3, 1, 1 / 2, 2 / 3], rel=1e-4), "0-0")
    assert [row[:2] for row in orders] == [row[:2] for row in rows] and {len(row[2].split()) for row in orders} == {6}


def test_orientations():
    # The output's order is 0, 2, 1, 4, with a word in it that has no link. Source word 3 has none either.
    text = bitext([[0] * 5], [[0] * 5], [{(0, 0), (2, 1), (1, 3), (4, 4)}])
    assert [pair[4:] for pair in extract_phrase_pairs(text, 1).tolist()] == [
        (MONOTONE, DISCONTINUOUS),
        (SWAP, DISCONTINUOUS),
        (DISCONTINUOUS, SWAP),
        (DISCONTINUOUS, MONOTONE),
    ]
