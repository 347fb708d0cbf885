"""What follows training: the final scores and the report, in the time that a budget in minutes has left for them."""

import importlib
import time

from seqlens.core.log import log
from seqlens.core.option_names import command
from seqlens.core.predictor import SearchOptions
from seqlens.training.validation import Validator
from seqlens.workflows.explain.main import explain_examples
from seqlens.workflows.model import Model
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.options import TrainOptions

# What the final scores and the report cost, in greedy validations and in seconds.
_BEAM_VALIDATIONS = 2.0
_TRACING_VALIDATIONS = 1.0
_IMPORT_SECONDS = 0.8
_DRAWING_SECONDS = 1.0

# Shares of the budget:
_MAX_WANTED_SHARE = 0.3  # for scoring all the validation data
_MAX_NEEDED_SHARE = 0.5  # for scoring even a sample, as with long documents and a short budget
_GRACE = 0.04  # a small overrun is better than scores of only a part of the data

_SEARCH_SHARE = 0.75  # of the time for the final scores; the perplexity and the metrics take the rest
_MIN_SEARCH_SECONDS = 1.0
_MIN_TRACED = 50  # inputs
_MAX_TRACED = 1000
_REPORT_MODULE = "seqlens.workflows.explain.explanation"


def closing_seconds(validator: Validator, report: bool, budget: float, validation_seconds: float) -> float:
    """Return the seconds to set aside for the last validation, the final scores and the report.

    Args:
        validator: The run's validator, which may use only a sample of the validation data.
        report: Whether a report is written.
        budget: The seconds of the whole run.
        validation_seconds: How long one validation takes.
    """
    besides_scores = validation_seconds
    if report:
        besides_scores += _IMPORT_SECONDS + _TRACING_VALIDATIONS * validation_seconds + _DRAWING_SECONDS
    scoring_sample = _BEAM_VALIDATIONS * validation_seconds
    wanted = min(besides_scores + scoring_sample / validator.share, _MAX_WANTED_SHARE * budget)
    needed = min(besides_scores + scoring_sample, _MAX_NEEDED_SHARE * budget)
    return max(wanted, needed)


def score_and_report(model: Model, options: TrainOptions, data: TrainData) -> None:
    """Give the model its validation scores, and write its report if the options ask for one."""
    if options.report:
        importlib.import_module(_REPORT_MODULE)  # now, so that the time left is known
    end = _end_of_budget(model, options)
    started = time.monotonic()
    valid = data.splits.valid
    evaluation = model.evaluation(valid, SearchOptions(), deadline=_search_deadline(end, options))
    seconds_per_input = (time.monotonic() - started) / len(evaluation.inputs)

    model.validation = evaluation.as_json()
    num_inputs = len({example.input for example in valid})
    if len(evaluation.inputs) < num_inputs:
        log.warning(
            f"The minutes left time to score a random {len(evaluation.inputs):,} of the {num_inputs:,} validation "
            f"inputs. {command('evaluate', python='Model.evaluate')} scores all of them."
        )
    if options.report:
        explanation = explain_examples(model, valid, limit=_report_limit(end, seconds_per_input), evaluation=evaluation)
        explanation.save(options.folder.report_folder)


def _end_of_budget(model: Model, options: TrainOptions) -> float | None:
    """Return the time by which the command should end, or None if the budget is not in minutes."""
    if model.info.minutes is None:
        return None
    seconds = 60 * model.info.minutes * (1 + _GRACE)
    end = options.started + seconds
    if model.info.history:  # which also counts the earlier starts of a run that was resumed
        end = min(end, time.monotonic() + seconds - model.info.history[-1]["seconds"])
    return end


def _search_deadline(end: float | None, options: TrainOptions) -> float | None:
    """Return the time by which the final outputs must be found."""
    if end is None:
        return None
    now = time.monotonic()
    seconds = end - now
    if options.report:
        seconds -= _DRAWING_SECONDS
        seconds *= _BEAM_VALIDATIONS / (_BEAM_VALIDATIONS + _TRACING_VALIDATIONS)
    # A run that is late already should still end with scores that mean something.
    least = max(_MIN_SEARCH_SECONDS, _GRACE * (now - options.started))
    return now + max(_SEARCH_SHARE * seconds, least)


def _report_limit(end: float | None, seconds_per_input: float) -> int:
    """Return how many inputs the report measures on. With long sources, tracing one costs as much as decoding it."""
    if end is None or seconds_per_input == 0:
        return _MAX_TRACED
    affordable = int((end - time.monotonic() - _DRAWING_SECONDS) / seconds_per_input)
    return min(max(affordable, _MIN_TRACED), _MAX_TRACED)
