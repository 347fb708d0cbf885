"""Tell a pronouncing dictionary from running text, from a list of words, and from an ordinary table.

A line of a dictionary is a word and then short symbols, of which a longer word has more. No other text is like that.
"""

import re
from itertools import pairwise
from pathlib import PurePath
from statistics import correlation, fmean, pstdev
from unicodedata import normalize

from seqlens.core.unicode import unicode_pattern
from seqlens.data.readers.tables.lexicon_table import COLUMN_NAMES, COMMENT, VARIANT, Entry, EntryParser
from seqlens.data.readers.tables.preview import Preview, mostly, share

_SUFFIXES = (".dict", ".lex", ".lexicon")
_USUAL_NAME = re.compile(r"lexicon|cmudict", re.IGNORECASE)
_SEPARATORS = ("|", ":", "=", "-", "->", "=>", "→", ",", ";")  # as in "cat = k a t"
_NO_WORD = re.compile(r".[,;|]|\d|\A\W+\Z")  # the first cells of CSV, an id, or a sign
_NOT_SPEECH = re.compile(r"<\S+>|\[\S+\]|![A-Za-z]+")  # as Kaldi's <UNK>, [noise] and !SIL
# Stress, tone, length, diacritics, and Kaldi's marks of a phone's place in its word.
_PHONE_MARKS = r"_[BIES]$|(?<=.)\d|[\p{Lm}\p{Sk}\u0300-\u036f\u1dc0-\u1dff:]"
_IDEOGRAPH = r"[\p{Han}]"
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
    parsed = [entry for entry in parsed if not (_NOT_SPEECH.fullmatch(entry.word) and len(entry.phones) == 1)]
    entries = [entry for entry in parsed if entry.phones and entry.is_one_pronunciation]
    if not entries or len(entries) < 0.9 * len(parsed) or not _are_headwords(entries):
        return False
    if mostly(entry.phones[0] in _SEPARATORS for entry in entries):
        return False

    has_several_phones = mostly(len(entry.phones) > 1 for entry in entries)
    if mostly(len(entry.cells) > 1 for entry in entries):
        if _chooses_other_columns(preview) or _is_plain_tsv(preview, entries):
            return False
    elif has_several_phones and preview.suffix in _SUFFIXES:
        return True
    elif has_several_phones and _USUAL_NAME.match(PurePath(preview.file.name).name):
        return _lengths_agree(entries)  # Its symbols may be as long as syllables.

    # Where IPA has no spaces between its phones, a second cell of it is a second pronunciation.
    is_ipa = not (parser.has_phone_a_cell and has_several_phones) and _is_ipa(entries)
    are_phones = is_ipa or (has_several_phones and _are_short_symbols(entries))
    has_probabilities = is_ipa and all(entry.numbers for entry in entries)
    return are_phones and (has_probabilities or _has_numbered_variants(entries) or _lengths_agree(entries))


def _chooses_other_columns(preview: Preview) -> bool:
    """Return whether the user has chosen a column by a name or a number that only the file as TSV can have."""
    return any(str(choice) not in ("1", "2", *COLUMN_NAMES) for choice in preview.options.columns.values())


def _is_plain_tsv(preview: Preview, entries: list[Entry]) -> bool:
    """Return whether one column holds the words and one their phones, each with nothing else in it."""
    if any(line.startswith(COMMENT) for line in preview.lines):
        return False
    if _marks_variants(entries) or any(entry.has_comment for entry in entries):
        return False
    if len({len(entry.cells) for entry in entries}) > 1:
        return False
    return all(entry.numbers <= len(entry.cells) - 2 for entry in entries)  # Each probability has a cell of its own.


def _marks_variants(entries: list[Entry]) -> bool:
    """Return whether numbers in brackets mark variants, as in READ(2), and are not part of the text, as in f(3)."""
    numbered = [VARIANT.search(entry.word) for entry in entries]
    if mostly(numbered):
        return _has_numbered_variants(entries)
    return any(numbered)


def _has_numbered_variants(entries: list[Entry]) -> bool:
    """Return whether a word such as READ(2) follows its first pronunciation."""
    return any(
        VARIANT.search(entry.word) and VARIANT.sub("", entry.word) == before.word for before, entry in pairwise(entries)
    )


def _are_headwords(entries: list[Entry]) -> bool:
    """Return whether the lines start with words, which are neither labels nor symbols like those that follow."""
    words = [VARIANT.sub("", entry.word) for entry in entries]
    symbols = {phone for entry in entries for phone in entry.phones}
    if len(set(words)) < len(words) / 4:
        return False
    return not mostly(word in symbols or _count_letters(word) < 2 or _NO_WORD.search(word) for word in words)


def _is_ipa(entries: list[Entry]) -> bool:
    """Return whether letters that only IPA has are common in the phones, and rare in the words."""
    in_phones = share(_IPA_LETTER.search("".join(entry.phones)) for entry in entries)
    in_words = share(_IPA_LETTER.search(entry.word) for entry in entries)
    return in_phones > 0.7 and in_words < 0.05


def _are_short_symbols(entries: list[Entry]) -> bool:
    phones = [phone for entry in entries for phone in entry.phones]
    if share(any(map(str.isalpha, phone)) for phone in phones) < 0.6:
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
    letters = unicode_pattern(_PHONE_MARKS).sub("", normalize("NFD", text))
    return len(letters) + (_LETTERS_AN_IDEOGRAPH - 1) * len(unicode_pattern(_IDEOGRAPH).findall(letters))
