"""Views of a classifier: which words decide its label, and which labels it confuses."""

import math
from collections import Counter
from dataclasses import replace

from seqlens.core.sections import Section, Table
from seqlens.inference.predictor import NeuralPredictor
from seqlens.report.format import percent
from seqlens.report.outcomes import Outcome
from seqlens.report.sections.heatmaps import ShadedText, heatmap_block
from seqlens.workflows.explain.sample import with_output_as_target
from seqlens.workflows.explain.views.base import ViewData, case_of

_NUM_SHOWN = 10
_MAX_WORDS = 120  # of each source
_MAX_LABELS = 12
_MIN_PROB_OF_OTHER_LABELS = 1e-7  # keeps the log-odds of a certain label finite


def word_importance(model: NeuralPredictor, data: ViewData) -> Section | None:
    """Shade each word by how far the log-odds of the model's label fall when that word is left out."""
    if model.target_units != "labels" or model.tokenizers.attachment:
        return None
    texts = [_shade_words(model, outcome) for outcome in data.select_shown(_NUM_SHOWN)]
    lead = (
        "Each word was left out in turn. It is blue as far as that lowers the odds of the model’s label, and red as "
        "far as it raises them. Words that can stand in for each other both look unimportant."
    )
    return Section("Words", "Which words decide", lead, [heatmap_block("texts", texts)])


def _shade_words(model: NeuralPredictor, outcome: Outcome) -> ShadedText:
    example = with_output_as_target(outcome)
    second_source = example.second_source or ""
    first_words = example.source.split()[:_MAX_WORDS]
    second_words = second_source.split()[:_MAX_WORDS]
    variants = [example]
    for index in range(len(first_words)):
        variants.append(replace(example, source=_without_word(example.source, index)))
    for index in range(len(second_words)):
        variants.append(replace(example, second_source=_without_word(second_source, index)))

    baseline, *ablated = [_label_log_odds(log_probs) for log_probs in model.token_log_probs(variants)]
    drops = [baseline - log_odds for log_odds in ablated]
    scale = max(1, *map(abs, drops))
    tokens = []
    for word, drop in zip(first_words + second_words, drops, strict=True):
        tokens.append((word, drop / scale, f"{drop:+.2f} to the log-odds"))
    if second_words:
        tokens.insert(len(first_words), ("→", 0, ""))
    return ShadedText(case_of(outcome), tokens)


def _without_word(text: str, index: int) -> str:
    """Leave one word out of a text, unless it is the only one."""
    words = text.split()
    if len(words) > 1:
        del words[index]
    return " ".join(words)


def _label_log_odds(token_log_probs: list[float] | None) -> float:
    """Return log(p / (1 − p)) of the label, which is the first target token."""
    log_prob = token_log_probs[0] if token_log_probs else 0
    return log_prob - math.log(max(-math.expm1(log_prob), _MIN_PROB_OF_OTHER_LABELS))


def confusion_matrix(model: NeuralPredictor, data: ViewData) -> Section | None:
    """Count the references against the outputs, and give each label's recall and precision."""
    if model.target_units != "labels":
        return None
    pair_counts = Counter[tuple[str, str]]()
    reference_counts = Counter[str]()
    output_counts = Counter[str]()
    for outcome in data.outcomes:
        if outcome.reference is not None:
            pair_counts[outcome.reference, outcome.prediction.text] += 1
            reference_counts[outcome.reference] += 1
            output_counts[outcome.prediction.text] += 1
    if not pair_counts:
        return None

    scores = {}
    for label, num_examples in reference_counts.most_common():
        num_correct = pair_counts[label, label]
        precision = num_correct / output_counts[label] if output_counts[label] else None
        scores[label] = {"examples": num_examples, "recall": num_correct / num_examples, "precision": precision}

    shown_labels = list(scores)[:_MAX_LABELS]
    rows = []
    for label in shown_labels:
        counts = [_count_cell(pair_counts[label, output]) for output in shown_labels]
        rows.append([label, *counts, _score_cell(scores[label]["recall"]), _score_cell(scores[label]["precision"])])
    note = ""
    if len(shown_labels) < len(scores):
        note = f"The {len(shown_labels)} commonest of {len(scores):,} labels."
    columns = ["", *shown_labels, "Recall", "Precision"]
    table = Table("References (rows) against outputs", columns, rows, note=note, wide=True)
    return Section("Labels", "Which labels it confuses", blocks=[table], summary={"labels": scores})


def _count_cell(count: int) -> str:
    if count == 0:
        return "·"
    return f"{count:,}"


def _score_cell(score: float | None) -> str:
    if score is None:
        return "–"
    return percent(score)
