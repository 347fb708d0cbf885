"""The rules of the beam search, against enumeration of every output of a random model."""

from itertools import product

import numpy as np
import pytest

from seqlens.core.constants import END, PAD, START, UNKNOWN
from seqlens.search.beam import beam_search
from seqlens.search.decoding import NextTokens
from seqlens.search.terms import Term, TermRule, WordEdges

A, B, C = TOKENS = (4, 5, 6)
BANNED = (PAD, UNKNOWN, START)
LIMIT = 5
WIDE = 2 * 3 ** (LIMIT + 1)  # with room for every ending and every extension
NO_EDGES = WordEdges(frozenset(), frozenset())


def log_probs_after(example, tokens, ending=-2.0):
    logits = np.random.default_rng([example, len(tokens), *tokens]).uniform(-1, 1, 7)
    logits[END] += ending
    return logits - np.log(np.exp(logits).sum())


class RandomModel:
    """Its next token depends on all that went before. At step t it attends to source position t."""

    def __init__(self, examples, log_probs=log_probs_after):
        self.rows = [(example, ()) for example in range(examples)]
        self.log_probs = log_probs

    def step(self, tokens, position):
        if position:
            self.rows = [(example, (*old, new)) for (example, old), new in zip(self.rows, tokens.tolist(), strict=True)]
        return NextTokens(np.array([self.log_probs(*row) for row in self.rows]), [position] * len(self.rows))

    def keep_hypotheses(self, rows):
        self.rows = [self.rows[row] for row in rows]

    def keep_examples(self, examples):
        pass


def total(example, output):
    return sum(log_probs_after(example, output[:step])[token] for step, token in enumerate([*output, END]))


def best_allowed(example, is_allowed, count=3):
    outputs = [output for length in range(LIMIT + 1) for output in product(TOKENS, repeat=length)]
    return sorted(filter(is_allowed, outputs), key=lambda output: -total(example, output))[:count]


def search(examples=2, beam=WIDE, nbest=3, limit=LIMIT, model=None, **rules):
    found = beam_search(
        model or RandomModel(examples), [limit] * examples, beam=beam, nbest=nbest, banned=BANNED, **rules
    )
    if model is None:
        for example, hypotheses in enumerate(found):
            assert [each.log_prob for each in hypotheses] == pytest.approx(
                [total(example, h.tokens) for h in hypotheses]
            )
    return [[tuple(each.tokens) for each in hypotheses] for hypotheses in found]


def repeats(output, size):
    runs = [output[start : start + size] for start in range(len(output) - size + 1)]
    return len(set(runs)) < len(runs)


def holds(output, terms, edges=NO_EDGES, taken=frozenset()):
    """Whether each term has a place of its own in the output, as whole words."""
    if not terms:
        return True

    def is_edge(at):
        return not (0 < at < len(output) and output[at - 1] in edges[0] and output[at] in edges[1])

    return any(
        holds(output, terms[1:], edges, taken | set(range(start, start + len(ids))))
        for ids in terms[0].spellings
        for start in range(len(output))
        if output[start : start + len(ids)] == ids
        and taken.isdisjoint(range(start, start + len(ids)))
        and is_edge(start)
        and is_edge(start + len(ids))
    )


@pytest.mark.parametrize(("size", "least"), [(1, 2), (2, 4), (2, 5), (3, 5), (0, 3)])
def test_no_repeat_and_min_length_give_the_best_outputs_that_keep_them(size, least):
    def is_allowed(output):
        return len(output) >= least and not (size and repeats(output, size))

    assert search(no_repeat=size, min_length=least) == [best_allowed(example, is_allowed) for example in range(2)]


@pytest.mark.parametrize("beam", [1, 2, 4])
def test_a_narrow_beam_keeps_the_rules_in_any_batch(beam):
    found = search(9, beam, 1, limit=8, no_repeat=2, min_length=6)
    assert all(len(output) >= 6 and not repeats(output, 2) for outputs in found for output in outputs)
    assert sum(map(len, found)) >= 7
    assert search(1, beam, 1, limit=8, no_repeat=2, min_length=6) == found[:1]


def test_rules_that_nothing_can_keep_give_no_output():
    assert search(no_repeat=1, min_length=4) == [[], []]


TERMS = {
    "one token": [Term(((B,),))],
    "a phrase": [Term(((C, A, B),))],
    "a phrase that begins within itself": [Term(((A, A, B),))],
    "alternatives": [Term(((C, C), (B, A, B)))],
    "alternatives that begin alike": [Term(((C,), (C, B)))],
    "two terms": [Term(((A, B),)), Term(((C,),))],
    "a term twice": [Term(((C,),)), Term(((C,),))],
}


@pytest.mark.parametrize("name", TERMS)
@pytest.mark.parametrize("edges", [NO_EDGES, WordEdges(frozenset(TOKENS), frozenset([B]))], ids=["apart", "subwords"])
def test_terms_give_the_best_outputs_that_hold_them(name, edges):
    terms = TERMS[name]
    expected = [best_allowed(example, lambda output: holds(output, terms, edges), 8) for example in range(2)]
    assert expected[0]
    assert search(nbest=8, terms=TermRule([terms] * 2, edges)) == expected


@pytest.mark.parametrize("beam", [1, 2, 5])
def test_a_narrow_beam_holds_each_examples_own_terms(beam):
    terms = list(TERMS.values())
    found = search(len(terms), beam, beam, limit=7, terms=TermRule(terms, NO_EDGES))
    assert all(outputs and all(holds(each, own) for each in outputs) for outputs, own in zip(found, terms, strict=True))


def shunning_c(ending):
    def log_probs(example, tokens):
        values = log_probs_after(example, tokens, ending(tokens))
        values[C] = -30 + len(tokens)
        return values

    return log_probs


def test_an_unlikely_term_is_written_where_the_model_attends_to_its_source():
    def place(positions):
        rule = TermRule([[Term(((C,),), frozenset(positions))]], NO_EDGES)
        [[output]] = search(1, 10, 1, model=RandomModel(1, shunning_c(lambda tokens: -2)), terms=rule)
        return output.index(C)

    assert [place([position]) for position in range(4)] == [0, 1, 2, 3]


def test_a_term_with_a_place_is_not_written_after_the_end():
    def found(positions):
        model = RandomModel(1, shunning_c(lambda tokens: 5 if len(tokens) == 2 else -2))
        return search(1, 10, 1, model=model, terms=TermRule([[Term(((C,),), frozenset(positions))]], NO_EDGES))

    assert found([3]) == [[]]
    assert C in found([])[0][0]
