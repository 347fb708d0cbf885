"""A monotonic alignment that is summed out exactly (Yu, Buys and Blunsom 2016)."""

from typing import ClassVar, NamedTuple, final

import torch
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Memory
from seqlens.core.errors import SeqlensError
from seqlens.core.hooks import Hooks, Operands
from seqlens.core.steppable import Tree
from seqlens.nn.attention import AttentionInputs
from seqlens.nn.attention.additive import Additive
from seqlens.nn.attention.monotonic_scan import NEVER, Odds, at_first_position, next_stop
from seqlens.nn.linear import Linear, in_full_precision, linear
from seqlens.nn.outputs.base import (
    LEAST_PROBABILITY,
    Output,
    OutputConfig,
    OutputDims,
    Readout,
    by_example,
    for_each_row,
)

_LARGEST_VOCABULARY = 10_000


class _Source(NamedTuple):
    keys: Float[Tensor, "batch 1 source width"]
    factors: Float[Tensor, "batch source vocabulary"]  # softmax(A hᵢ)


class _Mixture(NamedTuple):
    factors: Float[Tensor, "rows target vocabulary"]  # softmax(E s + b)
    normalizers: Float[Tensor, "rows target source"]


@final
class Marginal(Output):
    """p(y) = Σₐ Πⱼ p(aⱼ | aⱼ₋₁) p(yⱼ | aⱼ), with p(yⱼ | i) = softmax(A hᵢ + E sⱼ + b) at each source position i.

    From aⱼ₋₁ on, position i emits with probability σ(MLP(hᵢ, sⱼ)) and otherwise shifts; the last one always emits.
    The forward algorithm gives p(aⱼ | y before j), which mixes the positions' distributions and is shown as attention.
    Each of those is a product of two factors, so their normalisers and their mixture are two matrix products.
    """

    def __init__(self, table: nn.Embedding, memory_width: int, width: int) -> None:
        super().__init__()
        self.table = table
        self.bias = nn.Parameter(torch.zeros(table.num_embeddings))
        self.from_source = Linear(memory_width, table.num_embeddings, bias=False)
        self.score = Additive(1, table.embedding_dim, memory_width, width)
        self.offset = nn.Parameter(torch.zeros(1))

    def start(self, memory: Memory) -> Tree:
        keys = self.score.prepare_keys(memory.states[:, None], memory.mask[:, None, None])
        return _Source(keys, in_full_precision(self.from_source(memory.states)).softmax(dim=2))

    def read(self, readout: Readout, state: Tree, step: int, hooks: Hooks) -> tuple[Readout, Tree]:
        """The state is log(p(aⱼ | y before j) / normaliser), which the next token turns into a posterior."""
        assert readout.tokens is not None
        source, (rows, time) = readout.context, readout.tokens.shape
        factors = in_full_precision(linear(readout.states, self.table.weight, self.bias)).softmax(dim=2)
        normalizers = _by_example_product(factors, source.factors.mT).clamp(min=LEAST_PROBABILITY)
        read = by_example(readout.tokens, len(source.keys))[:, None].expand(-1, source.keys.shape[2], -1)
        evidence = source.factors.gather(2, read).mT.reshape(rows, time, -1).clamp(min=LEAST_PROBABILITY).log()

        priors, mask = [], for_each_row(readout.memory.mask, rows)[:, None]
        steps = (each.unbind(1) for each in (evidence, normalizers.log(), *self._odds(readout, mask, step, hooks)))
        for of_token, log_normalizer, *odds in zip(*steps, strict=True):
            last = at_first_position(of_token) if state is None else (state + of_token).log_softmax(dim=1)
            priors.append(next_stop(last, *odds))
            state = priors[-1] - log_normalizer
        weights = hooks("weights", torch.stack(priors, dim=1).exp()[:, None], step)
        weights = hooks("heads", weights, step)[:, 0]
        return readout._replace(attention=weights, own=_Mixture(factors, normalizers)), state

    def log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]:
        assert readout.attention is not None
        mixed = _by_example_product(readout.attention / readout.own.normalizers, readout.context.factors)
        # Weight that a probe has removed goes to no position at all.
        removed = (1 - readout.attention.sum(dim=2, keepdim=True) - 1e-4).clamp(min=0)
        return (readout.own.factors * (mixed + removed)).clamp(min=LEAST_PROBABILITY).log()

    def _odds(self, readout: Readout, mask: Tensor, step: int, hooks: Hooks) -> Odds:
        def score(queries: Tensor, keys: Tensor) -> Tensor:
            return self.score(AttentionInputs(queries, keys, mask[:, None], step), None)[0] + self.offset

        queries = self.score.prepare_queries(readout.states[:, None])
        keys = for_each_row(readout.context.keys, len(mask))
        operands = Operands(queries, keys, keys, mask[:, None], softmax=False, rescore=score)
        logits = in_full_precision(hooks("scores", score(queries, keys), step, operands))[:, 0]
        is_last = mask.cumsum(dim=2) == mask.sum(dim=2, keepdim=True)
        odds = Odds.of(logits, ~is_last)
        return odds._replace(stopping=odds.stopping.masked_fill(is_last, 0).masked_fill(~mask, NEVER))


def _by_example_product(rows: Tensor, examples: Tensor) -> Tensor:
    with torch.autocast(rows.device.type, enabled=False):  # bfloat16 is too coarse for a normaliser
        return (by_example(rows, len(examples)) @ examples).view(*rows.shape[:2], -1)


class MarginalConfig(OutputConfig):
    """Mixes one softmax for each source position over all monotonic alignments (Yu et al. 2016)."""

    kind: str = "marginal"
    reads_memory: ClassVar[bool] = True
    width: PositiveInt = 64
    """Width of the layer that decides whether to emit or to shift."""

    def build(self, table: nn.Embedding, around: OutputDims) -> Output:
        if table.num_embeddings > _LARGEST_VOCABULARY:
            raise SeqlensError(
                f"model.output=marginal keeps a distribution for every source position, which is too much for "
                f"{table.num_embeddings:,} target tokens; the limit is {_LARGEST_VOCABULARY:,}. "
                "Use fewer, as with --set tokens.target=bpe --set tokens.target.size=4000."
            )
        return Marginal(table, around.memory_width, self.width)
