"""The features of the log-linear model. A translation's score is their weighted sum (Och and Ney 2002)."""

from collections.abc import Iterable
from typing import NamedTuple


class _Feature(NamedTuple):
    initial_weight: float  # what tuning starts from
    description: str  # for the report


# A vector of features holds these three groups, in this order. The first depends on each phrase pair alone.
_PHRASE_FEATURES = {
    "phrase_inverse": _Feature(0.2, "log p(source phrase | target phrase)"),
    "lexical_inverse": _Feature(0.2, "The same, word by word"),
    "phrase_direct": _Feature(0.2, "log p(target phrase | source phrase)"),
    "lexical_direct": _Feature(0.2, "The same, word by word"),
    "phrases": _Feature(0.2, "Phrases used"),
    "words": _Feature(1.0, "Tokens written"),
    "seen_once": _Feature(0.0, "Phrase pairs that training showed once"),
    "seen_twice": _Feature(0.0, "Phrase pairs that training showed twice"),
    "dropped_words": _Feature(0.0, "Source tokens without a link"),
    "inserted_words": _Feature(0.0, "Output tokens without a link"),
    "copied_words": _Feature(-0.5, "Tokens passed through"),
}
_REORDERING_FEATURES = {
    "distortion": _Feature(-0.3, "Source tokens jumped over"),
    "monotone_before": _Feature(0.3, "log p that a phrase keeps its order with the one before it"),
    "swap_before": _Feature(0.3, "log p that a phrase swaps with the one before it"),
    "discontinuous_before": _Feature(0.3, "log p that a phrase is apart from the one before it"),
    "monotone_after": _Feature(0.3, "log p that a phrase keeps its order with the one after it"),
    "swap_after": _Feature(0.3, "log p that a phrase swaps with the one after it"),
    "discontinuous_after": _Feature(0.3, "log p that a phrase is apart from the one after it"),
}
# A system has only those of these that its configuration asks for.
_LANGUAGE_MODEL_FEATURES = {
    "language_model": _Feature(0.4, "log p of the output"),
    "targets_model": _Feature(0.1, "log p of the output, from the training targets alone"),
    "class_model": _Feature(0.15, "log p of the output's word classes"),
    "bilingual_model": _Feature(0.15, "log p of the output's words joined with their source words"),
}
_FEATURES = _PHRASE_FEATURES | _REORDERING_FEATURES | _LANGUAGE_MODEL_FEATURES
FEATURE_DESCRIPTIONS = {name: feature.description for name, feature in _FEATURES.items()}

# Indices into a vector of features or of weights. It begins with the four scores of the phrase table.
_NAMES = list(_FEATURES)
NUM_PHRASE_FEATURES = len(_PHRASE_FEATURES)
PHRASE_PENALTY = _NAMES.index("phrases")
WORD_PENALTY = _NAMES.index("words")
SEEN_ONCE = _NAMES.index("seen_once")
SEEN_TWICE = _NAMES.index("seen_twice")
DROPPED_WORDS = _NAMES.index("dropped_words")
INSERTED_WORDS = _NAMES.index("inserted_words")
COPIED_WORDS = _NAMES.index("copied_words")
DISTORTION = _NAMES.index("distortion")
ORIENTATION_BEFORE = _NAMES.index("monotone_before")  # add an orientation to this
ORIENTATION_AFTER = _NAMES.index("monotone_after")  # add an orientation to this
LANGUAGE_MODELS = _NAMES.index("language_model")  # add the index of a language model to this


def initial_weights(language_models: Iterable[str]) -> dict[str, float]:
    """Return the weights that tuning starts from, in the order of a vector, for a system with these language models."""
    names = [*_PHRASE_FEATURES, *_REORDERING_FEATURES, *language_models]
    return {name: _FEATURES[name].initial_weight for name in names}
