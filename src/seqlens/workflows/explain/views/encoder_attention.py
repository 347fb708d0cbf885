"""The attention inside an encoder of two sources."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import torch
from torch import Tensor

from seqlens.core.examples import Example
from seqlens.core.sections import Finding, Section
from seqlens.data.tokens.babi import Story, Supports, sentences_of
from seqlens.inference.predictor import NeuralPredictor
from seqlens.models.encoders.conditional import ConditionalEncoderConfig
from seqlens.models.encoders.memory import MemoryEncoderConfig
from seqlens.report.format import count, percent
from seqlens.report.sections.heatmaps import ShadedGrid, shaded
from seqlens.workflows.explain.views.base import Observed, case_of

_SHOWN, _TOKENS_AT_MOST = 8, 60
_WHOLE_STORY, _NOTICED = 14, 0.03  # sentences; in a longer story, those with less weight are left out


def hops(model: NeuralPredictor, observed: Observed) -> Section | None:
    segmenter = model.tokenizers.source.segmenter
    if not (isinstance(model.network.config.encoder, MemoryEncoderConfig) and isinstance(segmenter, Story)):
        return None
    shown, grids = observed.few(_SHOWN), {}
    for row, encoder_attention in _looks(model, [outcome.example for outcome in shown]):
        example = shown[row].example
        sentences = sentences_of(example.source)[-segmenter.sentences :]
        supports = Supports().ages(example)
        groups = list(_grouped(encoder_attention, len(sentences), supports))
        rows = [sentences[-ages[0]] if len(ages) == 1 else f"… {count(len(ages), 'sentence')} …" for ages in groups]
        weights = [encoder_attention[:, ages].sum(dim=1).tolist() for ages in groups]
        marked = [number for number, ages in enumerate(groups) if ages[0] in supports]
        columns = [f"Hop {hop + 1}" for hop in range(len(encoder_attention))]
        case = case_of(shown[row], example.second_source or "")
        grids[row] = ShadedGrid(case, [*rows, "(none)"], columns, [*weights, encoder_attention[:, 0].tolist()], marked)
    lead = "The weight that each hop gives to each sentence of the story, or to none. Supporting facts are green."
    findings, summary = _supports_found(model, observed.examples)
    return Section(
        "Hops",
        "What each hop reads",
        lead,
        [shaded("hops", [grids[row] for row in sorted(grids)])],
        findings,
        summary,
        leads=True,
    )


def _grouped(encoder_attention: Tensor, sentences: int, supports: Sequence[int]) -> Iterator[list[int]]:
    """The ages of the sentences in each row, from the oldest on."""

    def matters(age: int) -> bool:
        return sentences <= _WHOLE_STORY or age in supports or bool(encoder_attention[:, age].max() > _NOTICED)

    for alone, ages in groupby(range(sentences, 0, -1), matters):
        run = list(ages)
        yield from ([age] for age in run) if alone else [run]


def _supports_found(model: NeuralPredictor, examples: Sequence[Example]) -> tuple[list[Finding], dict[str, float]]:
    examples = [example for example in examples if example.supports]
    found = [
        age in encoder_attention.argmax(dim=1).tolist()
        for row, encoder_attention in _looks(model, examples)
        for age in Supports().ages(examples[row])
    ]
    if not found:
        return [], {}
    share = sum(found) / len(found)
    detail = f"That many of {count(len(found), 'fact')} have the most weight in some hop."
    return [Finding(f"Its hops find {percent(share)} of the supporting facts.", detail)], {"supports_found": share}


def word_by_word(model: NeuralPredictor, observed: Observed) -> Section | None:
    encoder = model.network.config.encoder
    if not isinstance(encoder, ConditionalEncoderConfig) or encoder.attends == "never":
        return None
    shown, labels, grids = observed.few(_SHOWN), model.tokenizers.source.labels, {}
    for row, encoder_attention in _looks(model, [outcome.example for outcome in shown]):
        example = shown[row].example
        first, second = (labels(text or "")[:_TOKENS_AT_MOST] for text in (example.source, example.second_source))
        # Word by word, the first look is the delimiter's.
        rows, encoder_attention = (
            (["Last state"], encoder_attention) if encoder.attends == "last" else (second, encoder_attention[1:])
        )
        note = "" if encoder.attends == "word-by-word" else example.second_source or ""
        grids[row] = ShadedGrid(
            case_of(shown[row], note), rows, first, encoder_attention[: len(rows), : len(first)].tolist()
        )
    lead = "The weight on each word of the first source (columns), as the second is read (rows)."
    return Section(
        "Attention", "Where it looks back", lead, [shaded("words", [grids[row] for row in sorted(grids)])], leads=True
    )


def _looks(model: NeuralPredictor, examples: Sequence[Example]) -> Iterator[tuple[int, Tensor]]:
    for rows, batch, _ in model.forced_batches(examples):
        with torch.inference_mode():
            encoder_attention = model.network.encode(batch).encoder_attention
        assert encoder_attention is not None
        yield from zip(rows, encoder_attention.cpu(), strict=True)
