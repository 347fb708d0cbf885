"""Which words decide a label, and which labels are taken for which."""

import math
from collections import Counter
from dataclasses import replace

from seqlens.core.sections import Section, Table
from seqlens.inference.predictor import NeuralPredictor
from seqlens.report.format import percent
from seqlens.report.sections.heatmaps import ShadedText, shaded
from seqlens.workflows.explain.measure import own_output
from seqlens.workflows.explain.views.base import Observed, case_of

_SHOWN, _WORDS_AT_MOST, _LABELS_AT_MOST = 10, 120, 12


def deciding_words(model: NeuralPredictor, observed: Observed) -> Section | None:
    if model.target_units != "labels" or model.tokenizers.attachment:
        return None
    texts = []
    for outcome in observed.few(_SHOWN):
        example = own_output(outcome)
        variants, words = [example], []
        for side, text in (("source", example.source), ("second_source", example.second_source)):
            own = (text or "").split()
            words += own[:_WORDS_AT_MOST]
            without = (" ".join(own[:n] + own[n + 1 :]) or own[n] for n in range(len(own[:_WORDS_AT_MOST])))
            variants += [
                replace(example, source=each) if side == "source" else replace(example, second_source=each)
                for each in without
            ]
        whole, *others = (_log_odds(row[0] if row else 0) for row in model.token_log_probs(variants))
        falls = [whole - each for each in others]
        scale = max(1, *map(abs, falls))
        tokens = [(word, fall / scale, f"{fall:+.2f} to the log-odds") for word, fall in zip(words, falls, strict=True)]
        if (first := len(example.source.split()[:_WORDS_AT_MOST])) < len(tokens):
            tokens.insert(first, ("→", 0, ""))
        texts.append(ShadedText(case_of(outcome), tokens))
    lead = (
        "Each word was left out in turn. It is blue as far as that lowers the odds of the model’s label, and red as "
        "far as it raises them. Words that can stand in for each other both look unimportant."
    )
    return Section("Words", "Which words decide", lead, [shaded("texts", texts)])


def _log_odds(log_prob: float) -> float:
    return log_prob - math.log(max(-math.expm1(log_prob), 1e-7))


def confusions(model: NeuralPredictor, observed: Observed) -> Section | None:
    pairs = Counter((each.reference, each.prediction.text) for each in observed.outcomes if each.reference is not None)
    if model.target_units != "labels" or not pairs:
        return None
    given, chosen = (Counter(pair[side] for pair in pairs.elements()) for side in (0, 1))
    labels = [label for label, _ in given.most_common()]
    scores = {
        label: {
            "examples": given[label],
            "recall": pairs[label, label] / given[label],
            "precision": pairs[label, label] / chosen[label] if chosen[label] else None,
        }
        for label in labels
    }
    common, rows = labels[:_LABELS_AT_MOST], []
    for label in common:
        shares = (scores[label][key] for key in ("recall", "precision"))
        counts = (f"{pairs[label, other]:,}" if pairs[label, other] else "·" for other in common)
        rows.append([label, *counts, *("–" if share is None else percent(share) for share in shares)])
    note = f"The {len(common)} commonest of {len(labels):,} labels." if common != labels else ""
    table = Table("References (rows) against outputs", ["", *common, "Recall", "Precision"], rows, note=note, wide=True)
    return Section("Labels", "Which labels it confuses", blocks=[table], summary={"labels": scores})
