"""Merging subword tokens into the words that a reader sees."""

import regex

from seqlens.core.scripts import COMMON_UNSPACED_SCRIPTS
from seqlens.core.trace import Tokens
from seqlens.core.words import CONTINUED, NO_WORD, SPACE_MARK

# Scripts without spaces are left as the tokenizer cut them: a whole sentence would be one word.
_LETTER = regex.compile(rf"[\w--[{COMMON_UNSPACED_SCRIPTS}]]", regex.V1)


def merge_subwords(tokens: Tokens, row: int) -> tuple[list[int], list[str]]:
    """Merge the tokens of one row of a batch into words. Punctuation and special tokens stand alone.

    Returns:
        For each token the index of the word that it joins, and the words.
    """
    word_of_token: list[int] = []
    words: list[str] = []
    previous_word_index = NO_WORD
    for label, word_index in zip(tokens.labels[row], tokens.words[row], strict=True):
        text = _token_text(label, word_index)
        in_same_word = word_index != NO_WORD and word_index == previous_word_index
        if in_same_word and _can_join(words[-1], text):
            words[-1] += text
        else:
            words.append(text)
        word_of_token.append(len(words) - 1)
        previous_word_index = word_index
    return word_of_token, words


def _token_text(label: str, word_index: int) -> str:
    if label == CONTINUED:
        return ""
    if word_index == NO_WORD:
        return label
    return label.removeprefix(SPACE_MARK).strip(" ")


def _can_join(before: str, after: str) -> bool:
    if not before or not after:
        return True
    return bool(_LETTER.match(before[-1]) and _LETTER.match(after))
