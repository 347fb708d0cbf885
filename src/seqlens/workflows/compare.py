"""`seqlens.compare`: several models on one test set. It sees only the protocols of a predictor."""

import csv
import html
import io
import os
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from seqlens.analysis.heads.alignment import are_sentences
from seqlens.analysis.heads.measure import measure_heads
from seqlens.analysis.layers import CROSS
from seqlens.analysis.trace_cache import TraceCache
from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.examples import Example, Prediction, group_references, typical_outputs
from seqlens.core.files import write_json, write_text
from seqlens.core.links import Linker
from seqlens.core.log import log
from seqlens.core.predictor import Predictor, ReferenceNormalizer, SearchOptions, TextModel, Traceable
from seqlens.core.trace import Trace
from seqlens.data.readers import Data, ReadOptions, input_parts, open_data
from seqlens.metrics.alignment import GoldLinks, alignment_scores
from seqlens.metrics.evaluation import evaluate
from seqlens.metrics.scores import applicable_metrics, main_metric
from seqlens.metrics.significance import resample
from seqlens.phrases.config import AlignmentConfig
from seqlens.report.figures.curves import draw_added
from seqlens.report.format import count
from seqlens.report.page import fill_template
from seqlens.report.sections.comparison import (
    AttentionSummary,
    ComparedModel,
    ComparisonData,
    Picture,
    findings,
    main_table,
    sections,
)
from seqlens.workflows.align import learned_links, model_links
from seqlens.workflows.diagnostics import Diagnostics
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.load import as_model, is_pretrained, load
from seqlens.workflows.model import Model, warn_of

_TOKENS_DRAWN = 40
_SHOWN = 3
_WARM_UP = 2
_FEW_TO_ALIGN_FROM = 5000


class Comparison:
    """Several models on one test set. It prints as a table, and in a notebook shows itself as the page."""

    def __init__(self, contest: ComparisonData) -> None:
        self._contest, self._sections = contest, sections(contest)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of comparison.json."""
        return self._contest.as_json()

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write comparison.html, .json and .csv, and return the path of the page."""
        folder = Path(folder).expanduser()
        for name, svg in self._figures.items():
            write_text(folder / "figures" / f"comparison-{name}.svg", svg)
        write_json(folder / "comparison.json", self.summary)
        write_text(folder / "comparison.csv", self._csv())
        write_text(folder / "comparison.html", self._page)
        return folder / "comparison.html"

    def __str__(self) -> str:
        table = main_table(self._contest)
        rows = [table.columns, *table.rows]
        first, *rest = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], rest)]).rstrip() for row in rows)

    def __repr__(self) -> str:
        return f"<Comparison of {count(len(self._contest.entrants), 'model')}>"

    def _repr_html_(self) -> str:
        page, style = html.escape(self._page), "width: 100%; height: 800px; border: 0"
        return f'<iframe title="seqlens comparison" sandbox srcdoc="{page}" style="{style}"></iframe>'

    @cached_property
    def _figures(self) -> dict[str, str]:
        return draw_added(self._sections)

    @cached_property
    def _page(self) -> str:
        title = f"{count(len(self._contest.entrants), 'model')} compared"
        context = {"title": title, "subtitle": "", "findings": findings(self._contest)}
        return fill_template("sections.html.j2", self._sections, self._figures, ["page.css"], [], **context)

    def _csv(self) -> str:
        rows = [
            {
                # A spreadsheet would run a name that starts like a formula.
                "model": "'" * model["name"].startswith(tuple("=+-@\t\r")) + model["name"],
                **model["scores"],
                **dict(zip(("low", "high"), model["interval"], strict=True)),
                **{key: model[key] for key in ("p_value", "parameters", "megabytes", "inputs_per_second")},
                "agreement_f1": model["agreement"] and model["agreement"]["f1"],
            }
            for model in self.summary["models"]
        ]
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()


