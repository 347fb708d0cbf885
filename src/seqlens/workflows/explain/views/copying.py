"""The view of a network that can copy: which tokens of an output it copied, and which it generated."""

from collections.abc import Sequence

from seqlens.core.sections import Section
from seqlens.core.wording import counted
from seqlens.inference.copying import copied_shares
from seqlens.inference.predictor import NeuralPredictor
from seqlens.report.format import percent, source_text, visible
from seqlens.report.outcomes import Outcome
from seqlens.report.sections.heatmaps import Case, ShadedText, heatmap_block
from seqlens.workflows.explain.sample import with_output_as_target
from seqlens.workflows.explain.views.base import ViewData

_NUM_SHOWN = 8
_NUM_MEASURED = 100


def copied_tokens(model: NeuralPredictor, data: ViewData) -> Section | None:
    """Shade each output token by the part of its probability that came from copying."""
    if not model.network.config.output.copies:
        return None
    shown = data.select_shown(_NUM_SHOWN)
    texts = []
    for row, shares in sorted(_copied_shares(model, shown).items()):
        outcome = shown[row]
        labels = model.tokenizers.target.labels(outcome.prediction.text)
        tokens = [
            (visible(label), share, f"{percent(share)} copied") for label, share in zip(labels, shares, strict=True)
        ]
        texts.append(ShadedText(Case(None, note=source_text(outcome.example.source, model.source_units)), tokens))
    if not texts:
        return None

    lead = "Under each source is its output. The darker a token, the more of its probability came from copying."
    answered = [outcome for outcome in data.outcomes[:_NUM_MEASURED] if outcome.prediction.candidates]
    is_copied = [share > 1 / 2 for shares in _copied_shares(model, answered).values() for share in shares]
    summary = {}
    if is_copied:
        summary["copied"] = sum(is_copied) / len(is_copied)
        lead += f" Of {counted(len(is_copied), 'output token')}, {percent(summary['copied'])} were mostly copied."
    return Section(
        "Copying", "What it copies and what it generates", lead, [heatmap_block("texts", texts)], (), summary
    )


def _copied_shares(model: NeuralPredictor, outcomes: Sequence[Outcome]) -> dict[int, list[float]]:
    """Return the shares of the first network, which is the one that a report shows, without the end token."""
    shares = copied_shares(model.members()[0], list(map(with_output_as_target, outcomes)))
    return {row: values[:-1] for row, values in shares.items()}
