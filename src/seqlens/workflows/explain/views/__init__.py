"""Sections for what our networks have beside cross-attention over text. Each view says itself when it applies."""

from collections.abc import Callable

from seqlens.core.predictor import Predictor
from seqlens.core.sections import Section
from seqlens.inference.predictor import NeuralPredictor
from seqlens.workflows.explain.views import encoder_attention, labels, media, texts, vectors
from seqlens.workflows.explain.views.base import Observed

_VIEWS: list[Callable[[NeuralPredictor, Observed], Section | None]] = [
    media.attention,
    encoder_attention.hops,
    encoder_attention.word_by_word,
    labels.deciding_words,
    labels.confusions,
    texts.latent_space,
    texts.surprise,
    vectors.neighbourhoods,
    texts.samples,
]


def view_sections(model: Predictor, observed: Observed) -> list[Section]:
    if not isinstance(model, NeuralPredictor) or len(model.networks) > 1:
        return []
    return [section for view in _VIEWS if (section := view(model, observed))]
