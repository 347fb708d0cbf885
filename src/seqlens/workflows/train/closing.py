"""What follows training: the final scores and the report, in the time that a budget in minutes has left for them."""

import time
from collections.abc import Callable

from seqlens.core.log import log
from seqlens.core.option_names import command
from seqlens.core.predictor import SearchOptions
from seqlens.training.validation import Validator
from seqlens.workflows.explain.main import explain_examples
from seqlens.workflows.model import Model
from seqlens.workflows.train.data import TrainData
from seqlens.workflows.train.options import TrainOptions

# What the final scores and the report cost, in greedy validations and in seconds.
_BEAM_VALIDATIONS = 2.5
_REPORT_VALIDATIONS = 1.0
_REPORT_SECONDS = 4.0

_GRACE = 0.04  # of the budget: a small overrun is better than scores of only a part of the data
_SEARCH_SHARE = 0.75  # of the time for the final scores; the perplexity and the metrics take the rest
_MIN_SEARCH_SECONDS = 1.0


def closing_cost(validator: Validator, report: bool) -> Callable[[float], float]:
    """Return a function from the seconds of one validation to the seconds of all that follows training."""

    def cost(validation_seconds: float) -> float:
        seconds = validation_seconds * _BEAM_VALIDATIONS / validator.share
        if report:
            seconds += validation_seconds * _REPORT_VALIDATIONS + _REPORT_SECONDS
        return seconds

    return cost


def score_and_report(model: Model, options: TrainOptions, data: TrainData) -> None:
    """Give the model its validation scores, and write its report if the options ask for one."""
    valid = data.splits.valid
    evaluation = model.evaluation(valid, SearchOptions(), deadline=_search_deadline(model, options))
    model.validation = evaluation.as_json()
    num_inputs = len({example.input for example in valid})
    if len(evaluation.inputs) < num_inputs:
        log.warning(
            f"The minutes left time to score a random {len(evaluation.inputs):,} of the {num_inputs:,} validation "
            f"inputs. {command('evaluate', python='Model.evaluate')} scores all of them."
        )
    if options.report:
        explanation = explain_examples(model, valid, evaluation=evaluation)
        explanation.save(options.folder.report_folder)


def _search_deadline(model: Model, options: TrainOptions) -> float | None:
    """Return the time by which the final outputs must be found, or None if the budget is not in minutes."""
    if model.info.minutes is None:
        return None
    budget = 60 * model.info.minutes
    now = time.monotonic()
    used = now - options.started
    if model.info.history:  # which also counts the earlier starts of a run that was resumed
        used = max(used, model.info.history[-1]["seconds"])

    seconds = budget * (1 + _GRACE) - used
    if options.report:
        seconds -= _REPORT_SECONDS
        seconds *= _BEAM_VALIDATIONS / (_BEAM_VALIDATIONS + _REPORT_VALIDATIONS)
    return now + max(_SEARCH_SHARE * seconds, _MIN_SEARCH_SECONDS)
