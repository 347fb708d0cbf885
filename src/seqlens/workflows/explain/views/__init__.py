"""Report sections for particular kinds of our own networks, such as captioners, classifiers and VAEs.

A view is a function from a model and a `ViewData` to a section. It returns None for a model that it does not apply to.
"""

from collections.abc import Callable

from seqlens.core.predictor import Predictor
from seqlens.core.sections import Section
from seqlens.inference.predictor import NeuralPredictor
from seqlens.workflows.explain.views import encoder_attention, labels, media, texts, vectors
from seqlens.workflows.explain.views.base import ViewData

_VIEWS: list[Callable[[NeuralPredictor, ViewData], Section | None]] = [
    media.visual_attention,
    encoder_attention.memory_hops,
    encoder_attention.word_by_word_attention,
    labels.word_importance,
    labels.confusion_matrix,
    texts.latent_space,
    texts.surprisal,
    vectors.nearest_neighbours,
    texts.samples,
]


def view_sections(model: Predictor, data: ViewData) -> list[Section]:
    """Return the section of every view that applies to the model."""
    if not isinstance(model, NeuralPredictor):
        return []
    sections = [view(model, data) for view in _VIEWS]
    return [section for section in sections if section is not None]
