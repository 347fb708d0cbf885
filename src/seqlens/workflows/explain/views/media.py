"""The view of a captioner: each word's attention over a picture, or over the frames of a clip."""

from pathlib import PurePath

import numpy as np
import torch

from seqlens.core.errors import Unreadable
from seqlens.core.sections import Section
from seqlens.data.media.loader import MediaLoader
from seqlens.inference.predictor import NeuralPredictor
from seqlens.report.outcomes import Outcome
from seqlens.report.sections.heatmaps import Case, Overlays, ShadedGrid, heatmap_block, picture_data_url, veil_data_url
from seqlens.workflows.explain.sample import with_output_as_target
from seqlens.workflows.explain.views.base import ViewData, case_of

_NUM_SHOWN = 8
_MAX_WORDS = 40
_THUMBNAIL_PIXELS = 104  # on the longer side of a frame
_MIN_PEAK_WEIGHT = 1e-9


def visual_attention(model: NeuralPredictor, data: ViewData) -> Section | None:
    """Show where in a picture, or when in a clip, the decoder attends as it writes each word."""
    loader = model.tokenizers.attachment
    media_shape = model.tokenizers.media_shape
    if not (isinstance(loader, MediaLoader) and media_shape and model.network.config.decoder.has_attention):
        return None
    shown = data.select_shown(_NUM_SHOWN)
    if media_shape.is_clip:
        strips = [_film_strip(model, loader, outcome) for outcome in shown]
        lead = "The frames that the model read, and under them each word’s attention, relative to its strongest frame."
        return Section("Frames", "When it looks", lead, [heatmap_block("frames", strips)], comes_first=True)
    overlays = [_picture_overlays(model, loader, outcome) for outcome in shown]
    lead = (
        "The picture as the model read it. For each word, it is dimmed wherever attention was weaker than at its peak."
    )
    return Section("Pictures", "Where it looks", lead, [heatmap_block("pictures", overlays)], comes_first=True)


def _film_strip(model: NeuralPredictor, loader: MediaLoader, outcome: Outcome) -> ShadedGrid:
    words, weights = _attention_by_word(model, outcome)
    thumbnails = [picture_data_url(frame, _THUMBNAIL_PIXELS) for frame in _frames(loader, outcome)]
    frame_numbers = [str(frame + 1) for frame in range(weights.shape[1])]
    relative_weights = weights / weights.max(axis=1, keepdims=True, initial=_MIN_PEAK_WEIGHT)
    return ShadedGrid(_caption(outcome), words, frame_numbers, relative_weights.tolist(), pictures=thumbnails)


def _picture_overlays(model: NeuralPredictor, loader: MediaLoader, outcome: Outcome) -> Overlays:
    words, weights = _attention_by_word(model, outcome)
    picture = picture_data_url(_frames(loader, outcome)[0])
    veils = [(word, veil_data_url(grid)) for word, grid in zip(words, weights, strict=True)]
    return Overlays(_caption(outcome), picture, loader.width / loader.height, veils)


def _caption(outcome: Outcome) -> Case:
    return case_of(outcome, note=PurePath(outcome.example.source).name)


def _frames(loader: MediaLoader, outcome: Outcome) -> np.ndarray:
    try:
        return loader.pixels(outcome.example.source)
    except Unreadable:  # a file of features has no pictures
        return np.empty(0)


@torch.inference_mode()
def _attention_by_word(model: NeuralPredictor, outcome: Outcome) -> tuple[list[str], np.ndarray]:
    """Return the tokens of the output, and their attention weights as [token, *grid]."""
    assert model.tokenizers.media_shape is not None
    grid = model.tokenizers.media_shape.grid
    example = with_output_as_target(outcome)
    words = model.tokenizers.target.labels(example.target or "")[:_MAX_WORDS]
    ((_, batch, _),) = model.forced_batches([example])
    weights = model.network.read(batch, need_attention=True).attention
    assert weights is not None
    num_cells = int(np.prod(grid))
    return words, weights[0, : len(words), :num_cells].unflatten(1, grid).cpu().numpy()
