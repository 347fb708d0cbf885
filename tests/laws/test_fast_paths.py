import random
from itertools import chain

import pytest
import torch
import torch.nn.functional as F
from networks import SOURCES, TARGETS, batch_of, every_variant, gradient_of, search_batch, tiny_network
from torch.testing import assert_close

from seqlens.core import fast_paths
from seqlens.core.constants import END
from seqlens.core.device import has_fast_bfloat16
from seqlens.core.parallel import parallel_map
from seqlens.inference.compiled import CompiledNetwork, can_compile
from seqlens.nn import linear as linear_module
from seqlens.nn import products
from seqlens.nn.attention.additive import AdditiveConfig
from seqlens.nn.attention.base import AttentionInputs
from seqlens.nn.cells import CELLS
from seqlens.nn.dropout import Dropout
from seqlens.nn.embedding import embedding_table
from seqlens.nn.kernels import decoder as decoder_kernel
from seqlens.nn.kernels.library import can_take
from seqlens.nn.linear import fixed_weights, linear, repeated_weights
from seqlens.nn.outputs import Readout, softmax

CLOSE = {"atol": 1e-4, "rtol": 1e-4}
CPU = torch.device("cpu")


@pytest.fixture(params=["blas", "onednn", "kernels"])
def engine(request, monkeypatch):
    if request.param == "onednn" and not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        pytest.skip("this build of torch has no oneDNN")
    monkeypatch.setattr(products, "onednn_beats_blas", lambda: request.param == "onednn")
    monkeypatch.setattr(products, "_ONEDNN_FROM", 1)
    monkeypatch.setattr(linear_module, "_MIN_KERNEL_PRODUCTS", 1)
    torch.manual_seed(0)
    with fast_paths.plain(*([] if request.param == "kernels" else fast_paths.KERNELS)):
        yield


def assert_same_function(fast, plain, inputs):
    assert_close(fast, plain, **CLOSE)
    direction = torch.randn_like(plain)
    assert_close(torch.autograd.grad(fast, inputs, direction), torch.autograd.grad(plain, inputs, direction), **CLOSE)


@pytest.mark.parametrize("widths", [(6, 10), (10, 6)])
def test_linear(engine, widths):
    inputs, weight, bias = (torch.randn(shape, requires_grad=True) for shape in [(3, 4, widths[1]), widths, widths[:1]])
    across = inputs.transpose(0, 1)
    assert_same_function(linear(across, weight, bias), F.linear(across, weight, bias), [inputs, weight, bias])
    overwritten = linear(inputs, weight, bias).relu_()
    assert_same_function(overwritten, F.linear(inputs, weight, bias).relu(), [inputs, weight, bias])
    with torch.no_grad():
        assert_close(linear(across, weight, bias), F.linear(across, weight, bias), **CLOSE)


@pytest.mark.parametrize("engine", ["onednn"], indirect=True)
def test_onednn_never_gets_a_weight_with_gaps(engine, monkeypatch):
    operator, given = torch.ops.mkldnn._linear_pointwise, []

    def recorded(inputs, weight, *rest):
        given.append(weight)
        return operator(inputs, weight, *rest)

    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", recorded)
    inputs, whole = torch.randn(3, 4, requires_grad=True), torch.randn(6, 9, requires_grad=True)
    assert_same_function(linear(inputs, whole[:, :4]), F.linear(inputs, whole[:, :4]), [inputs, whole])
    assert given and all(weight.is_contiguous() or weight.T.is_contiguous() for weight in given)


@pytest.mark.parametrize("engine", ["onednn"], indirect=True)
def test_products_need_no_private_operator(engine, monkeypatch):
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    inputs, weight = torch.randn(3, 4, requires_grad=True), torch.randn(6, 4, requires_grad=True)
    assert_same_function(linear(inputs, weight), F.linear(inputs, weight), [inputs, weight])


def test_rows_are_rounded_to_few_sizes_and_by_little():
    counts = {rows: products.rounded_row_count(rows, torch.bfloat16) for rows in range(256, 2049)}
    assert len(set(counts.values())) <= 25
    assert all(rows <= count <= 1.125 * rows for rows, count in counts.items())


