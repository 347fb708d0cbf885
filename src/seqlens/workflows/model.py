"""A trained model, as users meet it."""

import os
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.log import log
from seqlens.core.predictor import Embedder, Predictor, Scorer, SearchOptions, why_left_out
from seqlens.data.readers import Columns, Data, Dataset, ReadOptions, clean_text, input_parts, open_data, wanted_input
from seqlens.inference import generate as generation
from seqlens.inference.language_models import VariationalModel
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.evaluation import Evaluation, evaluate
from seqlens.search.constraints import Sampling
from seqlens.workflows.diagnostics import Diagnostics

Input = str | Path | tuple[str, str] | tuple[str, str, str]
_SCORED_AT_ONCE = 5000
_FILLING_BEAM = 15
_MOST_SAMPLES, _MOST_GENERATED = 10_000, 1_000_000


@dataclass(frozen=True)
class ModelInfo:
    """Where a model came from, and what is known of it beside its answers."""

    path: Path  # its folder, or its name on a hub
    summary: str  # what it is, in a line
    facts: dict[str, str]  # for the report
    columns: Columns | None = None  # of the training data; the default for later data
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each validation
    is_external: bool = False  # trained elsewhere, and probably slow to decode
    is_audio: bool = False  # its sources are the paths of audio files
    parameters: int | None = None


