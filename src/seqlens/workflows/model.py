"""`seqlens.Model`: a trained model as users meet it, whatever its kind."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from seqlens.core.arguments import check_count
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.log import log
from seqlens.core.model_files import model_output_folder
from seqlens.core.option_names import option
from seqlens.core.predictor import Generator, SearchOptions, TextModel
from seqlens.core.spreadsheet import spreadsheet_path
from seqlens.data.readers import Data, Input, ReadOptions, clean_text
from seqlens.data.readers.references import MoreReferences, split_paths
from seqlens.inference.controls import Controls
from seqlens.inference.diagnostics import Diagnostics
from seqlens.inference.review import Review
from seqlens.workflows.inputs import as_list
from seqlens.workflows.model_steps import ModelSteps
from seqlens.workflows.output_table import write_outputs
from seqlens.workflows.research.continuations import has_continuations, score_continuations

# Imported on use, since they would delay every command.
if TYPE_CHECKING:
    from seqlens.workflows.research.components import Components
    from seqlens.workflows.research.intervene import UserHook
    from seqlens.workflows.research.show import ExamplePage
    from seqlens.workflows.research.traces import ExampleTrace

_FILES_OF_ANY_MODEL = ("config.json", "model.safetensors")
_FILL_BEAM = 15
_MAX_SAMPLES = 10_000
_MAX_GENERATED = 1_000_000


class Model(ModelSteps):
    """A trained model, from `seqlens.train`, `seqlens.load` or `seqlens.wrap`. Several threads may use one at once.

    An input is a string. For a model that reads features or two sources it is a tuple of strings, or one string with
    tabs between the parts. For a model of pictures, clips or sounds it is a path. In place of a list of inputs
    you can give a table, such as a DataFrame, in which the model finds the columns that it was trained on.

    Attributes:
        path: The model's folder, or its name on the Hugging Face hub.
        validation: The scores that `train` ended with. A loaded model has None.
    """

    def __repr__(self) -> str:
        under = "".join(f', under "{name}"' for name in self.info.interventions)
        return f"<seqlens model {self.path}: {self.info.summary}{under}>"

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
        lexicon: Data | None = None,
        glossary: Data | None = None,
        split_sentences: bool = False,
        no_repeat: int | None = None,
        min_length: int | None = None,
        reading: ReadOptions | None = None,
        min_confidence: float | None = None,
        review: str | Path | None = None,
        intervene: str | Iterable[str] = (),
    ) -> list[str]:
        """Return the best output for each input.

        Args:
            inputs: The inputs.
            beam: The number of hypotheses kept at each step, where 1 is greedy. By default it is the model's own.
            length_penalty: Outputs are ranked by log p / length ** length_penalty. By default it is the model's own.
            batch_size: The most inputs that are decoded together. It changes no output.
            lexicon: Whole inputs with their answers, which are given as they stand: a file, a dict, pairs or a table.
            glossary: Terms, each with the words that must stand for it in the output, in the same forms.
            split_sentences: Whether each sentence of an input is answered on its own, and the answers are joined.
            no_repeat: No run of this many tokens occurs twice in an output.
            min_length: The fewest tokens that an output may have.
            reading: Which columns of a table hold the inputs, where they are not those of the training data.
            min_confidence: An output whose confidence is below this, from 0 to 1, is withheld.
            review: A file for the withheld inputs and their candidates: .tsv, .csv, .xlsx or .jsonl.
            intervene: Interventions to run under, such as "remove cross.0.1", as for the method `intervene`.

        Returns:
            One string for each input. It is empty if it was withheld, or if the input was empty or could not be read.
        """
        options = SearchOptions(beam, 1, length_penalty, batch_size, no_repeat=no_repeat, min_length=min_length)
        controls = Controls.of(self, lexicon=lexicon, glossary=glossary, split_sentences=split_sentences)
        reviewer = Review.of(self, min_confidence, review, [lexicon, glossary])
        examples = self.parse(inputs, reading)
        model = self.under(intervene, [self.prefixed(example) for example in examples if example.source])
        return model._outputs(examples, options, controls, reviewer)

    @entry_point
    def evaluate(
        self,
        data: Data,
        *,
        reference: MoreReferences | None = None,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int | None = None,
        lexicon: Data | None = None,
        glossary: Data | None = None,
        split_sentences: bool = False,
        no_repeat: int | None = None,
        min_length: int | None = None,
        samples: int | None = None,
        reading: ReadOptions | None = None,
        out: str | Path | None = None,
        intervene: str | Iterable[str] = (),
    ) -> dict[str, Any]:
        """Score the model's outputs against references. Rows with one input count as several references for it.

        Args:
            data: A path, a list of two paths, a table such as a DataFrame, or a list of (source, target) pairs.
            reference: More references: a list of files or of sequences, each with one text for every row of `data`.
                With these, `data` needs no targets of its own.
            beam: As for `predict`.
            length_penalty: As for `predict`.
            batch_size: As for `predict`.
            lexicon: As for `predict`.
            glossary: As for `predict`.
            split_sentences: As for `predict`.
            no_repeat: As for `predict`.
            min_length: As for `predict`.
            samples: For a variational autoencoder, the number of codes to draw for each text.
            reading: How to read the files, where that is not recognised.
            out: A file for a row for each example, with its output, edits, confidence and loss: .tsv, .csv, .xlsx or
                .jsonl.
            intervene: As for `predict`.

        Returns:
            The scores in percent by their names, with `perplexity`, the number of `examples`, the scores `by_length`
            and the reliability of the confidence.
        """
        options = SearchOptions(beam, 1, length_penalty, batch_size, no_repeat=no_repeat, min_length=min_length)
        controls = Controls.of(self, lexicon=lexicon, glossary=glossary, split_sentences=split_sentences)
        if samples is not None:
            self._check_samples(samples)
        for name in ("no_repeat", "min_length"):
            if getattr(options, name):
                self._require_answers(name)
        table = None
        if out is not None:
            self._require_answers("out")
            table = spreadsheet_path(out, "out", [*as_list(data), *as_list(reference), lexicon, glossary], [self.path])
        if not self.info.task.is_text_only and reference is None:
            data, reference = split_paths(data)
        if reference is None:
            examples = self.read(data, reading)
        else:
            examples = self._read_with_references(data, reference, reading or ReadOptions())
        model = self.under(intervene, examples)
        evaluation = model.evaluation(examples, options, samples, controls=controls)
        if table is not None:
            write_outputs(table, evaluation, examples, model.predictor, self.columns, self.prefix)
        return evaluation.as_json()

    @entry_point
    def score(self, data: Data, *, reading: ReadOptions | None = None) -> list[float | None]:
        """Return the natural log-probability that the model gives each row's target.

        Args:
            data: A path, a list of two paths, a table such as a DataFrame, or a list of (source, target) pairs.
                For a language model it is texts. A pretrained one also takes a list of (prompt, continuation) pairs.
            reading: How to read the files, where that is not recognised.

        Returns:
            One number for each row, the end token included, or None for a row that could not be scored.
        """
        is_causal = isinstance(self.predictor, TextModel) and self.predictor.objective == "causal"
        # Our own language models read pairs as training does, which takes the first text. Released programs rely on it.
        if is_causal and self.info.is_external and reading is None:
            if isinstance(data, Iterator):
                data = list(data)
            if has_continuations(data):
                return score_continuations(self, data)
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
        check_count("count", count, 1, _MAX_GENERATED)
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
        check_count("count", count, 1, _MAX_GENERATED)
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

    @entry_point
    def trace(self, inputs: "Input | list[Any]") -> "ExampleTrace | list[ExampleTrace]":
        """Run the model on some examples, and return what it computed as NumPy arrays without padding.

        Args:
            inputs: One input, which is traced along the model's own output; a tuple of the input's parts and a target
                to follow; or a list of those. For a language model, a tuple is a prompt and its continuation.

        Returns:
            A trace, or a list of them for a list. `trace["cross.0.1"]` has one head's `weights`, `scores`, `queries`,
            `keys` and `values`.
        """
        from seqlens.workflows.research.traces import trace_inputs

        return trace_inputs(self, inputs)

    @entry_point
    def intervene(
        self,
        *interventions: "str | UserHook | Iterable[str | UserHook]",
        data: Data | None = None,
        components: "Components | str | Path | None" = None,
        reading: ReadOptions | None = None,
    ) -> "Model":
        """Return a model that runs under some interventions. This one is unchanged, and the two share their weights.

        Args:
            *interventions: Each is "remove PLACES", "mean PLACES", "keep TERMS in PLACES" or "drop TERMS in PLACES",
                or a function `(point, tensor)` that returns the tensor to go on with.
            data: Examples to measure the heads on, which all but "remove" and functions need. By default they are
                the held-out examples in the model's folder, or else its training files.
            components: In place of `data`: an explanation's `components`, or the file that they were saved to.
            reading: How to read `data`, where that is not recognised.
        """
        from seqlens.workflows.research.intervene import intervene

        examples = None if data is None else self.read(data, reading, need_target=False)
        return Model(*intervene(self, interventions, examples, components), self.prefix)

    @entry_point
    def show(self, text: Input) -> "ExamplePage":
        """Return the live page's view of one example, which shows itself in a notebook and has `save(file)`.

        Args:
            text: An input, or a tuple of its parts and a target, as for `trace`.
        """
        from seqlens.workflows.research.show import show

        return show(self, text)

    @entry_point
    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write what predicting needs to a new folder, without the checkpoint, the report or the held-out examples.

        Args:
            folder: Where to write. `seqlens.load` opens it.
            overwrite: Whether a model that is there already may be replaced.

        Returns:
            The folder's path.
        """
        if self.info.save is None:
            raise SeqlensError(
                "This model has no files of its own to save. That is so under an intervention, for a wrapped module, "
                "and for an ensemble of several folders."
            )
        path = model_output_folder(folder, "folder")
        if not overwrite and any((path / name).exists() for name in _FILES_OF_ANY_MODEL):
            raise SeqlensError(f"{path} holds a model already. Give another folder, or {option('overwrite', True)}.")
        self.info.save(path, overwrite)
        return path

    def under(self, interventions: str | Iterable[str], inputs: Sequence[Example]) -> "Model":
        """Internal: carry out the argument `intervene`. Without examples of its own, heads are measured on `inputs`."""
        if not interventions:
            return self
        from seqlens.workflows.research.intervene import intervene

        return Model(*intervene(self, [interventions], fallback=inputs), self.prefix)

    def _check_samples(self, samples: int) -> None:
        check_count("samples", samples, 1, _MAX_SAMPLES)
        if not (isinstance(self.predictor, TextModel) and self.predictor.objective == "variational"):
            raise SeqlensError(
                f"{option('samples')} is for a variational autoencoder, and {self.path} is none. Leave it out."
            )

    def _generator(self) -> Generator:
        if not isinstance(self.predictor, Generator):
            raise self.refusal("cannot generate: only a network that seqlens trained can.")
        return self.predictor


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
