"""Report sections for particular kinds of our own networks, such as captioners, classifiers and VAEs.

A view is a function from a model and a `ViewData` to a section. It returns None for a model that it does not apply to.
"""

from collections.abc import Callable

from seqlens.core.predictor import Predictor
from seqlens.core.sections import Section
from seqlens.inference.predictor import NeuralPredictor
from seqlens.workflows.explain.views import copying, encoder_attention, labels, media, memory_tape, texts, vectors
from seqlens.workflows.explain.views.base import ViewData

_View = Callable[[NeuralPredictor, ViewData], Section | None]

_OF_EXAMPLES: list[_View] = [
    media.visual_attention,
    encoder_attention.memory_hops,
    encoder_attention.word_by_word_attention,
    memory_tape.recalled_states,
    copying.copied_tokens,
    labels.word_importance,
    texts.surprisal,
]
_OF_CORPUS: list[_View] = [labels.confusion_matrix, texts.latent_space, vectors.nearest_neighbours, texts.samples]


def view_sections(model: Predictor, data: ViewData) -> list[Section]:
    """Return the section of every view that applies to the model."""
    return _sections(_OF_EXAMPLES + _OF_CORPUS, model, data)


def example_sections(model: Predictor, data: ViewData) -> list[Section]:
    """Return the sections of those views that need no more than one example, and that the live page lacks."""
    return _sections([view for view in _OF_EXAMPLES if view is not copying.copied_tokens], model, data)


def _sections(views: list[_View], model: Predictor, data: ViewData) -> list[Section]:
    if not isinstance(model, NeuralPredictor):
        return []
    sections = [view(model, data) for view in views]
    return [section for section in sections if section is not None]
