"""Tell a pronouncing dictionary from running text, from a list of words, and from an ordinary table.

A line of a dictionary is a word and then short symbols, of which a longer word has more. No other text is like that.
"""

import re
from statistics import correlation, fmean, pstdev
from unicodedata import normalize

import regex

from seqlens.data.readers.lexicon_table import COMMENT, VARIANT, Entry, EntryParser
from seqlens.data.readers.preview import Preview, mostly, share

_SUFFIXES = (".dict", ".lex", ".lexicon")
_NO_WORD = re.compile(r".[,;|]|\d|\A\W+\Z")  # the first cells of CSV, an id, or a sign
# Stress, tone, length, diacritics, and Kaldi's marks of a phone's place in its word.
_PHONE_MARKS = regex.compile(r"_[BIES]$|(?<=.)\d|[\p{Lm}\p{Sk}\u0300-\u036f\u1dc0-\u1dff:]")
_IDEOGRAPH = regex.compile(r"\p{Han}")
_IPA_LETTER = re.compile("[\u0250-\u02af\u02c8\u02d0]")

_LETTERS_AN_IDEOGRAPH = 3
_MAX_MEAN_PHONE_LETTERS = 2.2
_MAX_MEAN_PHONE_LETTERS_IN_FEW = 1.8
_FEW_ENTRIES = 8  # too few for a correlation to mean anything
_MIN_CORRELATION = 0.5


def is_lexicon(preview: Preview) -> bool:
    """Return whether a file is a pronouncing dictionary that would not be read rightly as TSV."""
    parser = EntryParser(preview.lines)
    parsed = [entry for entry in map(parser.parse, preview.lines) if entry is not None]
    entries = [entry for entry in parsed if entry.phones and entry.is_one_pronunciation]
    if not entries or len(entries) < 0.9 * len(parsed) or not _are_headwords(entries):
        return False

    has_comments = any(line.startswith(COMMENT) for line in preview.lines)
    has_variants = any(VARIANT.search(entry.word) for entry in entries)
    if mostly(entry.cells > 1 for entry in entries):
        is_ragged = len({entry.cells for entry in entries}) > 1
        if _names_other_columns(preview) or not (is_ragged or has_comments or has_variants):
            return False
    elif preview.suffix in _SUFFIXES and mostly(len(entry.phones) > 1 for entry in entries):
        return True
    return _are_phones(entries) and (has_variants or _lengths_agree(entries))


def _names_other_columns(preview: Preview) -> bool:
    """Return whether the user has chosen a column by a name or a number that only the file as TSV can have."""
    choices = preview.options.columns.values()
    return any(str(choice) not in ("word", "phones", "1", "2") for choice in choices)


def _are_headwords(entries: list[Entry]) -> bool:
    """Return whether the lines start with words, which are neither labels nor symbols like those that follow."""
    words = [VARIANT.sub("", entry.word) for entry in entries]
    symbols = {phone for entry in entries for phone in entry.phones}
    if len(set(words)) < len(words) / 4:
        return False
    return not mostly(word in symbols or _NO_WORD.search(word) for word in words)


def _are_phones(entries: list[Entry]) -> bool:
    # IPA shows itself, even where no spaces stand between the phones.
    in_ipa = share(_IPA_LETTER.search("".join(entry.phones)) for entry in entries)
    if in_ipa > 0.7 and share(_IPA_LETTER.search(entry.word) for entry in entries) < 0.05:
        return True
    if not mostly(len(entry.phones) > 1 for entry in entries):
        return False
    starts_with_separator = len(entries) > 1 and mostly(
        entry.phones[0] in ("|", ":", "=", "-", "->") for entry in entries
    )
    phones = [phone for entry in entries for phone in entry.phones]
    if starts_with_separator or share(any(map(str.isalpha, phone)) for phone in phones) < 0.6:
        return False
    limit = _MAX_MEAN_PHONE_LETTERS_IN_FEW if len(entries) < _FEW_ENTRIES else _MAX_MEAN_PHONE_LETTERS
    return fmean(map(_count_letters, phones)) <= limit


def _lengths_agree(entries: list[Entry]) -> bool:
    """Return whether a pronunciation is about as long as its word, and longer for a longer word."""
    written = [_count_letters(entry.word) for entry in entries]
    spoken = [sum(map(_count_letters, entry.phones)) for entry in entries]
    if share(word / 3 <= phones <= 3 * word + 1 for word, phones in zip(written, spoken, strict=True)) < 0.7:
        return False
    if len(entries) < _FEW_ENTRIES or pstdev(written) < 1:
        return True
    return pstdev(spoken) > 0 and correlation(written, spoken) >= _MIN_CORRELATION


def _count_letters(text: str) -> int:
    letters = _PHONE_MARKS.sub("", normalize("NFD", text))
    return len(letters) + (_LETTERS_AN_IDEOGRAPH - 1) * len(_IDEOGRAPH.findall(letters))
