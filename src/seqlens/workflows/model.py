"""A trained model, as users meet it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.messages import log
from seqlens.core.predictor import Predictor, Scorer, SearchOptions, why_left_out
from seqlens.data.reading import Columns, Data, Dataset, ReadOptions, clean_text, open_data
from seqlens.metrics.evaluation import Evaluation, evaluate
from seqlens.workflows.mishaps import Mishaps

Input = str | tuple[str, str]
_SCORED_AT_ONCE = 5000


@dataclass(frozen=True)
class Origin:
    """Where a model came from, and what is known of it beside its answers."""

    path: Path  # its folder, or its name on a hub
    summary: str  # what it is, in a line
    facts: dict[str, str]  # for the report
    columns: Columns | None = None  # of the training data; the default for later data
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each validation
    is_foreign: bool = False  # trained elsewhere, and probably slow to decode
    hears: bool = False  # its sources are the paths of audio files


class Model:
    """What `seqlens.train` and `seqlens.load` return."""

    def __init__(self, predictor: Predictor, origin: Origin, prefix: str = "") -> None:
        self.predictor, self.origin, self.path, self.prefix = predictor, origin, origin.path, prefix
        self.validation: dict[str, Any] | None = None  # the scores that `train` ended with

    def __repr__(self) -> str:
        return f"<seqlens model {self.path}: {self.origin.summary}>"

    @property
    def report(self) -> Path:
        """Where `train` writes the report."""
        return self.path / "report" / "report.html"

    @property
    def has_features(self) -> bool:
        return self.origin.columns is not None and self.origin.columns.features is not None

    def predict(
        self,
        inputs: Iterable[Input],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int | None = None,
    ) -> list[str]:
        """The best output for each input. With features, an input is (source, features) or has a tab between them."""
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
        mishaps = Mishaps("input")
        found = self.answer(self.parse(inputs), SearchOptions(beam, nbest, length_penalty, batch_size), mishaps)
        mishaps.warn()
        return found

    def evaluate(
        self,
        data: Data,
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int | None = None,
        reading: ReadOptions | None = None,
    ) -> dict[str, Any]:
        """Scores in percent, the perplexity, and `by_length`. Rows with one source are several references."""
        options = SearchOptions(beam, 1, length_penalty, batch_size)
        return self.evaluation(self.read(data, reading), options).as_json()

    def score(self, data: Data, *, reading: ReadOptions | None = None) -> list[float | None]:
        """The natural log-probability of each row's target; None for a row that could not be scored."""
        return list(self.scores(data, reading))

    # What follows is internal.

    def parse(self, inputs: Iterable[Input]) -> list[Example]:
        if isinstance(inputs, str):
            raise SeqlensError(f"Give a list of inputs, not one string: [{inputs[:40]!r}].")
        examples = []
        for number, given in enumerate(inputs, 1):
            cells = (given.rsplit("\t", self.has_features) if isinstance(given, str) else given) if given else [""]
            if not (isinstance(cells, list | tuple) and all(isinstance(cell, str) for cell in cells)):
                raise SeqlensError(f"Input {number} is {given!r}, not text.")
            if any(map(clean_text, cells)) and len(cells) != 1 + self.has_features:
                wanted = "a source and its features, with a tab between" if self.has_features else "one string"
                raise SeqlensError(f"Input {number} is {given!r}, but this model takes {wanted}.")
            examples.append(Example(clean_text(cells[0]), None, clean_text(cells[1]) if cells[1:] else None, number))
        return examples

    def answer(self, examples: Sequence[Example], options: SearchOptions, mishaps: Mishaps) -> list[Prediction]:
        """An empty source gets an empty answer."""
        found = iter(self.predictor.search([self.prefixed(e) for e in examples if e.source], options))
        predictions = [next(found) if example.source else Prediction([]) for example in examples]
        mishaps.note(examples, predictions)
        return predictions

    def prefixed(self, example: Example) -> Example:
        return with_prefix(example, self.prefix)

    def located(self, example: Example, data: Data) -> Example:
        """An audio file is looked for beside the table that lists it, and then in the working directory."""
        table = data[0] if isinstance(data, list | tuple) and data else data
        if self.origin.hears and isinstance(table, str | Path):
            with suppress(OSError):
                if (beside := Path(table).expanduser().parent / example.source).is_file():
                    return replace(example, source=str(beside))
        return example

    def read(self, data: Data, reading: ReadOptions | None, need_target: bool = True) -> list[Example]:
        dataset = self._open(data, reading, need_target)
        examples = [self.prefixed(self.located(example, data)) for example in dataset]
        warn_of(dataset)
        return examples

    def evaluation(self, examples: Sequence[Example], options: SearchOptions) -> Evaluation:
        evaluation = evaluate(self.predictor, examples, options)
        mishaps = Mishaps("line")
        mishaps.note(evaluation.inputs, evaluation.predictions)
        mishaps.warn()
        return evaluation

    def scores(self, data: Data, reading: ReadOptions | None) -> Iterator[float | None]:
        if not isinstance(self.predictor, Scorer):
            raise SeqlensError(f"{self.path} gives no probabilities. `seqlens evaluate` scores its outputs.")
        dataset = self._open(data, reading, need_target=True)
        rows, mishaps = dataset.rows(), Mishaps(dataset.unit)
        while chunk := list(islice(rows, _SCORED_AT_ONCE)):
            examples = [self.prefixed(self.located(row, data)) for row in chunk if isinstance(row, Example)]
            mishaps.unknown += Counter(token for e in examples for token in self.predictor.unknown(e))
            found = zip(examples, self.predictor.token_log_probs(examples), strict=True)
            for row in chunk:
                example, log_probs = next(found) if isinstance(row, Example) else (None, None)
                if log_probs is None and example is not None:
                    mishaps.problem(example.line, why_left_out(self.predictor, example))
                yield None if log_probs is None else sum(log_probs)
        warn_of(dataset)
        mishaps.warn()

    def _open(self, data: Data, reading: ReadOptions | None, need_target: bool) -> Dataset:
        reading = reading or ReadOptions()
        if reading.features is not None and not self.has_features:
            raise SeqlensError(f"{self.path} was trained without features. Leave --features out.")
        return open_data(data, reading, remembered=self.origin.columns, need_target=need_target)


def with_prefix(example: Example, prefix: str) -> Example:
    return replace(example, source=prefix + example.source) if prefix else example


def warn_of(dataset: Dataset) -> None:
    for note in dataset.notes():
        log.warning("%s", note)