def attending(
    predictor: Predictor, inputs: Sequence[Example], predictions: Sequence[Prediction], prefix: str
) -> AttentionSummary | None:
    """None for a model without attention over its source."""
    outputs = [
        replace(inputs[row], target=text) for row in typical_outputs(predictions) if (text := predictions[row].text)
    ]
    if not isinstance(predictor, Traceable) or not outputs:
        return None
    traces = TraceCache(lambda: (trace.with_prefix(prefix) for trace in predictor.trace(outputs, sites=CROSS)))
    if not (heads := measure_heads(traces, CROSS).heads):
        return None
    sharpest = max(heads, key=lambda head: (head.label != "sink", head.patterns.focus or 0))
    labels = Counter[str](head.label or "unlabelled" for head in heads)
    return AttentionSummary(labels, sharpest.patterns.focus, sharpest.patterns.forward, sharpest.terms.groups)


def picture(predictor: Predictor, example: Example, prediction: Prediction) -> Picture | None:
    if not prediction.text:
        return None
    best = prediction.candidates[0]
    if isinstance(predictor, Traceable):
        drawn = next(map(_top_layer, predictor.trace([replace(example, target=best.text)], sites=CROSS)), None)
    elif best.source_positions is not None:
        columns = range(len(prediction.source_tokens))
        marks = [[float(column == position) for column in columns] for position in best.source_positions]
        drawn = Picture(prediction.source_tokens, best.tokens, marks)
    else:
        return None
    return drawn if drawn and max(len(drawn.source), len(drawn.output)) <= _TOKENS_DRAWN else None


def _top_layer(trace: Trace) -> Picture | None:
    if not (layers := [layer for layer in trace.attention if layer.site == "cross"]):
        return None
    source, output = trace.source.labels[0], trace.outputs.labels[0]
    weights = max(layers, key=lambda layer: layer.layer).weights[0].mean(0)
    return Picture(source, output, weights[: len(output), : len(source)].tolist())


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
        timed, diagnostics = _Timed(model, loaded[0].predictor), Diagnostics("line")
        evaluation = evaluate(timed, examples, options)
        predictions, seen = evaluation.predictions, [model.prefixed(example) for example in inputs]
        diagnostics.note(inputs, predictions)
        diagnostics.warn()
        attends = attending(
            model.predictor, [seen[row] for row in sample], [predictions[row] for row in sample], model.prefix
        )
        entrants.append(
            ComparedModel(
                name,
                model.info.summary,
                model.info.parameters,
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
    return Comparison(ComparisonData(entrants, metric, loaded[0].predictor.source_units, shown, aligner))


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

    def normalize_reference(self, reference: str) -> str:
        predictor = self._model.predictor
        return predictor.normalize_reference(reference) if isinstance(predictor, ReferenceNormalizer) else reference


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
        return Model(first.predictor, first.info).read(test, reading)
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
        aligner, links = f"the aligner of {linkers[0][0]}", linkers[0][1].word_links([inputs[row] for row in sample])
    elif extra is None and not find_spec("numba"):
        log.info('Agreement with word alignment is left out, since it needs the "phrases" extra.')
        return None, []
    else:
        more = []
        if extra is not None:
            more = list(dataset := open_data(extra, reading, remembered=models[0].info.columns))
            warn_of(dataset)
        found = learned_links(inputs, more, AlignmentConfig())
        aligner, links = (
            f"an aligner that learned from {len(inputs) + len(more):,} pairs",
            [set(found.of(row)) for row in sample],
        )
        if len(inputs) + len(more) < _FEW_TO_ALIGN_FROM:
            log.warning("Agreement is with %s, which is few. Give the training data as --extra.", aligner)
    return aligner, [GoldLinks(frozenset(each), frozenset(each)) for each in links]


def _agreement(model: Model, pairs: Sequence[Example], links: Sequence[GoldLinks]) -> dict[str, float]:
    """Where every link is sure, F1 is 100 minus the alignment error rate."""
    scores = alignment_scores(model_links(model, pairs), links)
    return {"precision": scores["precision"], "recall": scores["recall"], "f1": 100 - scores["aer"]}
