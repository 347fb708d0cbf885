"""`seqlens.compare`: several models on one test set. It sees only the protocols of a predictor."""

import os
import random
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from seqlens.analysis.heads.alignment import are_sentences
from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.examples import Example, Prediction, group_references
from seqlens.core.links import Linker
from seqlens.core.log import log
from seqlens.core.predictor import Predictor, SearchOptions, Speller, TextModel, Traceable
from seqlens.data.readers import Data, ReadOptions, input_parts, open_data
from seqlens.metrics.alignment import GoldLinks, alignment_scores
from seqlens.metrics.evaluation import evaluate
from seqlens.metrics.scores import applicable_metrics, main_metric
from seqlens.metrics.significance import resample
from seqlens.phrases.config import AlignmentConfig
from seqlens.report.sections.comparison import Contest, Entrant
from seqlens.workflows.align.aligning import learned_links, model_links
from seqlens.workflows.compare.attending import attending, picture
from seqlens.workflows.compare.comparison import Comparison
from seqlens.workflows.folder import ModelFolder
from seqlens.workflows.foreign import is_pretrained
from seqlens.workflows.loading import as_model, load
from seqlens.workflows.mishaps import Mishaps
from seqlens.workflows.model import Model, warn_of

_SHOWN = 3
_WARM_UP = 2
_FEW_TO_ALIGN_FROM = 5000


def compare(
    models: Sequence[Model | str | Path],
    test: Data | None = None,
    *,
    metric: str | None = None,
    beam: int | None = None,
    limit: int = 300,
    extra: Data | None = None,
    prefix: str = "",
    source_language: str | None = None,
    target_language: str | None = None,
    device: str = "auto",
    reading: ReadOptions | None = None,
) -> Comparison:
    """Score, size, speed and attention of each model. The first is the baseline that the others are tested against.

    Without `test`, the models must have held out the same pairs. Attention is measured on at most `limit` inputs.
    """
    if isinstance(models, str | Path | Model) or not models:
        raise SeqlensError("Give a list of the models to compare.")
    if limit < 1:
        raise SeqlensError(f"--limit must be at least 1, not {limit}.")
    options = SearchOptions(beam)
    loaded = _open(models, device, prefix=prefix, source_language=source_language, target_language=target_language)
    names, examples = _names(loaded), _test_examples(loaded, test, reading or ReadOptions())
    inputs, references = group_references(examples)
    metric = _metric(metric, applicable_metrics(references, loaded[0].predictor.target_units), loaded[0].predictor)
    sample = random.Random(0).sample(range(len(inputs)), min(limit, len(inputs)))
    shown = _typical(inputs, sample)
    aligner, links = _statistical_links(loaded, names, inputs, sample, extra, reading or ReadOptions())

    entrants = []
    for name, model in zip(names, loaded, strict=True):
        log.info("Measuring %s", name)
        timed, mishaps = _Timed(model, loaded[0].predictor), Mishaps("line")
        evaluation = evaluate(timed, examples, options)
        predictions, seen = evaluation.predictions, [model.prefixed(example) for example in inputs]
        mishaps.note(inputs, predictions)
        mishaps.warn()
        attends = attending(
            model.predictor, [seen[row] for row in sample], [predictions[row] for row in sample], model.prefix
        )
        entrants.append(
            Entrant(
                name,
                model.origin.summary,
                model.origin.parameters,
                _megabytes(model),
                len(inputs) / timed.seconds,
                evaluation,
                resample(metric, [each.text for each in predictions], evaluation.references, timed.target_units),
                attends,
                _agreement(model, [inputs[row] for row in sample], links) if attends and links else None,
                [picture(model.predictor, seen[row], predictions[row]) for row in shown],
            )
        )
    if any(each.evaluation.references != entrants[0].evaluation.references for each in entrants):
        log.warning("Only some of the models write lower case. Each is scored in its own case, which favours those.")
    return Comparison(Contest(entrants, metric, loaded[0].predictor.source_units, shown, aligner))


class _Timed:
    """A model's search with a clock. Lengths and errors are counted in the baseline's units, so that they compare."""

    def __init__(self, model: Model, baseline: Predictor) -> None:
        self._model, self.seconds = model, 0.0
        self.source_units, self.target_units = baseline.source_units, baseline.target_units

    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        examples = [self._model.prefixed(example) for example in examples]
        self._model.predictor.search(examples[:_WARM_UP], options)
        started = time.perf_counter()
        predictions = self._model.predictor.search(examples, options)
        self.seconds = time.perf_counter() - started
        return predictions

    def as_written(self, reference: str) -> str:
        predictor = self._model.predictor
        return predictor.as_written(reference) if isinstance(predictor, Speller) else reference


