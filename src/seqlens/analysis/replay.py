"""A stream of traces that can be read more than once, within a bounded amount of memory."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from seqlens.core.probe import Site
from seqlens.core.trace import Trace

_BUDGET_BYTES = 256 << 20


class Replay:
    """Keeps the attention at `sites` if all of it fits the budget, and otherwise runs the model again."""

    def __init__(
        self, run: Callable[[], Iterable[Trace]], sites: Collection[Site], budget_bytes: int = _BUDGET_BYTES
    ) -> None:
        self._run, self._sites, self._budget_bytes = run, sites, budget_bytes
        self._kept: list[Trace] | None = None
        self.indices: set[int] = set()  # the examples that the model has traced

    def __iter__(self) -> Iterator[Trace]:
        if self._kept is not None:
            yield from self._kept
            return
        kept, size = [], 0
        for whole in self._run():
            attention = [layer for layer in whole.attention if layer.site in self._sites]
            trace = replace(whole, attention=attention, encoder_states=None, decoder_states=None)
            self.indices.update(trace.indices)
            size += _bytes(trace)
            kept.append(trace)
            if size > self._budget_bytes:
                kept.clear()
            yield trace
        if size <= self._budget_bytes:
            self._kept = kept


def _bytes(trace: Trace) -> int:
    return sum(
        tensor.nbytes
        for layer in trace.attention
        for tensor in (layer.queries, layer.keys, layer.values, layer.scores, layer.weights)
    )
