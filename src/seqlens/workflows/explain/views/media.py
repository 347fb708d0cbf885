"""Each word's attention over a picture, or along a film strip."""

from pathlib import PurePath

import numpy as np
import torch

from seqlens.core.errors import Unreadable
from seqlens.core.sections import Section
from seqlens.data.media.loader import MediaLoader
from seqlens.inference.predictor import NeuralPredictor
from seqlens.report.outcomes import Outcome
from seqlens.report.sections.heatmaps import Overlays, ShadedGrid, picture_address, shaded, veil_address
from seqlens.workflows.explain.measure import own_output
from seqlens.workflows.explain.views.base import Observed, case_of

_SHOWN, _WORDS_AT_MOST, _FRAME_SIDE = 8, 40, 104


def attention(model: NeuralPredictor, observed: Observed) -> Section | None:
    loader, media_shape = model.tokenizers.attachment, model.tokenizers.media_shape
    if not (isinstance(loader, MediaLoader) and media_shape and model.network.config.decoder.has_attention):
        return None
    items: list[Overlays | ShadedGrid] = []
    for outcome in observed.few(_SHOWN):
        words, weights = attended(model, outcome)
        case = case_of(outcome, PurePath(outcome.example.source).name)
        try:
            frames = loader.pixels(outcome.example.source)
        except Unreadable:  # features have no pictures
            frames = np.empty(0)
        if media_shape.is_clip:
            pictures = [picture_address(frame, _FRAME_SIDE) for frame in frames]
            numbers = [str(number + 1) for number in range(media_shape.grid[0])]
            strongest = weights.max(axis=1, keepdims=True, initial=1e-9)
            items.append(ShadedGrid(case, words, numbers, (weights / strongest).tolist(), pictures=pictures))
        else:
            veils = [(word, veil_address(grid)) for word, grid in zip(words, weights, strict=True)]
            items.append(Overlays(case, picture_address(frames[0]), loader.width / loader.height, veils))
    if media_shape.is_clip:
        lead = "The frames that the model read, and under them each word’s attention, relative to its strongest frame."
        return Section("Frames", "When it looks", lead, [shaded("frames", items)], leads=True)
    lead = (
        "The picture as the model read it. For each word, it is dimmed wherever attention was weaker than at its peak."
    )
    return Section("Pictures", "Where it looks", lead, [shaded("pictures", items)], leads=True)


@torch.inference_mode()
def attended(model: NeuralPredictor, outcome: Outcome) -> tuple[list[str], np.ndarray]:
    """The output's tokens, and the weights of each in the shape of the grid."""
    assert model.tokenizers.media_shape is not None
    grid, example = model.tokenizers.media_shape.grid, own_output(outcome)
    words = model.tokenizers.target.labels(example.target or "")[:_WORDS_AT_MOST]
    ((_, batch, _),) = model.forced_batches([example])
    weights = model.network.read(batch, need_attention=True).attention
    assert weights is not None
    return words, weights[0, : len(words), : int(np.prod(grid))].unflatten(1, grid).cpu().numpy()
