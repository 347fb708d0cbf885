"""The graphs of an ONNX export, as the `Decoding` that the search steps through."""

import os
import sys
from pathlib import Path
from typing import Any, final

import numpy as np

from seqlens.core.constants import END, PAD
from seqlens.core.errors import missing_extra
from seqlens.core.stored import reading
from seqlens.runtime.folder import EXPORT_AGAIN
from seqlens.runtime.onnx_names import CONTEXT, DECODER_FILE, ENCODER_FILE, GREEDY_FILE, NEXT, STATE, WEIGHTS_FILE
from seqlens.search.decoding import Hypothesis, NextTokens

_MAX_BYTES_FOR_LOOP = 20_000_000  # a larger model gains little from it, and would have its weights in memory twice
_ONLY_FATAL = 4  # any other failure reaches us as an exception


@final
class OnnxGraphs:
    """The sessions of the encoder and the decoder. Several threads may run them at once.

    Args:
        folder: The exported folder.
        threads: How many threads work on one operator.

    Attributes:
        step_outputs: The names of what the decoder gives beside its states.
        greedy: The session of the whole greedy search, if it is worth having.
    """

    def __init__(self, folder: Path, threads: int) -> None:
        self.encoder = _session(folder / ENCODER_FILE, threads)
        self.decoder = _session(folder / DECODER_FILE, threads)
        handed_on = [output.name for output in self.encoder.get_outputs()]
        self.contexts = [name for name in handed_on if name.startswith(CONTEXT)]
        self.states = [name for name in handed_on if name.startswith(STATE)]
        self.step_outputs = [output.name for output in self.decoder.get_outputs() if not output.name.startswith(NEXT)]
        self.greedy = None
        if (folder / WEIGHTS_FILE).stat().st_size <= _MAX_BYTES_FOR_LOOP:
            self.greedy = _session(folder / GREEDY_FILE, threads)

    def greedy_search(
        self, sources: list[list[int]], limits: list[int], length_penalty: float
    ) -> list[list[Hypothesis]]:
        """Return what `beam_search` returns with a beam of one. Every row takes as many steps as the longest."""
        assert self.greedy is not None
        inputs = {"source": padded(sources), "limits": np.array(limits, dtype=np.int64)}
        columns = [column.T.tolist() for column in self.greedy.run(None, inputs)]
        results = []
        for limit, tokens, log_probs, end_log_probs, *positions in zip(limits, *columns, strict=True):
            length = min(limit, [*tokens, END].index(END))
            log_prob = sum(log_probs[:length]) + end_log_probs[length]
            score = log_prob / (length + 1) ** length_penalty
            attended = positions[0][:length] if positions else None
            found = Hypothesis(score, log_prob, tokens[:length], log_probs[:length], attended, tokens[length] != END)
            results.append([found] if log_prob > -np.inf else [])
        return results


@final
class OnnxDecoding:
    """Holds the context and the state during one search.

    Args:
        graphs: The model.
        sources: The token ids of each example of the batch.
        keeps_all: Whether `history` is to get every output of every step.
    """

    def __init__(self, graphs: OnnxGraphs, sources: list[list[int]], keeps_all: bool = False) -> None:
        self._graphs = graphs
        names = [*graphs.contexts, *graphs.states]
        self._inputs = dict(zip(names, graphs.encoder.run(names, {"source": padded(sources)}), strict=True))
        self._outputs = [name for name in graphs.step_outputs if keeps_all or name in ("log_probs", "attention")]
        self._fetched = [*(NEXT + name for name in graphs.states), *self._outputs]
        self.history: list[dict[str, np.ndarray]] = []
        self._keeps_all = keeps_all

    def step(self, tokens: np.ndarray, position: int) -> NextTokens:
        inputs = self._inputs
        inputs["tokens"] = tokens
        inputs["position"] = np.array([position], dtype=np.int64)
        results = self._graphs.decoder.run(self._fetched, inputs)
        states = self._graphs.states
        inputs.update(zip(states, results, strict=False))
        outputs = dict(zip(self._outputs, results[len(states) :], strict=True))
        if self._keeps_all:
            self.history.append(outputs)
        positions = outputs["attention"].argmax(axis=1).tolist() if "attention" in outputs else None
        return NextTokens(outputs["log_probs"], positions)

    def keep_hypotheses(self, rows: np.ndarray) -> None:
        for name in self._graphs.states:
            self._inputs[name] = self._inputs[name].take(rows, axis=0)

    def keep_examples(self, examples: np.ndarray) -> None:
        for name in self._graphs.contexts:
            self._inputs[name] = self._inputs[name].take(examples, axis=0)


def padded(sources: list[list[int]]) -> np.ndarray:
    longest = max(map(len, sources))
    return np.array([ids + [PAD] * (longest - len(ids)) for ids in sources], dtype=np.int64)


def _session(file: Path, threads: int) -> Any:
    if "onnxruntime" not in sys.modules:  # otherwise the host has made its own choice
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # by default it reports its use to Microsoft
    try:
        import onnxruntime
    except ImportError:
        raise missing_extra("ONNX", "export") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _ONLY_FATAL
    options.enable_mem_pattern = False  # it keeps a plan for every new shape, so a server's memory would grow
    with reading(file, EXPORT_AGAIN):
        return onnxruntime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])
