"""Views of the attention inside an encoder of two sources: a memory network's hops, and word-by-word attention."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.core.examples import Example
from seqlens.core.sections import Finding, Section
from seqlens.core.wording import counted
from seqlens.data.tokens.babi import Story, Supports, split_sentences
from seqlens.inference.predictor import NeuralPredictor
from seqlens.models.encoders.conditional import ConditionalEncoderConfig
from seqlens.models.encoders.memory import MemoryEncoderConfig
from seqlens.report.format import percent
from seqlens.report.outcomes import Outcome
from seqlens.report.sections.heatmaps import ShadedGrid, heatmap_block
from seqlens.workflows.explain.views.base import ViewData, case_of

_NUM_SHOWN = 8
_MAX_TOKENS_SHOWN = 60
_MAX_WHOLE_STORY = 14  # sentences. In a longer story, runs of sentences with little weight share a row
_LITTLE_WEIGHT = 0.03


def memory_hops(model: NeuralPredictor, data: ViewData) -> Section | None:
    """Show the weight that each hop of a memory network gives to each sentence of a story."""
    segmenter = model.tokenizers.source.segmenter
    if not (isinstance(model.network.config.encoder, MemoryEncoderConfig) and isinstance(segmenter, Story)):
        return None
    shown = data.select_shown(_NUM_SHOWN)
    grids = {}
    for row, weights in _encoder_attention(model, [outcome.example for outcome in shown]):
        grids[row] = _story_grid(shown[row], weights, max_sentences=segmenter.sentences)
    blocks = [heatmap_block("hops", [grids[row] for row in sorted(grids)])]
    lead = "The weight that each hop gives to each sentence of the story, or to none. Supporting facts are green."
    findings, summary = _supports_found(model, data.examples)
    return Section("Hops", "What each hop reads", lead, blocks, findings, summary, comes_first=True)


def _story_grid(outcome: Outcome, weights: Float[Tensor, "hop age"], max_sentences: int) -> ShadedGrid:
    """Lay out the weights of one story. A sentence's age is 1 if it is the last, and age 0 stands for no sentence."""
    example = outcome.example
    sentences = split_sentences(example.source)[-max_sentences:]
    supporting_ages = Supports().ages(example)
    labels = []
    row_weights = []
    supporting_rows = []
    for row, ages in enumerate(_ages_by_row(weights, len(sentences), supporting_ages)):
        if len(ages) == 1:
            labels.append(sentences[-ages[0]])
        else:
            labels.append(f"… {counted(len(ages), 'sentence')} …")
        row_weights.append(weights[:, ages].sum(dim=1).tolist())
        if ages[0] in supporting_ages:
            supporting_rows.append(row)
    labels.append("(none)")
    row_weights.append(weights[:, 0].tolist())
    columns = [f"Hop {hop + 1}" for hop in range(len(weights))]
    return ShadedGrid(case_of(outcome, example.second_source or ""), labels, columns, row_weights, supporting_rows)


def _ages_by_row(
    weights: Float[Tensor, "hop age"], num_sentences: int, supporting_ages: Sequence[int]
) -> Iterator[list[int]]:
    """Yield the ages of the sentences in each row of a story's grid, from the oldest on."""

    def needs_own_row(age: int) -> bool:
        if num_sentences <= _MAX_WHOLE_STORY or age in supporting_ages:
            return True
        return bool(weights[:, age].max() > _LITTLE_WEIGHT)

    for are_separate, ages in groupby(range(num_sentences, 0, -1), needs_own_row):
        if are_separate:
            yield from ([age] for age in ages)
        else:
            yield list(ages)


def _supports_found(model: NeuralPredictor, examples: Sequence[Example]) -> tuple[list[Finding], dict[str, float]]:
    """Measure the fraction of the supporting facts that have the most weight in some hop."""
    examples = [example for example in examples if example.supports]
    is_found = []
    for row, weights in _encoder_attention(model, examples):
        top_ages = weights.argmax(dim=1).tolist()
        is_found += [age in top_ages for age in Supports().ages(examples[row])]
    if not is_found:
        return [], {}
    fraction = sum(is_found) / len(is_found)
    finding = Finding(
        f"Its hops find {percent(fraction)} of the supporting facts.",
        f"That many of {counted(len(is_found), 'fact')} have the most weight in some hop.",
    )
    return [finding], {"supports_found": fraction}


def word_by_word_attention(model: NeuralPredictor, data: ViewData) -> Section | None:
    """Show where a conditional encoder attends in its first source while it reads the second."""
    encoder = model.network.config.encoder
    if not isinstance(encoder, ConditionalEncoderConfig) or encoder.attends == "never":
        return None
    shown = data.select_shown(_NUM_SHOWN)
    token_labels = model.tokenizers.source.labels
    grids = {}
    for row, weights in _encoder_attention(model, [outcome.example for outcome in shown]):
        outcome = shown[row]
        second_source = outcome.example.second_source or ""
        columns = token_labels(outcome.example.source)[:_MAX_TOKENS_SHOWN]
        if encoder.attends == "last":
            rows = ["Last state"]
            note = second_source
        else:
            rows = token_labels(second_source)[:_MAX_TOKENS_SHOWN]
            note = ""
            weights = weights[1:]  # the first query is the delimiter's
        grids[row] = ShadedGrid(case_of(outcome, note), rows, columns, weights[: len(rows), : len(columns)].tolist())
    blocks = [heatmap_block("words", [grids[row] for row in sorted(grids)])]
    lead = "The weight on each word of the first source (columns), as the second is read (rows)."
    return Section("Attention", "Where it looks back", lead, blocks, comes_first=True)


def _encoder_attention(
    model: NeuralPredictor, examples: Sequence[Example]
) -> Iterator[tuple[int, Float[Tensor, "query key"]]]:
    """Yield the index and the encoder's attention weights of each example that the model can read, in any order."""
    for rows, batch, _ in model.forced_batches(examples):
        with torch.inference_mode():
            weights = model.network.encode(batch).encoder_attention
        assert weights is not None
        yield from zip(rows, weights.cpu(), strict=True)
