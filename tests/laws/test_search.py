from itertools import product

import pytest
import torch
from networks import FIRST_TOKEN, SOURCES, VOCABULARY, batch_of, every_variant, search_batch, tiny_network

from seqlens.core.constants import END, PAD, START, UNKNOWN
from seqlens.core.hooks import Hooks
from seqlens.inference.recorder import Recorder
from seqlens.nn.attention import WEIGHTINGS, Weighting, WeightingConfig
from seqlens.search.ensemble import Ensemble

BANNED = (PAD, UNKNOWN, START)
LIMITS = [6, 2, 4, 5]


def search(model, sources=SOURCES, limits=LIMITS, **options):
    return search_batch(model, batch_of(sources), torch.tensor(limits), banned=BANNED, **options)


def check_against_forcing(network):
    found = search(network, beam=3, nbest=3, length_penalty=1.0)
    assert [len(hypotheses) for hypotheses in found] == [3] * len(SOURCES)
    sources = [source for source in SOURCES for _ in range(3)]
    hypotheses = [hypothesis for each in found for hypothesis in each]
    batch = batch_of(sources, [[*hypothesis.tokens, END] for hypothesis in hypotheses])
    forced = network.target_log_probs(batch, Hooks(recorder := Recorder()))
    cross = [site for site in recorder.attention() if site.site == "cross"]
    for row, (hypothesis, log_probs) in enumerate(zip(hypotheses, forced, strict=True)):
        length = len(hypothesis.tokens)
        assert hypothesis.log_prob == pytest.approx(log_probs.sum().item(), abs=1e-4)
        assert hypothesis.score == pytest.approx(hypothesis.log_prob / (length + 1), abs=1e-5)
        assert hypothesis.token_log_probs == pytest.approx(log_probs[:length].tolist(), abs=1e-4)
        if not cross:
            assert hypothesis.source_positions is None
            continue
        weights = cross[-1].weights[row].mean(dim=0)
        pointed = weights[range(length), hypothesis.source_positions]
        assert pointed.tolist() == pytest.approx(weights[:length].max(dim=1).values.tolist(), abs=1e-5)


@every_variant
def test_a_hypothesis_has_the_score_and_the_attention_that_forcing_it_gives(variant):
    check_against_forcing(tiny_network(*variant))


@every_variant
@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_wide_beam_equals_exhaustive_search(variant, penalty):
    network, limits = tiny_network(*variant), [3, 2]
    found = search(network, SOURCES[:2], limits, beam=64, nbest=5, length_penalty=penalty)
    for source, limit, hypotheses in zip(SOURCES, limits, found, strict=False):
        outputs = [list(each) for n in range(limit + 1) for each in product(range(FIRST_TOKEN, VOCABULARY), repeat=n)]
        totals = network.target_log_probs(batch_of([source] * len(outputs), [[*each, END] for each in outputs])).sum(1)
        scores = [total / (len(each) + 1) ** penalty for total, each in zip(totals.tolist(), outputs, strict=True)]
        best = sorted(zip(scores, outputs, strict=True), reverse=True)[:5]
        if network.config.output.kind == "label":  # which has no other outputs
            best = [each for each in best if len(each[1]) == 1]
        assert [hypothesis.tokens for hypothesis in hypotheses] == [output for _, output in best]


@every_variant
def test_an_output_is_the_same_alone_and_in_a_batch(variant):
    network = tiny_network(*variant)
    together = search(network, beam=2, nbest=2, length_penalty=1.0)
    for source, limit, hypotheses in zip(SOURCES, LIMITS, together, strict=True):
        (alone,) = search(network, [source], [limit], beam=2, nbest=2, length_penalty=1.0)
        assert [each.tokens for each in alone] == [each.tokens for each in hypotheses]


@pytest.mark.parametrize("preset", ["lstm", "transformer"])
def test_a_beam_of_one_takes_the_likeliest_token_at_each_step(preset):
    network = tiny_network(preset)
    for source, limit, (hypothesis,) in zip(SOURCES, LIMITS, search(network, length_penalty=1.0), strict=True):
        log_probs = network.output.log_probs(network.read(batch_of([source], [[*hypothesis.tokens, END]])))[0]
        likeliest = log_probs.index_fill(1, torch.tensor(BANNED), -torch.inf).argmax(dim=1).tolist()
        assert likeliest[:-1] == hypothesis.tokens
        assert hypothesis.truncated == (likeliest[-1] != END)
        assert len(hypothesis.tokens) == limit or not hypothesis.truncated


def test_an_output_that_never_ends_is_cut_at_its_own_limit_and_marked():
    network = tiny_network("lstm")
    network.output.bias.data[END] = -30
    found = [best for (best,) in search(network, beam=2, length_penalty=1.0)]
    assert [(len(best.tokens), best.truncated) for best in found] == [(limit, True) for limit in LIMITS]


def test_fewer_outputs_than_asked_for_give_a_short_list():
    (found,) = search(tiny_network("lstm"), SOURCES[:1], [1], beam=20, nbest=20)
    assert sorted(hypothesis.tokens for hypothesis in found) == [[], [4], [5], [6]]


def test_an_ensemble_averages_probabilities():
    members = [tiny_network("lstm"), tiny_network("transformer")]
    for source, (best,) in zip(SOURCES, search(Ensemble(members), beam=3, length_penalty=1.0), strict=True):
        batch = batch_of([source], [[*best.tokens, END]])
        mean = sum(member.target_log_probs(batch).exp() for member in members) / 2
        assert best.log_prob == pytest.approx(mean.log().sum().item(), abs=1e-4)


class Weary(Weighting):
    """Shuns the keys that it has attended to, so it needs a state of its own."""

    def forward(self, logits, inputs, state):
        seen, rows = 0 if state is None else state, []
        for row in logits.masked_fill(~inputs.mask, -torch.inf).split(1, dim=2):
            rows.append((row - 3 * seen).softmax(dim=-1))
            seen = seen + rows[-1]
        return torch.cat(rows, dim=2), seen


class WearyConfig(WeightingConfig):
    kind: str = "weary"

    def build(self, heads, query_width):
        return Weary()


@pytest.mark.parametrize("preset", ["lstm", "transformer"])
def test_a_new_part_with_a_state_works_in_a_beam(preset, monkeypatch):
    monkeypatch.setattr(WEIGHTINGS, "_kinds", dict(WEIGHTINGS._kinds))
    WEIGHTINGS.register(WearyConfig)
    check_against_forcing(tiny_network(preset, {"attention.weighting": "weary"}))