def _open(models: Sequence[Model | str | Path], device: str, **prompting: Any) -> list[Model]:
    """Beside pretrained models, which may need a prefix or languages, those of seqlens get the sources as they are."""
    pretrained = [not isinstance(each, Model) and is_pretrained(each) for each in models]
    if prompting["prefix"] and any(pretrained) and not all(pretrained):
        log.info("Only the pretrained models get the prefix.")
    if all(isinstance(each, Model) for each in models):
        return [as_model(each, device=device, **prompting) for each in models]
    return [
        each if isinstance(each, Model) else load(each, device=device, **(prompting if gets else {}))
        for each, gets in zip(models, pretrained if any(pretrained) else [True] * len(models), strict=True)
    ]


def _names(models: Sequence[Model]) -> list[str]:
    """The folders' own names if they differ, else the paths as given."""
    for names in ([model.path.resolve().name for model in models], [str(model.path) for model in models]):
        if len(set(names)) == len(names):
            break
    else:
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return [os.fsencode(name).decode(errors="replace") for name in names]


def _test_examples(models: Sequence[Model], test: Data | None, reading: ReadOptions) -> list[Example]:
    first = models[0]
    for model in models:
        if isinstance(model.predictor, TextModel):
            raise SeqlensError(f"{model.path} has no outputs to compare. `seqlens evaluate` gives its perplexity.")
        if differing := set(input_parts(model.columns)) ^ set(input_parts(first.columns)):
            part = "features" if "features" in differing else "a second source"
            raise SeqlensError(f"Of {first.path} and {model.path}, only one reads {part}, so no data fits both.")
    if test is not None:
        return Model(first.predictor, first.origin).read(test, reading)
    files = [ModelFolder(model.path).held_out_file for model in models]
    for model, file in zip(models, files, strict=True):
        if not file.is_file() or file.read_bytes() != files[0].read_bytes():
            fault = f"held out other pairs than {first.path}" if file.is_file() else "held out no pairs"
            raise SeqlensError(f"{model.path} {fault}. Give the data to compare on as --test.")
    log.warning("Comparing on the held-out pairs, which also chose the models. --test gives scores without that bias.")
    return list(open_data(files[0], ReadOptions()))


def _metric(asked: str | None, applicable: list[str], baseline: Predictor) -> str:
    if asked is None:
        return main_metric(applicable, baseline.target_units)
    if asked not in applicable:
        raise SeqlensError(f"--metric {asked} does not apply to this data. {suggest(asked, applicable)}")
    return asked


def _typical(inputs: Sequence[Example], sample: list[int]) -> list[int]:
    """Chosen by length alone, so that no model is favoured: somewhat short, since pictures of those are readable."""
    by_length = sorted(sample, key=lambda row: len(inputs[row].source))
    return by_length[len(sample) // 3 :][:_SHOWN]


def _megabytes(model: Model) -> float | None:
    """Of weights or tables."""
    return sum(file.stat().st_size for file in model.path.glob("*.safetensors")) / 1e6 or None


def _statistical_links(
    models: Sequence[Model],
    names: Sequence[str],
    inputs: Sequence[Example],
    sample: list[int],
    extra: Data | None,
    reading: ReadOptions,
) -> tuple[str | None, list[GoldLinks]]:
    """The links of the sampled pairs, and where they came from. None where nothing would be compared with them."""
    has_words = are_sentences(inputs) and not models[0].columns.files
    if not (has_words and any(isinstance(each.predictor, Traceable) for each in models)):
        return None, []
    linkers = [
        (name, each.predictor) for name, each in zip(names, models, strict=True) if isinstance(each.predictor, Linker)
    ]
    if linkers and extra is None:
        origin, links = f"the aligner of {linkers[0][0]}", linkers[0][1].word_links([inputs[row] for row in sample])
    elif extra is None and not find_spec("numba"):
        log.info('Agreement with word alignment is left out, since it needs the "phrases" extra.')
        return None, []
    else:
        more = []
        if extra is not None:
            more = list(dataset := open_data(extra, reading, remembered=models[0].origin.columns))
            warn_of(dataset)
        found = learned_links(inputs, more, AlignmentConfig())
        origin, links = (
            f"an aligner that learned from {len(inputs) + len(more):,} pairs",
            [set(found.of(row)) for row in sample],
        )
        if len(inputs) + len(more) < _FEW_TO_ALIGN_FROM:
            log.warning("Agreement is with %s, which is few. Give the training data as --extra.", origin)
    return origin, [GoldLinks(frozenset(each), frozenset(each)) for each in links]


def _agreement(model: Model, pairs: Sequence[Example], links: Sequence[GoldLinks]) -> dict[str, float]:
    """Where every link is sure, F1 is 100 minus the alignment error rate."""
    scores = alignment_scores(model_links(model, pairs), links)
    return {"precision": scores["precision"], "recall": scores["recall"], "f1": 100 - scores["aer"]}
