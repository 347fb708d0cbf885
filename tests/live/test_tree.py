import math
from collections import defaultdict

import pytest

from seqlens.core.examples import BeamNode, Candidate, Example
from seqlens.core.predictor import SearchOptions
from seqlens.live.tree import tree_json


def paths_of(nodes):
    paths = []
    for node in nodes:
        paths.append((*(() if node.parent is None else paths[node.parent]), node.token))
    return paths


def by_step(nodes):
    """Return the log-probability of each unfinished hypothesis, by its length and its tokens."""
    steps = defaultdict(dict)
    for node, path in zip(nodes, paths_of(nodes), strict=True):
        if node.text is None:
            steps[len(path)][path] = node.log_prob
    return steps


def assert_endings_are_the_candidates(model, text, beam):
    nodes = model.predictor.search_tree(model.parse([text])[0], SearchOptions(beam))
    candidates = model.search([text], beam=beam, nbest=beam)[0].candidates
    endings = [node for node in nodes if node.text is not None]
    assert endings[0].text == model.predict([text], beam=beam)[0] == candidates[0].text
    assert endings[0].log_prob == pytest.approx(candidates[0].log_prob, abs=1e-3)
    assert max(map(len, by_step(nodes).values())) == beam
    for index, node in enumerate(nodes):
        assert node.parent is None or (node.parent < index and node.log_prob <= nodes[node.parent].log_prob + 1e-6)
    return nodes


@pytest.mark.parametrize("beam", [1, 4])
def test_the_tree_ends_in_the_output_of_the_search(trained, beam):
    assert_endings_are_the_candidates(trained, "abcde", beam)


def test_each_step_holds_the_likeliest_extensions_of_the_step_before(trained):
    predictor = trained.predictor
    steps = by_step(predictor.search_tree(Example("abcd"), SearchOptions(3)))
    beam = [()]
    for length in sorted(steps):
        extended = [(*path, token) for path in beam for token in predictor.tokenizers.target.vocabulary]
        scored = predictor.token_log_probs([Example("abcd", "".join(path)) for path in extended])
        totals = {path: sum(log_probs[:-1]) for path, log_probs in zip(extended, scored, strict=True)}
        beam = sorted(totals, key=totals.get, reverse=True)[:3]
        assert steps[length] == pytest.approx({path: totals[path] for path in beam}, abs=1e-3)
    assert len(steps) >= 4


def test_the_tree_of_a_language_model_starts_with_its_prompt(stored):
    nodes = assert_endings_are_the_candidates(stored("language-model"), "the cat", 3)
    assert list(by_step(nodes)[2]) == [("the", "cat")]


@pytest.mark.parametrize("family", ["t5", "gpt2"])
@pytest.mark.parametrize("beam", [1, 3])
def test_a_pretrained_model_gives_the_beam_of_the_library(pretrained, family, beam):
    model = pretrained(family)
    nodes = model.predictor.search_tree(Example("a dog runs"), SearchOptions(beam))
    candidates = model.search(["a dog runs"], beam=beam, nbest=beam)[0].candidates
    endings = [node for node in nodes if node.text is not None]
    assert [ending.text for ending in endings] == [candidate.text for candidate in candidates]
    assert max(map(len, by_step(nodes).values())) == beam

    path = [endings[0]]
    while path[0].parent is not None:
        path.insert(0, nodes[path[0].parent])
    best = candidates[0]
    before = [0.0, *(node.log_prob for node in path)]
    steps = [(node.token, math.exp(node.log_prob - earlier)) for node, earlier in zip(path, before, strict=False)]
    special = model.predictor.tokenizer.all_special_tokens
    ordinary = [(token, probability) for token, probability in steps if token not in special or token in best.tokens]
    assert [token for token, _ in ordinary] == best.tokens
    assert [probability for _, probability in ordinary] == pytest.approx(best.confidences, abs=1e-3)


def candidate(text, log_prob):
    return Candidate(text, log_prob, log_prob, [], [], None, truncated=False)


def test_each_node_has_the_fate_of_its_best_descendant():
    nodes = [
        *(BeamNode(None, token, -1) for token in "abc"),
        BeamNode(0, "x", -2),
        BeamNode(0, "y", -3),
        BeamNode(3, "end", -2, "ax"),
        BeamNode(1, "end", -4, "b"),
    ]
    tree = tree_json(nodes, candidate("ax", -2))
    fates = ["output", "finished", "pruned", "output", "open", "output", "finished"]
    assert [node["fate"] for node in tree["nodes"]] == fates and not tree["isReranked"]
    assert tree_json(nodes, candidate("b", -4))["isReranked"]
    assert not tree_json(nodes, candidate("z", -9))["hasOutput"]


def test_a_huge_tree_keeps_its_first_steps():
    nodes = [BeamNode(index - 10 if index >= 10 else None, "a", -index) for index in range(5000)]
    tree = tree_json(nodes, candidate("a", 0))
    assert (tree["steps"], tree["shownSteps"], len(tree["nodes"])) == (500, 120, 1200)
