"""The arithmetic that a Transformer needs, and the most that the machine can do."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from benchmarks.speed.corpora import SUBWORDS, Corpus
from benchmarks.speed.workloads import Workload

if TYPE_CHECKING:
    from torch import Tensor

_SHAPES = [(384, 256, 256), (768, 256, 512), (768, 512, 512), (1024, 1024, 1024)]  # rows a thread, depth, columns
_REPEATS = 20


def flops_per_target_token(workload: Workload, corpus: Corpus) -> float:
    """Return the operations of training's matrix products on real tokens, averaged over the training set."""
    width = workload.hidden
    products = 0
    tokens = 0
    for source_line, target_line in corpus.token_pairs("train"):
        source = len(source_line.split())
        target = len(target_line.split()) + 1  # the end token
        # Each side has four projections for self-attention and two of the four for cross-attention.
        projections = (source + target) * (6 * width * width + 2 * width * workload.feed_forward)
        attention = 2 * width * (source * source + source * target + target * (target + 1) // 2)
        output = target * width * SUBWORDS[workload.corpus]
        products += workload.layers * (projections + attention) + output
        tokens += target
    # A product is two operations, and the backward pass costs twice the forward pass.
    return 6 * products / tokens


def fastest_product_flops(number_type: str) -> float:
    """Return the FLOP/s of the fastest matrix product that we can find on this processor, in `bf16` or `fp32`.

    It tries PyTorch's default library, oneDNN and seqlens's own kernel, on sizes from those that fit a core's cache
    upwards. Each runs on all the cores, and on one core, whose rate counts for all of them.
    """
    import torch

    dtype = {"bf16": torch.bfloat16, "fp32": torch.float32}[number_type]
    cores = torch.get_num_threads()
    rates = []
    for threads in (1, cores):
        torch.set_num_threads(threads)
        for rows, depth, columns in _SHAPES:
            inputs = torch.randn(rows * threads, depth).to(dtype)
            for multiply in _ways_to_multiply(inputs, torch.randn(columns, depth)):
                seconds = min(timeit.repeat(multiply, number=1, repeat=_REPEATS))
                rates.append(2 * rows * depth * columns * cores / seconds)
    return max(rates)


def _ways_to_multiply(inputs: "Tensor", weight: "Tensor") -> list[Callable[[], object]]:
    from seqlens.nn.kernels.library import can_take
    from seqlens.nn.kernels.linear import pack, packed_linear
    from seqlens.nn.products import product

    ways = [partial(inputs.mm, weight.T.to(inputs.dtype)), partial(product, inputs, weight.to(inputs.dtype))]
    if can_take("linear-kernel", inputs.dtype):
        ways.append(partial(packed_linear, inputs, pack(weight, inputs.dtype), None))
    return ways
