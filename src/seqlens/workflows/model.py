"""`seqlens.Model`: a trained model as users meet it, whatever its kind."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.log import log
from seqlens.core.option_names import command, option, reading_option
from seqlens.core.predictor import Embedder, Generator, Predictor, Scorer, SearchOptions, TextModel, why_left_out
from seqlens.data.readers import Columns, Data, Dataset, Input, ReadOptions, clean_text, open_data, parse_inputs
from seqlens.data.readers.references import MoreReferences, ReferencedDataset, split_paths
from seqlens.inference.diagnostics import Diagnostics
from seqlens.metrics.evaluation import Evaluation, evaluate
from seqlens.metrics.evidence import RIVALS
from seqlens.workflows.inputs import warn_of, with_prefix
from seqlens.workflows.model_info import ModelInfo
from seqlens.workflows.review import Review, table_path, write_outputs

_SCORED_AT_ONCE = 5000
_FILL_BEAM = 15
_MAX_SAMPLES = 10_000
_MAX_GENERATED = 1_000_000


class Model:
    """A trained model, from `seqlens.train`, `seqlens.load` or `seqlens.wrap`. Several threads may use one at once.

    An input is a string. For a model that reads features or two sources it is a tuple of strings, or one string with
    tabs between the parts. For a model of pictures, clips or sounds it is a path. In place of a list of inputs
    you can give a table, such as a DataFrame, in which the model finds the columns that it was trained on.

    Attributes:
        path: The model's folder, or its name on the Hugging Face hub.
        validation: The scores that `train` ended with. A loaded model has None.
    """

    def __init__(self, predictor: Predictor, info: ModelInfo, prefix: str = "") -> None:
        self.predictor = predictor
        self.info = info
        self.path = info.path
        self.prefix = prefix
        self.validation: dict[str, Any] | None = None

    def __repr__(self) -> str:
        return f"<seqlens model {self.path}: {self.info.summary}>"

    @property
    def report(self) -> Path:
        """The path at which `train` writes the report."""
        return self.path / "report" / "report.html"

    @entry_point
    def predict(
        self,
        inputs: Iterable[Input],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int | None = None,
        reading: ReadOptions | None = None,
        min_confidence: float | None = None,
        review: str | Path | None = None,
    ) -> list[str]:
        """Return the best output for each input.

        Args:
            inputs: The inputs.
            beam: The number of hypotheses kept at each step, where 1 is greedy. By default it is the model's own.
            length_penalty: Outputs are ranked by log p / length ** length_penalty. By default it is the model's own.
            batch_size: The most inputs that are decoded together. It changes no output.
            reading: Which columns of a table hold the inputs, where they are not those of the training data.
            min_confidence: An output whose confidence is below this, from 0 to 1, is withheld.
            review: A file for the withheld inputs and their candidates: .tsv, .csv, .xlsx or .jsonl.

        Returns:
            One string for each input. It is empty if it was withheld, or if the input was empty or could not be read.
        """
        options = SearchOptions(beam, 1, length_penalty, batch_size)
        reviewer = self.review(min_confidence, review)
        examples = self.parse(inputs, reading)
        diagnostics = Diagnostics("input")
        predictions = self.answer(examples, options, diagnostics, with_confidence=reviewer is not None)
        diagnostics.warn()
        if reviewer is None:
            return [prediction.text for prediction in predictions]
        outputs = []
        for example, prediction in zip(examples, predictions, strict=True):
            outputs.append("" if reviewer.withholds(example, prediction) else prediction.text)
        reviewer.save()
        return outputs

    @entry_point
    def search(
        self,
        inputs: Iterable[Input],
        *,
        beam: int | None = None,
        nbest: int = 1,
        length_penalty: float | None = None,
        batch_size: int | None = None,
        reading: ReadOptions | None = None,
    ) -> list[Prediction]:
        """Return the best candidates for each input, with their scores and the confidence of the best.

        Args:
            inputs: The inputs.
            beam: As for `predict`.
            nbest: The most candidates for each input.
            length_penalty: As for `predict`.
            batch_size: As for `predict`.
            reading: As for `predict`.

        Returns:
            One `Prediction` for each input, with `.text`, `.confidence`, `.candidates`, `.source_tokens`, `.unknown`
            and `.problem`.
        """
        options = SearchOptions(beam, nbest, length_penalty, batch_size)
        diagnostics = Diagnostics("input")
        predictions = self.answer(self.parse(inputs, reading), options, diagnostics, with_confidence=True)
        diagnostics.warn()
        return [replace(prediction, candidates=prediction.candidates[:nbest]) for prediction in predictions]

    @entry_point
    def evaluate(
        self,
        data: Data,
        *,
        reference: MoreReferences | None = None,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int | None = None,
        samples: int | None = None,
        reading: ReadOptions | None = None,
        out: str | Path | None = None,
    ) -> dict[str, Any]:
        """Score the model's outputs against references. Rows with one input count as several references for it.

        Args:
            data: A path, a list of two paths, a table such as a DataFrame, or a list of (source, target) pairs.
            reference: More references: a list of files or of sequences, each with one text for every row of `data`.
                With these, `data` needs no targets of its own.
            beam: As for `predict`.
            length_penalty: As for `predict`.
            batch_size: As for `predict`.
            samples: For a variational autoencoder, the number of codes to draw for each text.
            reading: How to read the files, where that is not recognised.
            out: A file for a row for each example, with its output, edits, confidence and loss: .tsv, .csv, .xlsx or
                .jsonl.

        Returns:
            The scores in percent by their names, with `perplexity`, the number of `examples`, the scores `by_length`
            and the reliability of the confidence.
        """
        options = SearchOptions(beam, 1, length_penalty, batch_size)
        if samples is not None:
            self._check_samples(samples)
        table = None
        if out is not None:
            self._require_answers("out")
            table = table_path(out, self.path, [*_as_list(data), *_as_list(reference)])
        if not self.info.task.is_text_only and reference is None:
            data, reference = split_paths(data)
        if reference is None:
            examples = self.read(data, reading)
        else:
            examples = self._read_with_references(data, reference, reading or ReadOptions())
        evaluation = self.evaluation(examples, options, samples)
        if table is not None:
            write_outputs(table, evaluation, examples, self.predictor, self.columns, self.prefix)
        return evaluation.as_json()

    @entry_point
    def score(self, data: Data, *, reading: ReadOptions | None = None) -> list[float | None]:
        """Return the natural log-probability that the model gives each row's target.

        Args:
            data: A path, a list of two paths, a table such as a DataFrame, or a list of (source, target) pairs.
            reading: How to read the files, where that is not recognised.

        Returns:
            One number for each row, the end token included, or None for a row that could not be scored.
        """
        return list(self.scores(data, reading))

    @entry_point
    def embed(self, inputs: Iterable[Input], *, reading: ReadOptions | None = None) -> np.ndarray:
        """Return a vector for each input, as [inputs, width]. The row of an empty or unreadable input is NaN.

        Args:
            inputs: The inputs.
            reading: As for `predict`.
        """
        return self.vectors(self.parse(inputs, reading), Diagnostics("input"))

    @entry_point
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
        """Draw outputs at random.

        Args:
            count: The number of outputs.
            prefix: The text that every output starts with.
            text: The input to answer. Only a language model and a variational autoencoder need none.
            temperature: The logits are divided by this, so a lower value gives likelier outputs.
            top_k: Each token is drawn from the k likeliest.
            top_p: Each token is drawn from the fewest whose probabilities sum to this.
            seed: Equal seeds give equal outputs. By default each call gives new ones.
        """
        _check_count(count)
        source = None
        if text is not None:
            source = self.prefixed(self.parse([text])[0])
        if seed is None:
            seed = secrets.randbits(32)
        predictions = self._generator().sample(
            count,
            source,
            prefix=clean_text(prefix),
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            seed=seed % 2**32,
        )
        return _generated_texts(predictions)

    @entry_point
    def interpolate(self, first: Input, last: Input, count: int = 7) -> list[str]:
        """Return what an autoencoder writes for evenly spaced codes between those of two inputs.

        Args:
            first: The input whose code comes first.
            last: The input whose code comes last.
            count: The number of codes, both ends included.
        """
        _check_count(count)
        start, end = map(self.prefixed, self.parse([first, last]))
        return _generated_texts(self._generator().interpolate(start, end, count))

    @entry_point
    def fill(self, texts: Iterable[str], *, beam: int | None = None) -> list[str]:
        """Return each text with a token in place of each gap. Only a model of text alone can do this.

        Args:
            texts: Texts in which an underscore between spaces marks a gap.
            beam: The number of hypotheses kept at each step. By default it is 15.
        """
        if not self.info.task.is_text_only:
            raise SeqlensError(f"{self.path} learned from pairs. Only a model of text alone can fill gaps.")
        if beam is None:
            beam = _FILL_BEAM
        sources = [example.source for example in self.parse(texts)]
        return _generated_texts(self._generator().fill(sources, beam))

    # What follows is internal: the steps of the methods above, which the commands and other workflows also use.

    @property
    def columns(self) -> Columns:
        """The columns of the training data, or those of plain pairs where they are not known."""
        return self.info.columns or Columns()

    def parse(self, inputs: Iterable[Input], reading: ReadOptions | None = None) -> list[Example]:
        """Turn inputs into examples with the parts that this model reads. The prefix is not added."""
        return parse_inputs(inputs, self.columns, self._checked(reading))

    def prefixed(self, example: Example) -> Example:
        return with_prefix(example, self.prefix)

    def open(self, data: Data, reading: ReadOptions | None, need_target: bool) -> Dataset:
        """Open data, looking for the columns that the model was trained on."""
        return open_data(data, self._checked(reading), remembered=self.info.columns, need_target=need_target)

    def read(self, data: Data, reading: ReadOptions | None, need_target: bool = True) -> list[Example]:
        """Read all examples of some data, add the prefix, and log the reader's notes."""
        return self._examples(self.open(data, reading, need_target))

    def review(self, min_confidence: float | None, file: str | Path | None) -> Review | None:
        """Check the two options of `predict`, and return what carries them out, or None if they are not given."""
        Review.check(min_confidence, file)
        if min_confidence is None:
            return None
        self._require_answers("min_confidence")
        return Review(min_confidence, None if file is None else table_path(file, self.path), self.columns)

    @entry_point
    def answer(
        self,
        examples: Sequence[Example],
        options: SearchOptions,
        diagnostics: Diagnostics,
        with_confidence: bool = False,
    ) -> list[Prediction]:
        """Add the prefix to each example and search for its outputs. An empty source gets an empty prediction.

        With a confidence, a prediction keeps the rivals that it was computed from, even beyond `options.nbest`.
        """
        with_confidence = with_confidence and not isinstance(self.predictor, TextModel)
        if with_confidence:
            options = replace(options, rivals=RIVALS)
        rows = [row for row, example in enumerate(examples) if example.source]
        results = self.predictor.search([self.prefixed(examples[row]) for row in rows], options)
        if with_confidence:
            results = self.info.confidence.judge(results, max(options.nbest, RIVALS))
        answered = dict(zip(rows, results, strict=True))
        predictions = [answered.get(row) or Prediction([]) for row in range(len(examples))]
        diagnostics.note(examples, predictions)
        diagnostics.note_lengths(examples, predictions, self.info.lengths)
        return predictions

    def evaluation(
        self,
        examples: Sequence[Example],
        options: SearchOptions,
        samples: int | None = None,
        deadline: float | None = None,
    ) -> Evaluation:
        """Evaluate examples that have their prefix already, and log what went amiss. The rest is as in `evaluate`."""
        evaluation = evaluate(self.predictor, examples, options, samples, self.prefix, deadline, self.info.confidence)
        diagnostics = Diagnostics("line")
        diagnostics.note_evaluation(self.predictor, examples, evaluation)
        diagnostics.warn()
        learned = sum(example.input in self.info.learned_held_out for example in evaluation.inputs)
        if learned:
            log.warning(
                f"{learned:,} of these inputs were held out for validation, but the model learned from them too in the "
                f"end, so the scores are too high. Those that {command('train')} gave do not have this fault."
            )
        return evaluation

    def scores(self, data: Data, reading: ReadOptions | None) -> Iterator[float | None]:
        """Yield what `score` returns, without holding all the data in memory."""
        if not isinstance(self.predictor, Scorer):
            advice = f"{command('evaluate', python='Model.evaluate')} scores its outputs."
            raise SeqlensError(f"{self.path} gives no probabilities. {advice}")
        dataset = self.open(data, reading, need_target=True)
        diagnostics = Diagnostics(dataset.unit)
        rows = dataset.rows()
        while chunk := list(islice(rows, _SCORED_AT_ONCE)):
            examples = [self.prefixed(row) for row in chunk if isinstance(row, Example)]
            diagnostics.note_unknown(self.predictor, examples)
            results = zip(examples, self.predictor.token_log_probs(examples), strict=True)
            for row in chunk:
                if not isinstance(row, Example):  # the reader skipped it
                    yield None
                    continue
                example, log_probs = next(results)
                if log_probs is None:
                    diagnostics.problem(example.line, why_left_out(self.predictor, example))
                    yield None
                else:
                    yield sum(log_probs)
        warn_of(dataset)
        diagnostics.warn()

    def vectors(self, examples: Sequence[Example], diagnostics: Diagnostics) -> np.ndarray:
        """Add the prefix to each example and return what `embed` does."""
        if not isinstance(self.predictor, Embedder):
            raise SeqlensError(f"{self.path} has no encoder, so it gives no vectors.")
        rows = [row for row, example in enumerate(examples) if example.source]
        inputs = [self.prefixed(examples[row]) for row in rows]
        embedded = self.predictor.embed(inputs)
        vectors = np.full((len(examples), embedded.shape[1]), np.nan, dtype=np.float32)
        vectors[rows] = embedded
        for row in rows:
            if not np.isfinite(vectors[row]).any():
                diagnostics.problem(examples[row].line, why_left_out(self.predictor, examples[row]))
        if isinstance(self.predictor, Scorer):
            diagnostics.note_unknown(self.predictor, [replace(example, target=None) for example in inputs])
        diagnostics.warn()
        return vectors

    def _checked(self, reading: ReadOptions | None) -> ReadOptions:
        """Return the options for reading, unless they name a column that this model has no use for."""
        reading = reading or ReadOptions()
        if "second_source" in reading.columns and self.columns.second_source is None:
            raise SeqlensError(f"{self.path} reads one source. Give one {reading_option('source')}.")
        if reading.features is not None and self.columns.features is None:
            raise SeqlensError(f"{self.path} was trained without features. Leave {reading_option('features')} out.")
        return reading

    def _examples(self, dataset: Dataset) -> list[Example]:
        examples = [self.prefixed(example) for example in dataset]
        warn_of(dataset)
        return examples

    def _read_with_references(self, data: Data, reference: MoreReferences, reading: ReadOptions) -> list[Example]:
        if self.info.task.is_text_only:
            raise SeqlensError(f"{self.path} reads texts that are their own targets. Leave {option('reference')} out.")
        dataset = self.open(data, reading, need_target=False)
        return self._examples(ReferencedDataset(dataset, reference, reading, reading.keeps_empty(self.columns)))

    def _require_answers(self, name: str) -> None:
        if isinstance(self.predictor, TextModel):
            raise SeqlensError(f"{self.path} is a model of text, with no right answers. Leave {option(name)} out.")

    def _check_samples(self, samples: int) -> None:
        if not 1 <= samples <= _MAX_SAMPLES:
            raise SeqlensError(f"{option('samples')} must be between 1 and {_MAX_SAMPLES:,}, not {samples}.")
        if not (isinstance(self.predictor, TextModel) and self.predictor.estimates_likelihood):
            raise SeqlensError(
                f"{option('samples')} is for a variational autoencoder, and {self.path} is none. Leave it out."
            )

    def _generator(self) -> Generator:
        if not isinstance(self.predictor, Generator):
            raise SeqlensError(f"{self.path} cannot generate: only a network that seqlens trained can.")
        return self.predictor


def _as_list(data: object) -> Sequence[object]:
    return data if isinstance(data, list | tuple) else [data]


def _check_count(count: int) -> None:
    if not 1 <= count <= _MAX_GENERATED:
        raise SeqlensError(f"{option('count')} must be between 1 and {_MAX_GENERATED:,}, not {count}.")


def _generated_texts(predictions: Sequence[Prediction]) -> list[str]:
    truncated = 0
    for prediction in predictions:
        if prediction.problem:
            raise SeqlensError(f"The model cannot read its input: {prediction.problem}.")
        if prediction.candidates and prediction.candidates[0].truncated:
            truncated += 1
    if truncated:
        log.warning("Texts cut off at the length limit, which follows from the training data: %d.", truncated)
    return [prediction.text for prediction in predictions]
