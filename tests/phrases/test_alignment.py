import math
from collections import Counter, defaultdict
from itertools import pairwise, product

import numpy as np
import pytest
from phrases.toy import numbered, random_sentences, shuffled_pairs

import seqlens
from seqlens.phrases.alignment import grid as grid_module
from seqlens.phrases.alignment.em import MAX_LENGTH, Parameters, Stage, em_step
from seqlens.phrases.alignment.grid import Grid
from seqlens.phrases.alignment.links import CHOSEN, FORWARD, REVERSE, grow_diag_final_and
from seqlens.phrases.alignment.posteriors import Trellis, hmm_posteriors, ibm_posteriors

EMPTY = 0.1
MODEL_1 = Stage(hmm=False, tension=0.0, null_prob=EMPTY, agreement=False)
SOURCES, TARGETS = random_sentences(60, 12, 6, seed=1), random_sentences(60, 15, 7, seed=2)


def run_em(stage, rounds):
    grid = Grid.of(numbered(SOURCES), numbered(TARGETS))
    parameters, likelihoods = Parameters.uniform(grid), []
    for _ in range(rounds):
        parameters, likelihood = em_step(grid, parameters, stage)
        likelihoods.append(likelihood)
    return grid, parameters, np.array(likelihoods)


@pytest.mark.parametrize("tension", [0.0, 4.0], ids=["model 1", "model 2"])
def test_em_never_lowers_the_likelihood(tension):
    likelihoods = run_em(MODEL_1._replace(tension=tension), 25)[2]
    assert (np.diff(likelihoods, axis=0) > -1e-4).all()
    assert (likelihoods[-1] > likelihoods[1] + 10).all()


def test_model_1_equals_a_plain_implementation():
    table = defaultdict(lambda: 1.0)
    for _ in range(3):
        counts, totals = Counter(), Counter()
        for source, target in zip(SOURCES, TARGETS, strict=True):
            for word in target:
                chances = [(s, table[s, word] * (1 - EMPTY) / len(source)) for s in source]
                chances.append((None, table[None, word] * EMPTY))
                for s, chance in chances:
                    counts[s, word] += (share := chance / sum(each for _, each in chances))
                    totals[s] += share
        table = {pair: count / totals[pair[0]] for pair, count in counts.items()}
    grid, parameters, _ = run_em(MODEL_1, 3)
    expected = [table[pair] for pair in zip(grid.pair_source, grid.pair_target, strict=True)]
    assert parameters.translation[:, 0] == pytest.approx(expected, rel=1e-4)


def diagonal_prior(links, given, jumps):
    total = 1.0
    for j, i in enumerate(links):
        closeness = [math.exp(-3 * abs((k + 0.5) / given - (j + 0.5) / len(links))) for k in range(given)]
        total *= EMPTY if i == given else (1 - EMPTY) * closeness[i] / sum(closeness)
    return total


def jump_prior(links, given, jumps):
    linked = [-1, *(i for i in links if i < given)]
    total = EMPTY ** (len(links) + 1 - len(linked)) * jumps[MAX_LENGTH + given - linked[-1] - 1]
    for last, i in pairwise(linked):
        total *= (
            (1 - EMPTY) * jumps[MAX_LENGTH + i - last - 1] / sum(jumps[MAX_LENGTH + k - last - 1] for k in range(given))
        )
    return total


