"""The arithmetic that a Transformer needs, and the most that the machine can do."""

import time

from benchmarks.corpora import SIDES, SUBWORDS, Corpus, read_lines
from benchmarks.workloads import Workload


def flops_per_target_token(workload: Workload, corpus: Corpus) -> float:
    """Training's matrix products, forward and backward, on real tokens only, averaged over the training set."""
    width, inner = workload.hidden, workload.feed_forward
    vocabulary = SUBWORDS[workload.corpus] or 0
    products = tokens = 0
    for source_line, target_line in zip(*(read_lines(corpus.tokens("train", side)) for side in SIDES), strict=True):
        source, target = len(source_line.split()), len(target_line.split()) + 1
        # Each side has four projections for self-attention and two of the four for cross-attention.
        projections = (source + target) * (6 * width * width + 2 * width * inner)
        attention = 2 * width * (source * source + source * target + target * (target + 1) // 2)
        products += workload.layers * (projections + attention) + target * width * vocabulary
        tokens += target
    # A product is two operations, and the backward pass costs twice the forward pass.
    return 6 * products / tokens


def matrix_product_flops(size: int = 2048, repeats: int = 10) -> float:
    """FLOP/s of the fastest of several large float32 products."""
    import torch

    left, right, out = torch.randn(3, size, size)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        torch.mm(left, right, out=out)
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)
