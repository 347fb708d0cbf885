"""Comparing a fine-tuned model with the one that it started from, and keeping the better of the two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log, only_errors
from seqlens.core.memory import release_memory
from seqlens.core.option_names import option, setting
from seqlens.core.predictor import SearchOptions
from seqlens.core.sections import Section
from seqlens.metrics.evaluation import Evaluation
from seqlens.metrics.scores import LOWER_IS_BETTER
from seqlens.workflows.methods import Baseline
from seqlens.workflows.model import Model


@dataclass(frozen=True)
class BeforeAndAfter:
    """What fine-tuning has achieved on the validation data.

    Attributes:
        kept: The model that the folder holds.
        before: The evaluation of the base model.
        after: That of the trained model on the same inputs, or None if no trained weights were ever saved.
        base: The base model, or None if it is the one that was kept.
        metric: The score that decided.
        examples: The validation examples that were evaluated.
    """

    kept: Model
    before: Evaluation
    after: Evaluation | None
    base: Model | None
    metric: str
    examples: Sequence[Example]

    @property
    def kept_evaluation(self) -> Evaluation:
        if self.base is None or self.after is None:
            return self.before
        return self.after

    def as_json(self) -> dict[str, Any]:
        return {"before": dict(self.before.scores), "kept_base": self.base is None}

    def sections(self, limit: int) -> list[Section]:
        """Return the report's sections on what changed. The heads are compared on up to `limit` inputs."""
        # Imported on use, since Matplotlib would delay the first training step.
        from seqlens.report.sections import fine_tuning
        from seqlens.workflows.research.diff import measure_difference

        if self.base is None or self.after is None:
            return [fine_tuning.kept_base_section(self.before, self.after, self.metric)]
        scores = fine_tuning.scores_section(self.before, self.after, self.metric, self.kept.prefix)
        release_memory()
        try:
            with only_errors():
                difference = measure_difference(self.base, self.kept, self.examples, limit, quick=True)
        except SeqlensError:  # most texts have a character that only the new tokenizer reads
            return [scores, fine_tuning.incomparable_heads_section()]
        return [scores, fine_tuning.heads_section(difference)]


def compare_with_base(
    baseline: Baseline, model: Model, evaluation: Evaluation, valid: Sequence[Example]
) -> BeforeAndAfter:
    """Score the base model as the folder's model was scored, and put it back unless that does better.

    The validations of training were greedy and may have had only a sample, so they do not have the last word.
    """
    metric = baseline.metric
    if metric not in evaluation.scores:
        metric = evaluation.scoring.main_metric
    inputs = {example.input for example in evaluation.inputs}
    examples = [example for example in valid if example.input in inputs]
    if baseline.is_kept:
        _warn_of_no_gain()
        return BeforeAndAfter(model, evaluation, None, None, metric, examples)

    release_memory()
    base_model = baseline.load()
    with only_errors():  # its warnings would read as if they were about the trained model
        before = base_model.evaluation(examples, SearchOptions())
    if _rank(evaluation, metric) > _rank(before, metric):
        return BeforeAndAfter(model, before, evaluation, base_model, metric, examples)
    _warn_of_no_gain()
    return BeforeAndAfter(baseline.restore(base_model), before, evaluation, None, metric, examples)


def _rank(evaluation: Evaluation, metric: str) -> tuple[float, float]:
    """Return a key that is higher for the better of two models. The perplexity decides between equal scores."""
    score = evaluation.scores[metric]
    if metric in LOWER_IS_BETTER:
        score = -score
    return score, -evaluation.scores.get("perplexity", 0)


def _warn_of_no_gain() -> None:
    log.warning(
        "Training did not beat the base model on the validation data, so the folder holds the base model. "
        f"More pairs, more {option('minutes')} or a lower {setting('training.learning_rate')} may help."
    )
