import json
from dataclasses import replace

import pytest
import torch
from analysis import literal
from analysis.planted import contextual, lexical, make_traces, noise, plant, positional, random_samples, sink

from seqlens.analysis.components import ComponentSums
from seqlens.analysis.habits import Habits
from seqlens.analysis.heads import Missing, analyse_heads
from seqlens.analysis.labels import label
from seqlens.analysis.replay import Replay
from seqlens.analysis.shares import Fits
from seqlens.analysis.sites import join_heads, layers
from seqlens.core.errors import SeqlensError


def flat(shares):
    return [share for row in shares.values() for share in row.values()]


def test_the_nine_terms_and_the_bias_sum_to_the_score():
    [trace] = make_traces(random_samples([noise, noise], 9), batch_size=9, biased=True)
    [layer] = layers(trace, ["cross"])
    fits = []
    for states, tokens in ((layer.attention.queries, layer.query_tokens), (layer.attention.keys, layer.key_tokens)):
        sums = ComponentSums(join_heads(states).shape[-1], folds=2)
        sums.add(join_heads(states), tokens.ids, tokens.mask, torch.arange(9) % 2)
        fits.append(sums.fit([1]))
    rebuilt = Fits(*fits).terms(layer, torch.arange(9)).sum(2) + layer.attention.bias
    torch.testing.assert_close(rebuilt[layer.visible], layer.attention.scores[layer.visible])


@pytest.mark.parametrize("options", [{}, {"biased": True}, {"softmax": False}], ids=str)
def test_both_shares_equal_a_literal_loop(options):
    samples = random_samples([noise, noise], 15, shortest=0)
    for head in analyse_heads(make_traces(samples, **options)):
        expected = literal.shares(samples, head.head, paper=False, **options)
        assert [*flat(head.terms.shares), head.terms.bias_share] == pytest.approx(expected, abs=1e-5)
        expected = literal.shares(samples, head.head, paper=True, **options)
        assert flat(head.terms.paper_shares) == pytest.approx(expected[:9], abs=1e-5)
        assert sum(flat(head.terms.shares)) + head.terms.bias_share == pytest.approx(1)
        assert head.terms.max_error < 1e-5 if options.get("softmax", True) else head.terms.max_error is None


@pytest.mark.parametrize("site", ["encoder", "decoder"])
def test_self_attention_is_measured_by_the_same_code(site):
    samples = [plant([noise], sample.key_tokens, sample.key_tokens) for sample in random_samples([noise], 12)]
    traces = make_traces(samples, site=site)
    assert analyse_heads(traces) == []
    [head] = analyse_heads(traces, [site])
    assert head.site == site and head.terms.max_error < 1e-5
    expected = literal.shares(samples, 0, paper=False, causal=site == "decoder")
    assert flat(head.terms.shares) == pytest.approx(expected[:9], abs=1e-5)


def test_a_constant_added_to_all_keys_moves_only_the_papers_shares():
    samples = random_samples([noise], 40)
    [plain] = analyse_heads(make_traces(samples))
    [shifted] = analyse_heads(make_traces([replace(sample, keys=sample.keys + 3) for sample in samples]))
    assert flat(shifted.terms.shares) == pytest.approx(flat(plain.terms.shares), abs=1e-5)
    assert flat(shifted.terms.paper_shares)[0] > flat(plain.terms.paper_shares)[0] + 0.1


def test_max_error_shows_scores_that_the_terms_do_not_explain():
    traces = make_traces(random_samples([noise], 10), biased=True)
    hidden_bias = [replace(trace, attention=[replace(trace.attention[0], bias=None)]) for trace in traces]
    assert analyse_heads(hidden_bias)[0].terms.max_error > 0.05


def test_planted_heads_are_labelled_right():
    heads = analyse_heads(make_traces(random_samples([positional, lexical, contextual, sink], 600, 6), batch_size=100))
    assert [head.label for head in heads] == ["positional", "lexical", "contextual", "sink"]
    by_position, by_token, _, on_end = heads
    assert by_position.terms.agreement["position"] == 1 and by_position.habits.forward == 1
    assert by_token.terms.agreement["position"] < 0.3 < 0.8 < by_token.terms.agreement["position_and_tokens"]
    assert on_end.habits.on_last > 0.95 and on_end.habits.on_first < 0.01


def test_nine_equal_shares_are_mixed():
    assert label({"position": 1 / 9, "tokens": 3 / 9, "context": 5 / 9}, Habits(0.9, 0.1, 0.1, 1.0, 0.0)) == "mixed"


def test_the_paths_of_a_positional_head_meet_and_give_its_attention():
    [head] = analyse_heads(make_traces(random_samples([positional], 10, 5, 5), biased=True))
    torch.testing.assert_close(head.paths.attention, head.paths.mean_attention)
    torch.testing.assert_close(head.paths.queries, head.paths.keys)


def test_what_the_other_half_lacks_is_counted():
    tokens = [torch.tensor([4, 5]), torch.tensor([4, 6, 6, 5, 7])]
    [head] = analyse_heads(make_traces([plant([noise], torch.tensor([2]), keys) for keys in tokens]))
    assert head.missing_keys == Missing(total=7, tokens=3, positions=3)
    assert head.missing_queries == Missing(total=2, tokens=0, positions=0)


@pytest.mark.parametrize(
    ("count", "length", "options", "reason"),
    [(1, 4, {}, "other examples"), (6, 0, {}, "two keys"), (6, 4, {"bilinear": False}, "not a product")],
)
def test_shares_that_cannot_be_measured_are_null_with_a_reason(count, length, options, reason):
    [head] = analyse_heads(make_traces(random_samples([positional], count, length, length), **options))
    entry = json.loads(json.dumps(head.as_json(), allow_nan=False))
    assert entry["shares"] is entry["bias_share"] is entry["label"] is None
    assert reason in entry["note"]


@pytest.mark.parametrize("length", [1, 500])
def test_two_examples_of_extreme_length_are_measured(length):
    [head] = analyse_heads(make_traces(random_samples([noise], 2, length, length)))
    assert sum(flat(head.terms.shares)) == pytest.approx(1) and head.label != "sink"


def test_states_that_are_not_finite_are_refused():
    samples = [replace(sample, keys=sample.keys * torch.inf) for sample in random_samples([noise], 4)]
    with pytest.raises(SeqlensError, match="not finite"):
        analyse_heads(make_traces(samples))


@pytest.mark.parametrize(("budget", "expected_runs"), [(10**9, 1), (20_000, 2)])
def test_the_model_runs_twice_only_if_its_traces_are_too_large_to_keep(budget, expected_runs):
    traces, runs = make_traces(random_samples([noise], 30)), []

    def run():
        runs.append(1)
        yield from traces

    [head] = analyse_heads(Replay(run, ["cross"], budget))
    assert len(runs) == expected_runs
    assert head.as_json() == analyse_heads(traces)[0].as_json()