@every_variant
def test_a_network_has_the_same_gradient_without_any_fast_path(variant):
    network, batch = tiny_network(*variant), batch_of(SOURCES, TARGETS)
    fast = gradient_of(network(batch, 0.1).terms["cross_entropy"], network)
    with fast_paths.plain(*fast_paths.FAST_PATHS):
        assert_close(fast, gradient_of(network(batch, 0.1).terms["cross_entropy"], network), atol=1e-3, rtol=1e-3)


def test_a_weight_that_a_loop_repeats(engine):
    start, weight, bias = (torch.randn(shape, requires_grad=True) for shape in [(3, 5), (5, 5), (5,)])

    def loop(function):
        state = start
        for _ in range(4):
            state = function(state, weight, bias).tanh()
            function(state, weight)  # a use that no gradient reaches
        return state

    with repeated_weights():
        fast = loop(linear)
    assert_same_function(fast, loop(F.linear), [start, weight, bias])


@pytest.mark.parametrize("kind", list(CELLS))
def test_a_cell_runs_as_it_steps(engine, kind):
    cell = CELLS[kind]().build(5, 6)
    inputs, first = torch.randn(3, 4, 5, requires_grad=True), torch.randn(3, 6, requires_grad=True)
    state, outputs = cell.start(first), []
    for step_inputs in inputs.unbind(1):
        output, state = cell.step(step_inputs, state)
        outputs.append(output)
    whole, last = cell.run(inputs, cell.start(first))
    assert_close(last, state, **CLOSE)
    assert_same_function(whole, torch.stack(outputs, dim=1), [inputs, first, *cell.parameters()])


def test_the_gru_is_the_one_that_a_gpu_runs(engine):
    cell, inputs = CELLS["gru"]().build(5, 6), torch.randn(3, 4, 5)
    assert_close(cell.run(inputs, torch.zeros(3, 6))[0], cell.kernel(inputs)[0], **CLOSE)


@pytest.mark.parametrize("kind", list(CELLS))
def test_a_cell_steps_alike_without_gradients(engine, kind):
    cell = CELLS[kind]().build(5, 6)
    inputs, state = torch.randn(3, 5), cell.step(torch.randn(3, 5), cell.start(torch.randn(3, 6)))[1]
    plain = cell.step(inputs, state)
    with torch.no_grad(), fixed_weights():
        assert_close(cell.step(inputs, state), plain, **CLOSE)


def test_the_additive_score_is_its_equation():
    torch.manual_seed(0)
    score, queries, keys = AdditiveConfig(width=7).build(2, 4, 6), torch.randn(3, 2, 5, 4), torch.randn(3, 2, 8, 6)
    mask = torch.ones(3, 1, 1, 8, dtype=torch.bool)
    fast, _ = score(AttentionInputs(score.prepare_queries(queries), score.prepare_keys(keys, mask), mask, 0), None)
    hidden = (score.query_map(queries)[:, :, :, None] + score.key_map(keys)[:, :, None]).tanh()
    assert_same_function(fast, torch.einsum("bhqkw,hw->bhqk", hidden, score.vector), list(score.parameters()))


def test_workers_keep_the_order_the_context_and_the_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with fixed_weights():
            seen = parallel_map(lambda n: (n, torch.get_num_threads(), linear_module._fixed.get()), range(6), CPU)
        assert seen == [(n, 1, {}) for n in range(6)]
        with pytest.raises(ZeroDivisionError):
            parallel_map(lambda n: 1 / n, range(6), CPU)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_the_loss_in_several_chunks(engine, monkeypatch, smoothing):
    monkeypatch.setattr(softmax, "_CHUNK_LOGITS", 1)
    monkeypatch.setattr(softmax, "_MIN_CHUNK_ROWS", 4)
    batch, output = batch_of(SOURCES, TARGETS), softmax.Softmax(embedding_table(7, 5))
    states = torch.randn(*batch.target.shape, 5, requires_grad=True)
    fast = output.loss(Readout(states, None, None, batch.sources["source"]), batch, smoothing).terms["cross_entropy"]
    logits = F.linear(states, output.table.weight, output.bias)
    plain = F.cross_entropy(logits.mT, batch.target, ignore_index=0, label_smoothing=smoothing, reduction="sum")
    assert_same_function(fast, plain, [states, *output.parameters()])


