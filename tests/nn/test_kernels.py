"""Each compiled kernel against PyTorch, on sizes that leave every kind of remainder."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from seqlens import SeqlensError
from seqlens.core import fast_paths
from seqlens.core.device import has_fast_bfloat16
from seqlens.nn.cells.lstm import LSTM
from seqlens.nn.kernels import attention, library, linear, loss, lstm, soap
from seqlens.training.config import TrainingConfig
from seqlens.training.optimizers.soap import Soap

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a compiler")

TYPES = [torch.float32, *[torch.bfloat16] * has_fast_bfloat16(torch.device("cpu"))]
both_types = pytest.mark.parametrize("dtype", TYPES, ids=str)
any_threads = st.sampled_from([1, 1, 3])
few = settings(max_examples=25)


def sizes(largest):
    return st.integers(1, largest) | st.sampled_from([min(size, largest) for size in (16, 64, 65, 128, 300)])


@contextmanager
def on_threads(count):
    """Have the kernels split even the smallest work."""
    torch.manual_seed(0)
    with pytest.MonkeyPatch.context() as patch:
        for module in (attention, linear, loss, lstm, soap):
            patch.setattr(module, "threads_for", lambda _: count)
        yield


def leaves(*shapes):
    """Numbers that both types hold exactly."""
    return [torch.randn(shape).bfloat16().float().requires_grad_() for shape in shapes]


def assert_near(fast, plain, dtype, terms=1):
    """The error of a sum of random terms grows with the root of their number, even where they cancel."""
    tolerance = 2e-5 if dtype == torch.float32 else 0.04
    assert fast.shape == plain.shape
    assert (fast.float() - plain).abs().max() <= tolerance * max(terms**0.5, plain.abs().max().item())


def assert_same_function(fast, plain, inputs, dtype, terms=1):
    directions = leaves(*(output.shape for output in plain))
    for ours, theirs in zip(fast, plain, strict=True):
        assert_near(ours, theirs, dtype)
    rounded = [direction.to(output.dtype) for direction, output in zip(directions, fast, strict=True)]
    our_grads = torch.autograd.grad(fast, inputs, rounded)
    for ours, theirs in zip(our_grads, torch.autograd.grad(plain, inputs, directions), strict=True):
        assert_near(ours, theirs, dtype, terms)


@both_types
def test_the_kernels_compile(dtype):
    assert library.can_take("lstm-kernel", dtype)


@both_types
@few
@given(sizes(600), sizes(140), sizes(140), any_threads)
def test_linear(dtype, rows, input_width, output_width, threads):
    with on_threads(threads):
        inputs, weight, bias = leaves((rows, input_width), (output_width, input_width), (output_width,))
        plain = F.linear(inputs, weight, bias)
        fast = linear.KernelLinear.apply(inputs, weight, bias, dtype)
        assert_same_function([fast], [plain], [inputs, weight, bias], dtype, terms=max(rows, output_width))
        assert_near(linear.packed_linear(inputs.to(dtype), linear.pack(weight, dtype), None), plain - bias, dtype)
        by_columns = linear.pack(weight.T.contiguous().T, dtype)
        assert_near(linear.packed_linear(inputs.to(dtype), by_columns, bias), plain, dtype)


def test_a_linear_map_refuses_inputs_of_another_width():
    with pytest.raises(RuntimeError, match="of 4 inputs"):
        linear.kernel_linear(torch.ones(2, 3), torch.ones(5, 4), None)


@both_types
@few
@given(st.lists(st.integers(1, 6), min_size=1, max_size=9), sizes(20), sizes(40), st.booleans(), any_threads)
def test_an_lstm_reads_padded_sequences(dtype, lengths, input_width, width, backwards, threads):
    with on_threads(threads):
        cell, lengths = LSTM(input_width, width), torch.tensor(lengths)
        batch, time = len(lengths), int(lengths.max())
        inputs, *state = leaves((batch, time, input_width), (batch, width), (batch, width))
        is_real = (torch.arange(time) < lengths[:, None])[..., None]

        with torch.autocast("cpu", torch.bfloat16, enabled=dtype != torch.float32):
            outputs, last = cell.read(inputs, tuple(state), lengths, backwards)
        assert "LSTMSequence" in outputs.grad_fn.name()
        with fast_paths.plain(*fast_paths.FAST_PATHS):
            plain_outputs, plain_last = cell.read(inputs, tuple(state), lengths, backwards)
        plain = [plain_outputs * is_real, *plain_last]
        assert_same_function([outputs, *last], plain, [inputs, *state, *cell.parameters()], dtype, terms=batch * time)


@both_types
def test_an_lstm_steps(dtype):
    torch.manual_seed(0)
    cell, (inputs, *state) = LSTM(5, 19), leaves((3, 5), (3, 19), (3, 19))
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype != torch.float32):
        _, fast = cell.step(inputs, tuple(state))
    with fast_paths.plain(*fast_paths.FAST_PATHS):
        _, plain = cell.step(inputs, tuple(state))
    assert_same_function(fast, plain, [inputs, *state, *cell.parameters()], dtype)


@both_types
def test_an_lstm_saturates_and_hides_no_nan(dtype):
    gates = torch.tensor([[1e30] * 4, [-1e30] * 4, [torch.nan] * 4], dtype=dtype)
    _, memory = lstm.finish_step(gates, torch.zeros(4), torch.ones(3, 1))
    assert_close(memory[:, 0], torch.tensor([2, 0, torch.nan]), equal_nan=True)


@both_types
@few
@given(sizes(5), sizes(3), sizes(9), sizes(20), sizes(40), st.booleans(), any_threads)
def test_attention(dtype, batch, heads, query_count, key_count, width, is_causal, threads):
    with on_threads(threads):
        shapes = [
            (batch, query_count, heads, width),
            (batch, heads, key_count, width),
            (batch, key_count, heads, width),
        ]
        inputs = leaves(*shapes)
        queries, keys, values = inputs[0].transpose(1, 2) * width**-0.5, inputs[1], inputs[2].transpose(1, 2)
        mask = (torch.arange(key_count) <= torch.randint(key_count, (batch, 1)))[:, None, None]
        if is_causal:
            mask = torch.ones(1, 1, query_count, key_count, dtype=torch.bool).tril()
        fast = attention.attend(queries.to(dtype), keys.to(dtype), values.to(dtype), mask)

        queries = inputs[0].transpose(1, 2) * width**-0.5
        weights = (queries @ keys.mT).where(mask, -torch.inf).softmax(-1)
        assert_same_function(fast, [weights @ inputs[2].transpose(1, 2), weights], inputs, dtype, terms=width)


def test_long_or_scattered_attention_is_left_to_pytorch():
    short, long = torch.ones(1, 1, 8, 4), torch.ones(1, 1, 500, 4)
    assert attention.suits_kernel(short, short, short)
    assert not attention.suits_kernel(long, long, long)
    assert not attention.suits_kernel(short.mT, short.mT, short.mT)
    assert not attention.suits_kernel(short.double(), short.double(), short.double())


@both_types
@few
@given(sizes(450), sizes(20), sizes(130), st.sampled_from([0, 0.2]), any_threads)
def test_cross_entropy(dtype, rows, width, size, smoothing, threads):
    with on_threads(threads):
        states, weight, bias = inputs = leaves((rows, width), (size, width), (size,))
        targets = torch.randint(size, (rows,))
        fast, nll = loss.KernelLoss.apply(states, weight, bias, targets, smoothing, dtype)
        logits = F.linear(states, weight, bias)
        plain = F.cross_entropy(logits, targets, label_smoothing=smoothing, reduction="sum")
        assert_near(nll, F.cross_entropy(logits, targets, reduction="sum"), dtype)
        assert_near(loss.log_softmax_in_place(logits.detach().clone()), logits.log_softmax(-1), torch.float32)
        assert_same_function([fast], [plain], inputs, dtype, terms=rows)


def test_a_target_beyond_the_vocabulary_is_refused():
    with pytest.raises(IndexError):
        loss.KernelLoss.apply(torch.ones(1, 2), torch.ones(3, 2), torch.ones(3), torch.tensor([3]), 0.0, torch.float32)


@both_types
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("shape", [(7, 5), (256, 66), (33, 160)])
def test_soap(dtype, shape, threads):
    def update_once():
        torch.manual_seed(0)
        weights = [torch.zeros(shape), torch.zeros(shape)]
        rule = Soap(weights, TrainingConfig(), dtype)
        for name, tensor in rule.state.items():
            if name.endswith("basis"):
                tensor.copy_(torch.linalg.qr(torch.randn(tensor.shape)).Q)
            else:
                tensor.copy_(torch.rand(tensor.shape) if tensor.ndim else torch.tensor(11))
        rule.update([torch.randn(shape), torch.randn(shape[::-1]).T], step=12, learning_rate=1)
        return [*weights, *rule.state.values()]

    with on_threads(threads):
        fast = update_once()
    with fast_paths.plain("soap-kernel"):
        plain = update_once()
    assert not torch.equal(fast[0], torch.zeros(shape))
    for ours, theirs in zip(fast, plain, strict=True):
        assert_near(ours, theirs.float(), dtype)


@pytest.fixture
def uncompiled(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQLENS_CACHE", str(tmp_path))
    library._library.cache_clear()
    yield tmp_path / "kernels"
    library._library.cache_clear()


@pytest.mark.parametrize("compiler", ["false", "no-such-compiler"])
def test_without_a_working_compiler_pytorch_does_the_work(uncompiled, monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    outputs, _ = LSTM(3, 4).run(torch.ones(2, 5, 3), (torch.ones(2, 4), torch.ones(2, 4)))
    assert "LSTMSequence" not in outputs.grad_fn.name()
    assert not list(uncompiled.glob("*"))


def test_a_cache_that_cannot_be_written_costs_only_time(uncompiled):
    uncompiled.write_text("a file, where the folder should be")
    assert library.can_take("lstm-kernel", torch.float32)


def test_an_unknown_fast_path_is_named(monkeypatch):
    monkeypatch.setenv("SEQLENS_PLAIN", "onednn, lstm")
    with pytest.raises(SeqlensError, match="names lstm, which is unknown"):
        fast_paths._off_by_environment.__wrapped__()


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() != "AVX512", reason="this processor has no wider vectors")
@pytest.mark.parametrize("capability", ["avx2", "default"])
def test_the_kernels_of_other_processors(capability):
    names = "test_linear or padded or test_attention or test_cross_entropy or test_soap"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", names]
    result = subprocess.run(
        command, env=os.environ | {"ATEN_CPU_CAPABILITY": capability}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout
