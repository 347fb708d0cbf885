"""Finding and counting words in any script, also in those that put no spaces between them, such as Chinese and Thai."""

from collections.abc import Iterable

import regex

# Each group of scripts without spaces, and about how many characters one of its words has.
_CHARACTERS_IN_A_WORD = {
    r"\p{Han}\p{Yi}": 1.6,
    r"\p{Hiragana}": 2.0,
    r"\p{Katakana}ー": 4.5,
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Tai_Tham}\p{New_Tai_Lue}\p{Javanese}\p{Balinese}": 4.5,
}
_SCRIPT_PATTERNS = [(regex.compile(f"[{scripts}]"), length) for scripts, length in _CHARACTERS_IN_A_WORD.items()]
_UNSPACED_SCRIPTS = "".join(_CHARACTERS_IN_A_WORD)
UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED_SCRIPTS}]")
_SPACED_WORD = regex.compile(rf"[^\W{_UNSPACED_SCRIPTS}]+")

# The commonest of them, for a character class. Stored phrase-based models were cut by it, so it must not grow.
COMMON_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"

_OUTER_PUNCTUATION = regex.compile(r"^\p{P}+|(?<!\p{P})\p{P}+$")
_MIN_WORDS_BETWEEN_SPACES = 2.0  # Text that has been segmented has about 1.1, since its longer words count as two.


def count_words(text: str) -> float:
    """Return the number of words in a text. In a script without spaces, it is estimated from the characters."""
    if text.isascii():
        return len(text.split())
    return sum(map(_words_in_run, text.split()))


def lack_spaces(texts: Iterable[str]) -> bool:
    """Return whether these texts run their words together, so that cutting them at spaces does not give words."""
    words = 0.0
    runs = 0
    for text in texts:
        words += count_words(text)
        runs += len(text.split())
    return words > _MIN_WORDS_BETWEEN_SPACES * runs


def unspaced_share(texts: Iterable[str]) -> float:
    """Return the share of the words of these texts that are in a script without spaces, segmented or not."""
    text = " ".join(texts)
    if text.isascii():
        return 0.0
    unspaced_words = _unspaced_words(text)
    return unspaced_words / max(unspaced_words + len(_SPACED_WORD.findall(text)), 1)


def strip_punctuation(word: str) -> str:
    """Return a word without the punctuation at its ends, unless it is nothing else."""
    return _OUTER_PUNCTUATION.sub("", word) or word


def _unspaced_words(text: str) -> float:
    return sum(len(pattern.findall(text)) / length for pattern, length in _SCRIPT_PATTERNS)


def _words_in_run(run: str) -> float:
    """Estimate the number of words in a run of characters that holds no space."""
    if not UNSPACED_CHARACTER.search(run):
        return 1
    return max(1, _unspaced_words(run) + len(_SPACED_WORD.findall(run)))