@pytest.mark.parametrize("prior", [diagonal_prior, jump_prior])
@pytest.mark.parametrize(("written", "given"), [(1, 1), (4, 3), (2, 5)])
def test_posteriors_equal_enumeration(prior, written, given):
    rng = np.random.default_rng(0)
    table, jumps = (
        rng.uniform(0.05, 1, size).astype(np.float32) for size in ((written, given + 1), 2 * MAX_LENGTH + 1)
    )
    expected, expected_jumps, jump_counts = np.zeros(table.shape), np.zeros(len(jumps)), np.zeros_like(jumps)
    for links in product(range(given + 1), repeat=written):
        probability = prior(links, given, jumps) * table[range(written), links].prod()
        expected[range(written), links] += probability
        np.add.at(expected_jumps, MAX_LENGTH - 1 + np.diff([-1, *(i for i in links if i < given), given]), probability)
    total = expected[0].sum()
    if prior is jump_prior:
        likelihood = hmm_posteriors(table, written, given, jumps, EMPTY, Trellis.allocate(5), jump_counts)
        assert jump_counts == pytest.approx(expected_jumps / total, abs=1e-5)
    else:
        likelihood = ibm_posteriors(table, written, given, 3.0, EMPTY)
    assert likelihood == pytest.approx(math.log(total), abs=1e-4)
    assert table == pytest.approx(expected / total, abs=1e-5)


def test_grow_diag_final_and():
    both, forward, reverse = {(0, 0), (1, 1)}, {(1, 2), (0, 1), (4, 5), (4, 0)}, {(2, 3), (4, 6)}
    marks = np.zeros((5, 7), np.uint8)
    for links, mark in ((both, FORWARD | REVERSE | CHOSEN), (forward, FORWARD), (reverse, REVERSE)):
        marks[*zip(*links, strict=True)] = mark
    grow_diag_final_and(marks.ravel(), 5, 7, np.zeros((2, 7), np.uint8))
    # 1-2 and then 2-3 grow; 0-1 has both words taken; of the far ones only 4-5 comes while both its words are free.
    assert {*map(tuple, np.argwhere(marks & CHOSEN))} == both | {(1, 2), (2, 3), (4, 5)}


@pytest.mark.parametrize(
    "settings",
    [
        {"model1": 5, "model2": 0, "hmm": 0},
        {"hmm": 0},
        {"agreement": False},
        {"symmetrize": "intersection"},
        {"symmetrize": "grow-diag-final-and"},
        {},
    ],
    ids=str,
)
def test_each_model_finds_planted_links(settings):
    pairs, planted = shuffled_pairs(400)
    found = seqlens.align(pairs, settings={"alignment": settings}).links
    assert sum(ours == theirs for ours, theirs in zip(found, planted, strict=True)) >= 396


def test_a_word_seen_once_is_linked_to_its_own_spelling():
    pairs = [("s1 Oslo 1984 s2", "t1 1984 Oslo t2"), *shuffled_pairs(100)[0]]
    assert seqlens.align(pairs).links[0] == [(0, 0), (1, 2), (2, 1), (3, 3)]
    assert (1, 2) not in seqlens.align(pairs, settings={"alignment.alike": 1}).links[0]


def test_the_ways_to_symmetrize_nest():
    pairs = [(" ".join(map(str, s)), " ".join(f"t{w}" for w in t)) for s, t in zip(SOURCES, TARGETS, strict=True)]
    found = {
        way: {(row, *link) for row, links in enumerate(seqlens.align(pairs, symmetrize=way).links) for link in links}
        for way in ("forward", "reverse", "intersection", "grow-diag-final-and", "union")
    }
    assert found["intersection"] == found["forward"] & found["reverse"]
    assert found["intersection"] < found["grow-diag-final-and"] <= found["union"] == found["forward"] | found["reverse"]


def test_the_number_of_threads_changes_nothing(monkeypatch):
    monkeypatch.setattr(grid_module, "_CELLS_PER_BATCH", 50)
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        results.append(run_em(Stage(True, 0.0, EMPTY, True), 3)[1])
    assert all(map(np.array_equal, *results))


def test_a_very_long_pair_gets_links_too():
    pairs, _ = shuffled_pairs(300)
    words = [word for sentence in random_sentences(500, 40, 9, seed=3) for word in sentence]
    long = (" ".join(f"s{word}" for word in words), " ".join(f"t{word}" for word in words))
    *_, even, lopsided = seqlens.align([*pairs, long, (long[0], "t1")]).links
    assert even == [(index, index) for index in range(len(words))]
    assert all(target == 0 for _, target in lopsided)
