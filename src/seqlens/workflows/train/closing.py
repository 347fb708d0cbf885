"""What follows training: the final scores and the report, in the time that a budget in minutes has left for them."""

import time
from dataclasses import replace
from typing import Any

from seqlens.core.log import log, only_errors
from seqlens.core.option_names import command
from seqlens.core.predictor import SearchOptions
from seqlens.metrics.calibration import calibrate
from seqlens.metrics.evaluation import Evaluation
from seqlens.workflows.folder.confidence import save_calibration
from seqlens.workflows.methods import Trained
from seqlens.workflows.model import Model
from seqlens.workflows.train.before_after import compare_with_base
from seqlens.workflows.train.closing_time import (
    BEAM_VALIDATIONS,
    DIFF_VALIDATIONS,
    DRAWING_SECONDS,
    TRACING_VALIDATIONS,
)
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.options import TrainOptions

_GRACE = 0.04  # of the budget; a small overrun is better than scores of only a part of the data
_RELATED_SHARE = 0.02  # of the budget, for the scores of all the related pairs

_SEARCH_SHARE = 0.75  # of the time for the final scores; the perplexity and the metrics take the rest
_MIN_SEARCH_SECONDS = 1.0
_MIN_TRACED = 50  # inputs
_MAX_TRACED = 1000
_MIN_COMPARED = 20
_MAX_COMPARED = 200


def score_and_report(trained: Trained, options: TrainOptions, data: TrainData) -> Model:
    """Return the model of a run with its validation scores, and write its report if the options ask for one."""
    model = trained.validated
    if model is not trained.model:
        log.info(
            "The scores and the report are those of the first network, which never saw the held-out pairs. "
            "The whole ensemble has learned from them, and is likely to be better."
        )
    if options.report:
        # Matplotlib is imported no sooner, which would delay training, and no later, so that the time left is known.
        from seqlens.workflows.explain.explanation import build_explanation
    end = _end_of_budget(model, options)
    related_scores = _score_related(model, data)
    started = time.monotonic()
    valid = data.splits.valid
    evaluation = model.evaluation(valid, SearchOptions(), deadline=_search_deadline(end, options, trained))
    seconds_per_input = (time.monotonic() - started) / len(evaluation.inputs)
    change = None
    if trained.baseline is not None:
        change = compare_with_base(trained.baseline, model, evaluation, valid)
        if change.kept is not model:
            related_scores = _score_related(change.kept, data)
        model = change.kept
        evaluation = change.kept_evaluation
        trained = Trained(model, model)
    if evaluation.predictions:
        evaluation = _calibrate(trained, evaluation, options)

    scores = evaluation.as_json()
    if change is not None:
        scores |= change.as_json()
    if related_scores:
        scores["by_file"] = [_file_scores(data.main.name, evaluation), *related_scores]
    num_inputs = len({example.input for example in valid})
    if len(evaluation.inputs) < num_inputs:
        log.warning(
            f"The minutes left time to score a random {len(evaluation.inputs):,} of the {num_inputs:,} validation "
            f"inputs. {command('evaluate', python='Model.evaluate')} scores all of them."
        )
    if options.report:
        sections = [] if change is None else change.sections(_diff_limit(end, seconds_per_input))
        limit = _report_limit(end, seconds_per_input)
        explanation = build_explanation(model, valid, limit=limit, evaluation=evaluation, sections=sections)
        explanation.save(options.folder.report_folder)
        for advice in explanation.summary.get("advice", [])[:1]:
            log.info("Advice: %s The report says why, and gives the command.", advice["headline"])
    trained.model.validation = scores
    return trained.model


def _calibrate(trained: Trained, evaluation: Evaluation, options: TrainOptions) -> Evaluation:
    """Give the model and its folder a calibrated confidence, and return the evaluation with the new confidences."""
    calibration, evaluation = calibrate(evaluation, trained.model.info.confidence.engine)
    save_calibration(options.folder, calibration)
    for model in (trained.model, trained.validated):
        model.info = replace(model.info, confidence=replace(model.info.confidence, calibration=calibration))
    return evaluation


def _score_related(model: Model, data: TrainData) -> list[dict[str, Any]]:
    """Score the held-out part of each set of related pairs, or as much of it as a budget in minutes allows."""
    rows = []
    for related in data.related:
        deadline = None
        if model.info.minutes is not None:
            deadline = time.monotonic() + _RELATED_SHARE * 60 * model.info.minutes / len(data.related)
        with only_errors():  # its warnings would read as if they were about the main data
            rows.append(_file_scores(related.name, model.evaluation(related.valid, SearchOptions(), deadline=deadline)))
    return rows


def _file_scores(name: str, evaluation: Evaluation) -> dict[str, Any]:
    return {"file": name, **evaluation.scores, "examples": len(evaluation.inputs)}


def _end_of_budget(model: Model, options: TrainOptions) -> float | None:
    """Return the time by which the command should end, or None if the budget is not in minutes."""
    if model.info.minutes is None:
        return None
    seconds = 60 * model.info.minutes * (1 + _GRACE)
    end = options.started + seconds
    if model.info.history:  # which also counts the earlier starts of a run that was resumed
        end = min(end, time.monotonic() + seconds - model.info.history[-1]["seconds"])
    return end


def _search_deadline(end: float | None, options: TrainOptions, trained: Trained) -> float | None:
    """Return the time by which the final outputs must be found."""
    if end is None:
        return None
    now = time.monotonic()
    seconds = end - now
    if options.report:
        seconds -= DRAWING_SECONDS
        seconds *= BEAM_VALIDATIONS / (BEAM_VALIDATIONS + TRACING_VALIDATIONS)
    if trained.baseline is not None:
        seconds /= 2  # the base model answers the same inputs
    # A run that is late already should still end with scores that mean something.
    least = max(_MIN_SEARCH_SECONDS, _GRACE * (now - options.started))
    return now + max(_SEARCH_SHARE * seconds, least)


def _diff_limit(end: float | None, seconds_per_input: float) -> int:
    """Return on how many inputs the heads are compared with those of the base model."""
    if end is None or seconds_per_input == 0:
        return _MAX_COMPARED
    seconds = (end - time.monotonic() - DRAWING_SECONDS) * DIFF_VALIDATIONS / (DIFF_VALIDATIONS + TRACING_VALIDATIONS)
    return min(max(int(seconds / (DIFF_VALIDATIONS * seconds_per_input)), _MIN_COMPARED), _MAX_COMPARED)


def _report_limit(end: float | None, seconds_per_input: float) -> int:
    """Return how many inputs the report measures on. With long sources, tracing one costs as much as decoding it."""
    if end is None or seconds_per_input == 0:
        return _MAX_TRACED
    affordable = int((end - time.monotonic() - DRAWING_SECONDS) / seconds_per_input)
    return min(max(affordable, _MIN_TRACED), _MAX_TRACED)