class Model:
    """What `seqlens.train` and `seqlens.load` return."""

    def __init__(self, predictor: Predictor, info: ModelInfo, prefix: str = "") -> None:
        self.predictor, self.info, self.path, self.prefix = predictor, info, info.path, prefix
        self.validation: dict[str, Any] | None = None  # the scores that `train` ended with

    def __repr__(self) -> str:
        return f"<seqlens model {self.path}: {self.info.summary}>"

    @property
    def report(self) -> Path:
        """Where `train` writes the report."""
        return self.path / "report" / "report.html"

    @property
    def columns(self) -> Columns:
        return self.info.columns or Columns()

    def predict(
        self,
        inputs: Iterable[Input],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int | None = None,
    ) -> list[str]:
        """The best output for each input. An input of several parts is a tuple, or has tabs between them."""
        found = self.search(inputs, beam=beam, length_penalty=length_penalty, batch_size=batch_size)
        return [prediction.text for prediction in found]

    def search(
        self,
        inputs: Iterable[Input],
        *,
        beam: int | None = None,
        nbest: int = 1,
        length_penalty: float | None = None,
        batch_size: int | None = None,
    ) -> list[Prediction]:
        """Like `predict`, with the `nbest` best candidates and each token's confidence and source position."""
        diagnostics = Diagnostics("input")
        found = self.answer(self.parse(inputs), SearchOptions(beam, nbest, length_penalty, batch_size), diagnostics)
        diagnostics.warn()
        return found

    def evaluate(
        self,
        data: Data,
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int | None = None,
        samples: int | None = None,
        reading: ReadOptions | None = None,
    ) -> dict[str, Any]:
        """Scores in percent, the perplexity, and `by_length`. Rows with one source are several references."""
        options = SearchOptions(beam, 1, length_penalty, batch_size)
        if samples is not None and not 1 <= samples <= _MOST_SAMPLES:
            raise SeqlensError(f"--samples must be between 1 and {_MOST_SAMPLES:,}, not {samples}.")
        if samples is not None and not isinstance(self.predictor, VariationalModel):
            raise SeqlensError(f"--samples is for a variational autoencoder, and {self.path} is none. Leave it out.")
        return self.evaluation(self.read(data, reading), options, samples).as_json()

    def score(self, data: Data, *, reading: ReadOptions | None = None) -> list[float | None]:
        """The natural log-probability of each row's target; None for a row that could not be scored."""
        return list(self.scores(data, reading))

    def embed(self, inputs: Iterable[Input]) -> np.ndarray:
        """A vector for each input, as [inputs, width]. An input that is empty or cannot be read has NaN."""
        return self.vectors(self.parse(inputs), Diagnostics("input"))

    def generate(
        self,
        count: int = 1,
        *,
        prefix: str = "",
        text: Input | None = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> list[str]:
        """Random texts that start with `prefix`. All but a language model and a VAE need an input `text` to answer."""
        given = None if text is None else self.prefixed(self.parse([text])[0])
        sampling, seed = Sampling(temperature, top_k, top_p), secrets.randbits(32) if seed is None else seed % 2**32
        return _texts(generation.sample(self._writer(count), count, given, clean_text(prefix), sampling, seed))

    def interpolate(self, first: Input, last: Input, count: int = 7) -> list[str]:
        """What an autoencoder writes for `count` codes, from that of one text to that of another."""
        start, end = map(self.prefixed, self.parse([first, last]))
        return _texts(generation.interpolate(self._writer(count), start, end, count))

    def fill(self, texts: Iterable[str], *, beam: int | None = None) -> list[str]:
        """Each text with a token in place of each lone underscore."""
        if not self.columns.own_target:
            raise SeqlensError(f"{self.path} learned from pairs. Only a model of text alone can fill gaps.")
        return _texts(
            generation.fill(
                self._writer(1),
                [example.source for example in self.parse(texts)],
                _FILLING_BEAM if beam is None else beam,
            )
        )

    # What follows is internal.

    def vectors(self, examples: Sequence[Example], diagnostics: Diagnostics) -> np.ndarray:
        if not isinstance(self.predictor, Embedder):
            raise SeqlensError(f"{self.path} has no encoder, so it gives no vectors.")
        rows = [row for row, example in enumerate(examples) if example.source]
        found = self.predictor.embed([self.prefixed(examples[row]) for row in rows])
        vectors = np.full((len(examples), found.shape[1]), np.nan, dtype=np.float32)
        vectors[rows] = found
        for row in (row for row in rows if not np.isfinite(vectors[row]).any()):
            diagnostics.problem(examples[row].line, why_left_out(self.predictor, examples[row]))
        return vectors

    def parse(self, inputs: Iterable[Input]) -> list[Example]:
        if isinstance(inputs, str):
            raise SeqlensError(f"Give a list of inputs, not one string: [{inputs[:40]!r}].")
        examples, parts = [], input_parts(self.columns)
        for number, given in enumerate(inputs, 1):
            given = os.fspath(given) if isinstance(given, os.PathLike) else given
            cells = (given.rsplit("\t", len(parts) - 1) if isinstance(given, str) else given) if given else [""]
            if not (isinstance(cells, list | tuple) and all(isinstance(cell, str) for cell in cells)):
                raise SeqlensError(f"Input {number} is {given!r}, not text.")
            if any(map(clean_text, cells)) and len(cells) != len(parts):
                wanted = wanted_input(parts) if parts[1:] else "one string"
                raise SeqlensError(f"Input {number} is {given!r}, but this model takes {wanted}.")
            fields: dict[str, Any] = dict(zip(parts, map(clean_text, cells), strict=False))
            examples.append(Example(**fields, line=number))
        return examples

    def answer(self, examples: Sequence[Example], options: SearchOptions, diagnostics: Diagnostics) -> list[Prediction]:
        """An empty source gets an empty answer."""
        found = iter(self.predictor.search([self.prefixed(e) for e in examples if e.source], options))
        predictions = [next(found) if example.source else Prediction([]) for example in examples]
        diagnostics.note(examples, predictions)
        return predictions

    def prefixed(self, example: Example) -> Example:
        return with_prefix(example, self.prefix)

    def read(self, data: Data, reading: ReadOptions | None, need_target: bool = True) -> list[Example]:
        dataset = self.open(data, reading, need_target)
        examples = [self.prefixed(example) for example in dataset]
        warn_of(dataset)
        return examples

    def evaluation(self, examples: Sequence[Example], options: SearchOptions, samples: int | None = None) -> Evaluation:
        evaluation = evaluate(self.predictor, examples, options, samples, self.prefix)
        diagnostics = Diagnostics("line")
        diagnostics.note_evaluation(self.predictor, examples, evaluation)
        diagnostics.warn()
        return evaluation

    def scores(self, data: Data, reading: ReadOptions | None) -> Iterator[float | None]:
        if not isinstance(self.predictor, Scorer):
            raise SeqlensError(f"{self.path} gives no probabilities. `seqlens evaluate` scores its outputs.")
        dataset = self.open(data, reading, need_target=True)
        rows, diagnostics = dataset.rows(), Diagnostics(dataset.unit)
        while chunk := list(islice(rows, _SCORED_AT_ONCE)):
            examples = [self.prefixed(row) for row in chunk if isinstance(row, Example)]
            diagnostics.unknown += Counter(token for e in examples for token in self.predictor.unknown(e))
            found = zip(examples, self.predictor.token_log_probs(examples), strict=True)
            for row in chunk:
                example, log_probs = next(found) if isinstance(row, Example) else (None, None)
                if log_probs is None and example is not None:
                    diagnostics.problem(example.line, why_left_out(self.predictor, example))
                yield None if log_probs is None else sum(log_probs)
        warn_of(dataset)
        diagnostics.warn()

    def open(self, data: Data, reading: ReadOptions | None, need_target: bool) -> Dataset:
        reading = reading or ReadOptions()
        if "second_source" in reading.columns and self.columns.second_source is None:
            raise SeqlensError(f"{self.path} reads one source. Give one --source.")
        if reading.features is not None and self.columns.features is None:
            raise SeqlensError(f"{self.path} was trained without features. Leave --features out.")
        return open_data(data, reading, remembered=self.info.columns, need_target=need_target)

    def _writer(self, count: int) -> NeuralPredictor:
        if not 1 <= count <= _MOST_GENERATED:
            raise SeqlensError(f"--count must be between 1 and {_MOST_GENERATED:,}, not {count}.")
        if not isinstance(self.predictor, NeuralPredictor):
            raise SeqlensError(f"{self.path} cannot generate: only a network that seqlens trained can.")
        return self.predictor


def _texts(predictions: Sequence[Prediction]) -> list[str]:
    if problem := next((prediction.problem for prediction in predictions if prediction.problem), None):
        raise SeqlensError(f"The model cannot read its input: {problem}.")
    if cut_off := sum(candidate.truncated for prediction in predictions for candidate in prediction.candidates[:1]):
        log.warning("Texts cut off at the length limit, which follows from the training data: %d.", cut_off)
    return [prediction.text for prediction in predictions]


def check_prefix(prefix: str, columns: Columns) -> None:
    if prefix and (columns.files or columns.own_target):
        reads = "files, which can have no text before them" if columns.files else "texts that are their own targets"
        raise SeqlensError(f"This model reads {reads}. Leave --prefix out.")


def with_prefix(example: Example, prefix: str) -> Example:
    return replace(example, source=prefix + example.source) if prefix else example


def warn_of(dataset: Dataset) -> None:
    for note in dataset.notes():
        log.warning("%s", note)