@every_variant
def test_bfloat16_gives_nearly_the_float32_gradient(variant):
    network, batch = tiny_network(*variant), batch_of(SOURCES, TARGETS)

    def gradient(mixed):
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            loss = network(batch, 0.1).terms["cross_entropy"]
        return gradient_of(loss, network)

    if not has_fast_bfloat16(CPU):
        pytest.skip("this processor has no bfloat16")
    exact = gradient(mixed=False)
    assert 0 < (gradient(mixed=True) - exact).norm() < 0.2 * exact.norm()


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    inputs = torch.ones(501, 399, requires_grad=True)
    dropout = Dropout(rate)
    outputs = dropout(inputs)
    dropped = (outputs == 0).float()
    assert dropped.mean().item() == pytest.approx(rate, abs=0.005)
    again = (dropout(inputs) == 0).float()
    assert (dropped * again).mean().item() == pytest.approx(rate**2, abs=0.005)  # two masks are independent
    assert outputs.mean().item() == pytest.approx(1, abs=0.01)
    assert_close(torch.autograd.grad(outputs.sum(), inputs)[0], outputs.detach())
    assert dropout.eval()(inputs) is inputs


@pytest.mark.parametrize("rate", [0, 0.3])
def test_dropout_joined_with_a_relu_or_a_sum(rate):
    inputs, dropout = torch.randn(9, 31, requires_grad=True), Dropout(rate)
    torch.manual_seed(0)
    fast = dropout.add_to(inputs, dropout.after_relu(inputs.clone()))
    torch.manual_seed(0)
    assert_same_function(fast, inputs + dropout(dropout(inputs.relu())), [inputs])


COMPILED = {
    "lstm": {},
    "luong": {},
    "heads": {"attention.heads": 2, "attention.projections": True, "attention.score": "scaled", "inputs.scale": 0.5},
    "no-output-map": {"attention.heads": 2, "attention.projections": True, "attention.output_map": False},
    "deep-and-fed": {"decoder.layers": 3, "decoder.input_feeding": True, "output.bias": False},
}


def compiled_network(name):
    network = tiny_network("luong" if name == "luong" else "lstm", COMPILED[name])
    if not can_take("decoder-kernel", torch.float32):
        pytest.skip("there is no compiler")
    assert can_compile(network)
    return network


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize(("examples", "threads"), [(1, 1), (5, 3), (200, 1)])
@pytest.mark.parametrize("beam", [1, 3])
def test_the_compiled_decoder_finds_what_the_network_finds(monkeypatch, name, examples, threads, beam):
    monkeypatch.setattr(decoder_kernel, "threads_for", lambda _: threads)
    network, chance = compiled_network(name), random.Random(0)
    batch = batch_of([[*chance.choices(range(4, 7), k=chance.randint(1, 20)), END] for _ in range(examples)])
    limits = torch.tensor([chance.randint(0, 6) for _ in range(examples)])
    options = {"length_penalty": 0.5, "banned": [0, 1, 2]}
    plain = search_batch(network, batch, limits, beam=beam, nbest=beam, **options)
    compiled = CompiledNetwork(network, examples * beam)
    searches = [search_batch(compiled, batch, limits, beam=beam, nbest=beam, **options)]
    if beam == 1:
        searches.append(compiled.greedy_search(batch, limits, **options))
    for fast in searches:
        for ours, theirs in zip(chain(*fast), chain(*plain), strict=True):
            assert (ours.tokens, ours.truncated) == (theirs.tokens, theirs.truncated)
            assert ours.source_positions == theirs.source_positions
            assert [*ours[:2], *ours.token_log_probs] == pytest.approx([*theirs[:2], *theirs.token_log_probs], abs=1e-4)


def test_a_network_is_compiled_only_if_that_changes_no_step():
    batch = batch_of(SOURCES)
    networks = [compiled_network("lstm"), *(tiny_network(*param.values[0]) for param in every_variant.args[1])]
    compilable = list(filter(can_compile, networks))
    assert 10 < len(compilable) < len(networks)
    for network in compilable:
        steps = []
        for model in (network, CompiledNetwork(network, len(SOURCES))):
            with torch.inference_mode():
                context, state = model.start(batch)
                for position, token in enumerate([2, 5, 4]):
                    *step, state = model.step(context, state, torch.full((len(SOURCES),), token), position)
            steps.append(step)
        assert_close(*steps, **CLOSE)
