"""The function `seqlens.compare`, which opens the models, settles the test that they share, and measures each."""

import os
import random
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from seqlens.core.arguments import check_count
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import command, option
from seqlens.core.predictor import SearchOptions, TextModel, Units
from seqlens.data.readers import Data, ReadOptions, input_parts, open_data
from seqlens.metrics.scoring import Scoring
from seqlens.report.comparison_data import ComparisonData
from seqlens.workflows.compare.agreement import statistical_links
from seqlens.workflows.compare.comparison import Comparison
from seqlens.workflows.compare.measure import SharedTest, measure_model
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.restarts import folder_with_model
from seqlens.workflows.load import as_model, is_pretrained, load
from seqlens.workflows.load_pretrained import share_beam
from seqlens.workflows.model import Model

_SHOWN_EXAMPLES = 3
_UNITS_BY_PRECEDENCE: tuple[Units, ...] = ("files", "words", "symbols", "characters", "labels")


@entry_point
def compare(
    models: Sequence[Model | str | Path],
    test: Data | None = None,
    *,
    metric: str | None = None,
    beam: int | None = None,
    limit: int = 300,
    extra: Data | None = None,
    prefix: str | None = None,
    source_language: str | None = None,
    target_language: str | None = None,
    device: str = "auto",
    reading: ReadOptions | None = None,
) -> Comparison:
    """Measure the scores, size, speed and attention of several models on one test set.

    Args:
        models: Loaded models, model folders or Hugging Face names. The first is the baseline: the others are tested
            against it with a paired bootstrap.
        test: The pairs to compare on, in any form that `seqlens.train` takes. Without them, the pairs that the models
            held out in training are used, and these must be the same for every model.
        metric: The score to rank and test by: "accuracy", "row_accuracy", "token_accuracy", "edit_error", "bleu" or
            "chrf". The default is BLEU for sentences and accuracy otherwise.
        beam: One beam size for all the models. By default each uses its own.
        limit: The largest number of inputs to measure attention on. Scores always use every input.
        extra: More pairs, such as the training data, for the word aligner that attention is compared with.
        prefix: A text to put before every source, such as T5's "translate English to German: ". If some of the models
            to be loaded are pretrained, only those get the prefix and the languages. A fine-tuned model keeps its own,
            and by default lends them and its beam to its base model.
        source_language: The code of the sources' language, for a multilingual pretrained model.
        target_language: The code of the language that a multilingual pretrained model is to write.
        device: Where to load the models that are given by folder or name: "auto", "cpu", "cuda" and so on.
        reading: How to read `test` and `extra`, where that cannot be guessed.

    Returns:
        The measurements, which can be printed as a table or saved as a page.

    Raises:
        SeqlensError: If a model or the data cannot be read, or the models cannot take the same test.
    """
    if isinstance(models, str | Path | Model) or not models:
        raise SeqlensError("Give a list of the models to compare.")
    if isinstance(limit, float) and limit >= 1:  # release 0.1 took 1e6 or math.inf for no limit
        limit = int(min(limit, sys.maxsize))
    check_count("limit", limit)
    options = SearchOptions(beam)
    reading = reading or ReadOptions()

    prompting = {"prefix": prefix, "source_language": source_language, "target_language": target_language}
    loaded = _open_models(models, device, prompting)
    _check_comparable(loaded)
    names = _distinct_names(loaded)
    source_units = _shared_units(model.predictor.source_units for model in loaded)
    target_units = _shared_units(model.predictor.target_units for model in loaded)

    examples = _read_test_examples(loaded, test, reading)
    scoring = Scoring(examples, target_units)
    metric = _choose_metric(metric, scoring)
    inputs = scoring.inputs
    sample_rows = random.Random(0).sample(range(len(inputs)), min(limit, len(inputs)))
    shown_rows = _choose_shown_rows(inputs, sample_rows)
    aligner, links = statistical_links(names, loaded, inputs, sample_rows, extra, reading)
    shared_test = SharedTest(
        examples=examples,
        inputs=inputs,
        sample_rows=sample_rows,
        shown_rows=shown_rows,
        links=links,
        metric=metric,
        options=options,
        source_units=source_units,
        target_units=target_units,
    )

    measured = []
    for name, model in zip(names, loaded, strict=True):
        log.info("Measuring %s", name)
        measured.append(measure_model(name, model, shared_test))
    if any(model.evaluation.references != measured[0].evaluation.references for model in measured):
        log.warning("Only some of the models write lower case. Each is scored in its own case, which favours those.")
    data = ComparisonData(measured, metric, shown_rows, aligner)
    for caution in data.cautions:
        log.warning("%s", caution)
    return Comparison(data)


