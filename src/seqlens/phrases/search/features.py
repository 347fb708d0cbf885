"""What a translation is scored by. Its score is the weighted sum of these features (Och and Ney 2002)."""

from collections.abc import Iterable

# Each with the weight that tuning starts from. First come those of a phrase pair alone.
_OF_PHRASE = {
    "phrase_inverse": (0.2, "log p(source phrase | target phrase)"),
    "lexical_inverse": (0.2, "The same, word by word"),
    "phrase_direct": (0.2, "log p(target phrase | source phrase)"),
    "lexical_direct": (0.2, "The same, word by word"),
    "phrases": (0.2, "Phrases used"),
    "words": (1.0, "Tokens written"),
    "seen_once": (0.0, "Phrase pairs that training showed once"),
    "seen_twice": (0.0, "Phrase pairs that training showed twice"),
    "dropped_words": (0.0, "Source tokens without a link"),
    "inserted_words": (0.0, "Output tokens without a link"),
    "copied_words": (-0.5, "Tokens passed through"),
}
_MOVES = {"monotone": "keeps its order with", "swap": "swaps with", "discontinuous": "is apart from"}
_OF_ORDER = {"distortion": (-0.3, "Source tokens jumped over")} | {
    f"{move}_{side}": (0.3, f"log p that a phrase {meaning} the one {side} it")
    for side in ("before", "after")
    for move, meaning in _MOVES.items()
}
# A system has those of these that its configuration asks for.
_OF_LANGUAGE = {
    "language_model": (0.4, "log p of the output"),
    "targets_model": (0.1, "log p of the output, from the training targets alone"),
    "class_model": (0.15, "log p of the output's word classes"),
    "bilingual_model": (0.15, "log p of the output's words joined with their source words"),
}
_ALL = _OF_PHRASE | _OF_ORDER | _OF_LANGUAGE
MEANINGS = {name: meaning for name, (_, meaning) in _ALL.items()}

# Where each group starts in a vector of features.
DISTORTION = len(_OF_PHRASE)
BEFORE, AFTER = DISTORTION + 1, DISTORTION + 4
LANGUAGE = DISTORTION + len(_OF_ORDER)


def first_weights(language_models: Iterable[str]) -> dict[str, float]:
    return {name: _ALL[name][0] for name in [*_OF_PHRASE, *_OF_ORDER, *language_models]}
