"""An ONNX export as a predictor of text. The search, the tokens and the word list are those of the PyTorch model."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import final

import numpy as np

from seqlens.core.constants import END, SPECIAL_LABELS
from seqlens.core.examples import Example, OutputAlignment
from seqlens.core.predictor import SearchOptions
from seqlens.data.tokens import Tokenizers
from seqlens.inference.searcher import BatchSearch, SearchBatch, SearchDefaults, Searcher
from seqlens.runtime.onnx_graphs import OnnxDecoding, OnnxGraphs
from seqlens.search.decoding import Decoding, Hypothesis, follow

_HYPOTHESES = 256  # in a batch; more no longer fit the processor's cache
_MAX_ROWS_FOR_LOOP = 64  # with more, it pays that the search drops the finished ones
_FORCED_TOKENS = 2000  # in a batch


@final
class OnnxPredictor(Searcher):
    """Searches and scores with the graphs of an export.

    Args:
        graphs: The encoder and the decoder.
        tokenizers: As for `Searcher`.
        config: Likewise.
        max_tokens: Likewise.
        workers: How many batches are searched at once.
    """

    def __init__(
        self, graphs: OnnxGraphs, tokenizers: Tokenizers, config: SearchDefaults, max_tokens: int, workers: int
    ) -> None:
        super().__init__(tokenizers, config, max_tokens)
        self._graphs = graphs
        self._workers = workers

    def token_log_probs(self, examples: Sequence[Example]) -> list[list[float] | None]:
        results: list[list[float] | None] = [None] * len(examples)
        for batch, targets in self._forced_batches(examples):
            for row, found in zip(batch.rows, follow(self._start(batch), targets, 0), strict=True):
                results[row] = [*found.token_log_probs, found.log_prob - sum(found.token_log_probs)]
        return results

    def unknown(self, example: Example) -> list[str]:
        return self.tokenizers.unknown(example)

    def alignment(self, example: Example) -> OutputAlignment | None:
        forced = list(self._forced_batches([example]))
        if not forced or "attention" not in self._graphs.step_outputs:
            return None
        ((batch, (target,)),) = forced
        steps = self._history(batch, [target])
        copied = None
        if "copy_probs" in self._graphs.step_outputs:
            copied = []
            for token, step in zip([*target, END], steps, strict=True):
                from_source = step["copy_probs"][0, np.equal(batch.sources[0], token)].sum()
                copied.append(min(1.0, float(from_source / max(np.exp(step["log_probs"][0, token]), 1e-30))))
        labels = [*self.tokenizers.target.labels(example.target or ""), SPECIAL_LABELS[END]]
        return OutputAlignment(labels, [step["attention"][0].tolist() for step in steps], copied)

    def _start(self, batch: SearchBatch) -> Decoding:
        return OnnxDecoding(self._graphs, batch.sources)

    def _hypotheses_in_batch(self, options: SearchOptions) -> int:
        return _MAX_ROWS_FOR_LOOP if self._suits_loop(options) else _HYPOTHESES

    def _suits_loop(self, options: SearchOptions) -> bool:
        has_rules = options.no_repeat or options.min_length
        return self._beam(options) == 1 and not has_rules and self._graphs.greedy is not None

    def _search_batch(self, batch: SearchBatch, options: SearchOptions) -> list[list[Hypothesis]]:
        if self._suits_loop(options) and len(batch.rows) <= _MAX_ROWS_FOR_LOOP:
            return self._graphs.greedy_search(batch.sources, batch.limits, self._length_penalty(options))
        return super()._search_batch(batch, options)

    def _map_batches(
        self, search: BatchSearch, batches: list[SearchBatch], hypotheses: int
    ) -> list[list[list[Hypothesis]]]:
        workers = min(self._workers, len(batches))
        if workers < 2:
            return list(map(search, batches))
        pool = ThreadPoolExecutor(workers)
        try:
            return list(pool.map(search, batches))
        finally:
            pool.shutdown(cancel_futures=True)

    def _member_log_probs(self, outputs: Sequence[Example]) -> Iterator[tuple[list[int], np.ndarray]]:
        if "member_log_probs" not in self._graphs.step_outputs:
            return
        for batch, targets in self._forced_batches(outputs):
            steps = [step["member_log_probs"] for step in self._history(batch, targets)]
            totals = [
                sum(step[row, :, token] for token, step in zip([*target, END], steps, strict=False))
                for row, target in enumerate(targets)
            ]
            yield batch.rows, np.array(totals).T

    def _history(self, batch: SearchBatch, targets: list[list[int]]) -> list[dict[str, np.ndarray]]:
        decoding = OnnxDecoding(self._graphs, batch.sources, keeps_all=True)
        follow(decoding, targets, 0)
        return decoding.history

    def _forced_batches(self, examples: Sequence[Example]) -> Iterator[tuple[SearchBatch, list[list[int]]]]:
        """Yield batches with their targets, which have no end token. Examples that are too long are left out."""
        pipeline = self.pipeline
        sources = pipeline.encode_sources(examples)
        targets = [self.tokenizers.encode_target(example) for example in examples]
        for rows in pipeline.batch_rows(examples, sources, targets, min(_FORCED_TOKENS, self._max_logit_rows)):
            batch = SearchBatch(rows, [examples[row] for row in rows], [sources[row] for row in rows], limits=[])
            yield batch, [targets[row][:-1] for row in rows]