def _open_models(models: Sequence[Model | str | Path], device: str, prompting: dict[str, Any]) -> list[Model]:
    """Load the models. Beside pretrained ones, those of seqlens get no prefix and no languages."""
    # What is no path must be a model, and `as_model` refuses anything else.
    models = [model if isinstance(model, str | os.PathLike) else as_model(model) for model in models]
    if all(isinstance(model, Model) for model in models):
        return [as_model(model, device=device, **prompting) for model in models]

    # A fine-tuned model remembers how it is prompted.
    given = [as_model(model, device=device) if _is_fine_tuned(model) else model for model in models]
    pretrained = [not isinstance(model, Model) and is_pretrained(model) for model in given]
    if prompting["prefix"] and any(map(_is_fine_tuned, models)):
        log.info("A fine-tuned model keeps the prefix that it was trained with.")
    elif prompting["prefix"] and any(pretrained) and not all(pretrained):
        log.info("Only the pretrained models get the prefix.")
    has_pretrained = any(pretrained) or any(map(_is_fine_tuned, models))
    loaded = []
    for model, model_is_pretrained in zip(given, pretrained, strict=True):
        if isinstance(model, Model):
            loaded.append(model)
        elif model_is_pretrained:
            loaded.append(_open_pretrained(model, given, device, prompting))
        elif has_pretrained:
            loaded.append(load(model, device=device))
        else:
            loaded.append(load(model, device=device, **prompting))
    return loaded


def _is_fine_tuned(model: Model | str | Path) -> bool:
    return not isinstance(model, Model) and ModelFolder(model).is_fine_tuned()


def _open_pretrained(
    name: str | Path, models: Sequence[Model | str | Path], device: str, prompting: dict[str, Any]
) -> Model:
    """Load a pretrained model. Beside one that was fine-tuned from it, only the training should tell the two apart."""
    names = (str(name), str(Path(name).expanduser().resolve()))
    tuned = next((model for model in models if isinstance(model, Model) and model.info.base_model in names), None)
    if tuned is None:
        return load(name, device=device, **prompting)
    log.info("%s is the base of %s, so by default it gets the same prefix, languages and beam.", name, tuned.path)
    given = {key: value for key, value in prompting.items() if value is not None}
    base = load(name, device=device, **(tuned.prompting() | given))
    share_beam(tuned, base)
    return base


def _check_comparable(models: Sequence[Model]) -> None:
    """Raise unless every model writes outputs, and all read the same parts of an input."""
    baseline = models[0]
    for model in models:
        if isinstance(model.predictor, TextModel):
            evaluate = command("evaluate", python="Model.evaluate")
            raise SeqlensError(f"{model.path} has no outputs to compare. {evaluate} gives its perplexity.")
        differing = set(input_parts(model.columns)) ^ set(input_parts(baseline.columns))
        if differing:
            part = "features" if "features" in differing else "a second source"
            raise SeqlensError(f"Of {baseline.path} and {model.path}, only one reads {part}, so no data fits both.")


def _distinct_names(models: Sequence[Model]) -> list[str]:
    """Name the models by their folders if those names differ, else by their paths, numbered if even those agree."""
    names = [model.path.resolve().name for model in models]
    if len(set(names)) < len(names):
        names = [str(model.path) for model in models]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return [os.fsencode(name).decode(errors="replace") for name in names]  # a path need not be valid UTF-8


def _read_test_examples(models: Sequence[Model], test: Data | None, reading: ReadOptions) -> list[Example]:
    """Read `test`, or without it the pairs that all the models held out in training."""
    baseline = models[0]
    if test is not None:
        without_prefix = Model(baseline.predictor, baseline.info)  # each model adds its own later
        return without_prefix.read(test, reading)

    remedy = f"Give the data to compare on as {option('test')}."
    baseline_file = folder_with_model(ModelFolder(baseline.path)).held_out_file
    for model in models:
        file = folder_with_model(ModelFolder(model.path)).held_out_file
        if not file.is_file():
            raise SeqlensError(f"{model.path} held out no pairs. {remedy}")
        if file.read_bytes() != baseline_file.read_bytes():
            raise SeqlensError(f"{model.path} held out other pairs than {baseline.path}. {remedy}")
    log.warning(
        "Comparing on the held-out pairs, which also chose the models. %s gives scores without that bias.",
        option("test"),
    )
    return list(open_data(baseline_file, ReadOptions(keep_empty=True)))  # It has an empty target only as an answer.


def _shared_units(units: Iterable[Units]) -> Units:
    """Choose one of the models' units for all of them, in a way that does not depend on their order."""
    return min(units, key=_UNITS_BY_PRECEDENCE.index)


def _choose_metric(metric: str | None, scoring: Scoring) -> str:
    if metric is None:
        return scoring.main_metric
    if metric not in scoring.applicable:
        advice = suggest(metric, scoring.applicable)
        raise SeqlensError(f"{option('metric', metric)} does not apply to this data. {advice}")
    return metric


def _choose_shown_rows(inputs: Sequence[Example], sample_rows: Sequence[int]) -> list[int]:
    """Choose a few rather short inputs, whose maps are readable. Only length counts, so that no model is favoured."""
    by_length = sorted(sample_rows, key=lambda row: len(inputs[row].source))
    start = len(by_length) // 3
    return by_length[start : start + _SHOWN_EXAMPLES]
