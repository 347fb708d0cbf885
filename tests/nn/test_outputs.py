"""The output layers against their equations, and what they learn from the corpus."""

import heapq
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from networks import SOURCES, TARGETS, VOCABULARY, batch_of, gradient_of, search_batch, tiny_config, tiny_network
from torch.testing import assert_close

from seqlens.core.batch import LocalVocabulary
from seqlens.core.constants import END, PAD, START, UNKNOWN
from seqlens.core.errors import SeqlensError
from seqlens.core.hooks import Hooks
from seqlens.inference.recorder import Recorder
from seqlens.models.network import Network
from seqlens.nn.outputs.hierarchical import huffman_tree
from seqlens.training.config import TrainingConfig
from seqlens.training.optimizers import Optimizer

BATCH = batch_of(SOURCES, TARGETS)
CLOSE = {"atol": 2e-5, "rtol": 1e-4}
NEW = VOCABULARY  # plus a source position: a token that can only be copied
COPYING = batch_of([[4, NEW + 1, 4, NEW + 1, END], [NEW, 5, END]], [[NEW + 1, 4, 6, END], [5, NEW, END]])


@pytest.mark.parametrize("size", [2, 3, 50])
def test_the_tree_is_as_short_as_a_huffman_code(size):
    counts = np.random.default_rng(size).zipf(1.5, size).astype(float)
    tokens, forks = huffman_tree(counts)
    assert sorted([*tokens, *forks]) == list(range(-1, 2 * size - 2)) and (np.diff(forks) > 0).all()

    def depth(branch):
        return 0 if branch < 0 else 1 + depth(forks[branch // 2])

    heap, shortest = sorted(counts), 0
    while len(heap) > 1:
        shortest += (joined := heapq.heappop(heap) + heapq.heappop(heap))
        heapq.heappush(heap, joined)
    assert counts @ list(map(depth, tokens)) == shortest


def test_a_fitted_tree_gives_a_distribution_and_its_paths_agree_with_it():
    network = tiny_network("lstm", {"output": "hierarchical"})
    network.output.fit_to_data([batch_of([[END]], [[6] * 20 + [5] * 8 + [4, 4, END]])])
    assert network.output.token_branches[6] < 2
    readout = network.read(BATCH)
    log_probs = network.output.log_probs(readout)
    assert_close(log_probs.logsumexp(dim=2), torch.zeros(BATCH.target.shape), **CLOSE)
    assert_close(
        network.output.target_log_probs(readout, BATCH.target), log_probs.gather(2, BATCH.target[..., None])[..., 0]
    )
    token_indices, logits = network.output._decisions(
        readout.states[BATCH.target != PAD], BATCH.target[BATCH.target != PAD]
    )
    smoothed = F.binary_cross_entropy_with_logits(
        logits, 1 - 0.1 / token_indices.bincount()[token_indices], reduction="sum"
    )
    assert_close(network(BATCH, 0.2).terms["cross_entropy"], smoothed)


def test_the_sampled_loss_is_the_corrected_softmax_over_the_local_vocabulary():
    network, tokens, probs = tiny_network("lstm", {"output": "sampled"}), torch.tensor([1, 3, 4, 5, 6]), torch.rand(5)
    fast = network(replace(BATCH, vocabulary=LocalVocabulary(tokens, probs.log()))).terms["cross_entropy"]
    weighted = network.output.log_probs(network.read(BATCH)).exp() / torch.full((7,), torch.inf).index_put(
        (tokens,), probs
    )
    plain = (
        -(weighted.gather(2, BATCH.target[..., None])[..., 0] / weighted.sum(dim=2))[BATCH.target != PAD].log().sum()
    )
    assert_close(fast, plain, **CLOSE)
    assert_close(gradient_of(fast, network), gradient_of(plain, network), atol=1e-4, rtol=1e-3)


def test_a_candidate_list_has_the_common_tokens_and_the_translations_of_its_own_source():
    config = tiny_config("lstm", {"output": {"kind": "sampled", "candidates": 5, "translations": 1}}).model
    network = Network(config, 9, 9).eval()
    network.output.fit_to_data(
        [batch_of([[4, 5, END], [5, 6, END], [4, 4, END]], [[7, 8, END], [8, 5, END], [7, END]])]
    )
    batch = batch_of([[4, END], [6, 5, END]], [[END], [END]])
    context, state = network.start(batch)
    found = network.step(context, state, torch.full((2,), START), 0).log_probs
    listed = torch.tensor([[1, 1, 1, 1, 1, 0, 0, 1, 0], [1, 1, 1, 1, 1, 1, 0, 0, 1]]) > 0
    exact = network.output.log_probs(network.read(batch))[:, 0]
    assert_close(found, exact.masked_fill(~listed, -torch.inf).log_softmax(dim=1))
    beams = search_batch(network, batch, torch.tensor([2, 2]), beam=40, nbest=40, banned=(PAD, UNKNOWN, START))
    assert [{token for each in beam for token in each.tokens} for beam in beams] == [{4, 7}, {4, 5, 8}]


@pytest.mark.parametrize("dense_gradient", [False, True])
def test_a_sparse_step_is_the_dense_one_on_the_rows_used_and_leaves_the_others(dense_gradient):
    """Several processes exchange dense gradients."""
    batch = replace(BATCH, vocabulary=LocalVocabulary(torch.arange(END, VOCABULARY), torch.zeros(4)))
    sparse, dense = (tiny_network("lstm", {"output": {"kind": "sampled", "sparse": each}}) for each in (True, False))
    before = sparse.output.table.weight.clone()
    for network in (sparse, dense):
        optimizer = Optimizer(network, TrainingConfig(optimizer="adam", epsilon=1e-3, weight_decay=1), torch.float32)
        network.output.table.sparse &= not dense_gradient
        for step in (1, 2):
            network(batch).terms["cross_entropy"].backward()
            optimizer.step(step, 0.01)
    assert_close(sparse.output.table.weight[START:], dense.output.table.weight[START:])
    assert sparse.output.table.weight[:START].equal(before[:START])
    assert not dense.output.table.weight[:START].equal(before[:START])


def test_copynet_follows_equations_4_to_9():
    network, inputs = tiny_network("lstm", {"output": "copynet"}), []
    network.decoder.register_forward_pre_hook(lambda _, given: inputs.append(given[0][0, 0]))
    readout, output = network.read(COPYING), network.output
    source, memory = COPYING.sources["source"][0], readout.memory.states[0]
    for step, token in enumerate(COPYING.target[0, :-1].tolist()):
        state = readout.states[0, step]
        generating, copying = (
            (output.table.weight @ state + output.bias).exp(),
            (output.key(memory).tanh() @ state).exp(),
        )
        copied = copying * (source == token)
        plain = (copied.sum() + (generating[token] if token < NEW else 0)) / (generating.sum() + copying.sum())
        assert_close(output.log_probs(readout)[0, step, token].exp(), plain)
        embedding = network.target_inputs(torch.tensor([[token if token < NEW else UNKNOWN]]))[0, 0]
        assert_close(inputs[step + 1], embedding + output.value(F.normalize(copied, p=1, dim=0) @ memory), **CLOSE)


def test_the_pointer_generator_follows_equations_8_and_9():
    network = tiny_network("lstm", {"output": "pointer-generator"})
    readout, output = network.read(COPYING), network.output
    inputs = output.table(network.known(COPYING.decoder_inputs))
    gates = output.from_context(readout.attention @ readout.memory.states) + output.from_state(readout.states)
    gates = (gates + output.from_input(inputs)).sigmoid()
    generated = F.pad(F.linear(readout.states, output.table.weight, output.bias).softmax(dim=2), (0, 5))
    copied = readout.attention @ F.one_hot(COPYING.sources["source"], NEW + 5).float()
    assert_close(output.log_probs(readout).exp(), gates * generated + (1 - gates) * copied)


@pytest.mark.parametrize("output", ["copynet", "pointer-generator"])
def test_a_search_can_copy_exactly_the_new_tokens_of_its_own_source(output):
    network = tiny_network("transformer", {"output": output})
    beams = search_batch(network, COPYING, torch.tensor([2, 2]), beam=30, nbest=30, banned=(PAD, UNKNOWN, START))
    for source, beam, new in zip(COPYING.sources["source"].tolist(), beams, (NEW + 1, NEW), strict=True):
        assert {token for each in beam for token in each.tokens} == {4, 5, 6, new}
        forced = network.target_log_probs(batch_of([source] * len(beam), [[*each.tokens, END] for each in beam]))
        assert_close(torch.tensor([each.log_prob for each in beam]), forced.sum(dim=1), **CLOSE)


def test_only_tokens_that_targets_copy_are_made_unknown_and_on_both_sides():
    output = tiny_network("lstm", {"output": {"kind": "copynet", "unknown_rate": 1}}).output
    batch = batch_of([[5, 4, NEW + 2, 4, END], [4, END]], [[6, 4, NEW + 2, END], [4, 4, END]])
    output.fit_to_data([batch])
    hidden = output.augment_batch(batch)
    assert hidden.sources["source"].tolist() == [[5, NEW + 1, NEW + 2, NEW + 1, END], [NEW, END, PAD, PAD, PAD]]
    assert hidden.target.tolist() == [[6, NEW + 1, NEW + 2, END], [NEW, NEW, END, PAD]]


def test_the_marginal_likelihood_equals_the_sum_over_all_monotonic_alignments():
    network, recorder = tiny_network("sutskever", {"output": "marginal"}), Recorder()
    readout, output = network.read(BATCH, Hooks(recorder)), network.output
    for row in (0, 2):
        source, target = SOURCES[row], TARGETS[row]
        emits = recorder.attention()[0].scores[row, 0, :, : len(source)].sigmoid()
        emits[:, -1] = 1
        logits = F.linear(readout.states[row], output.table.weight, output.bias)[:, None]
        words = (logits + output.from_source(readout.memory.states[row])).softmax(dim=2)
        total = 0
        for alignment in combinations_with_replacement(range(len(source)), len(target)):
            moves = enumerate(zip((0, *alignment), alignment, target, strict=False))
            steps = [(1 - emits[j, last:i]).prod() * emits[j, i] * words[j, i, token] for j, (last, i, token) in moves]
            total += torch.stack(steps).prod()
        assert_close(network.target_log_probs(BATCH)[row].sum(), total.log(), **CLOSE)


def test_the_marginal_output_stays_finite_on_500_tokens_and_refuses_a_large_vocabulary():
    network = tiny_network("sutskever", {"output": "marginal"})
    loss = network(batch_of([[4, 5] * 250 + [END]], [[6, 4] * 250 + [END]])).terms["cross_entropy"]
    assert gradient_of(loss, network).isfinite().all()
    with pytest.raises(SeqlensError, match=r'"tokens\.target": "bpe"'):
        Network(network.config, 9, 20_000)
