"""The arithmetic that a Transformer needs, and the most that the machine can do."""

import time

from benchmarks.speed.corpora import SUBWORDS, Corpus
from benchmarks.speed.workloads import Workload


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


def matrix_product_flops(size: int = 2048, repeats: int = 10) -> float:
    """Return the FLOP/s of the fastest of several large float32 products."""
    import torch

    left, right, out = torch.randn(3, size, size)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        torch.mm(left, right, out=out)
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)
