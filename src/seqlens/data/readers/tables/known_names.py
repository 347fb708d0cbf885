"""Tell the name of a column from a cell of data, by its words and its shape."""

import re

from seqlens.data.readers.text.cleaning import clean_text

_COLUMN_WORDS = """
source target features src tgt trg input output inputs outputs sources targets feature feats tags tag msd mr ref refs
reference references text texts sentence sentences sent phrase utterance word words token tokens lemma form inflected
inflection pronunciation phonemes phoneme phones phonetic ipa graphemes grapheme spelling orthography transcription
transcript transliteration romanization romanized translation original label labels class category sentiment intent
question answer prompt response completion instruction query reply context article document summary highlights title
headline premise hypothesis image caption file filename path id idx index score gold pair correct incorrect corrected
correction misspelled misspelling typo noisy clean raw normalized normalised complex simple simplified command actions
expression result formula code description comment comments remarks notes attribution language lang column col field
singular plural infinitive before after wrong content body review human machine date name term definition
abstract dialogue problem solution answers corrections captions translations
"""
_LANGUAGES = """
english french german spanish italian portuguese dutch russian chinese japanese korean arabic hindi turkish polish czech
finnish swedish danish norwegian greek hebrew hungarian romanian ukrainian vietnamese thai indonesian persian bengali
tamil urdu swahili latin lithuanian deutsch français español italiano anglais englisch quelle ziel cible origen destino
en fr de es it pt nl ru zh ja ko ar hi tr pl cs fi sv da el hu ro uk vi lt eng fra fre deu ger spa ita por rus zho jpn
"""
_KNOWN_WORDS = frozenset((_COLUMN_WORDS + _LANGUAGES).split())

_WORD = re.compile(r"[^\W\d_]+")
CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NAME_SHAPE = re.compile(r"[^\W\d][\w.#/-]*(?<!\.)( [\w()-]{2,}){0,2}( \w)?")  # a few words, and no sentence
_MAX_NAME_LENGTH = 40


def is_known_name(cell: str) -> bool:
    """Return whether a cell is made of words that columns are named with: "ref", "sentence_A", "English text"."""
    if not has_name_shape(cell):
        return False
    cell = clean_text(cell)
    words = _WORD.findall(CAMEL_CASE_BOUNDARY.sub(" ", cell).casefold())
    if not words:
        return False
    first, *rest = words
    # These are running text or phonemes, though they start like a language code.
    if cell == "Hi" or (len(first) <= 2 and " " in cell and rest):
        return False
    return first in _KNOWN_WORDS and all(word in _KNOWN_WORDS or word in "abc" for word in rest)


def has_name_shape(cell: str) -> bool:
    return len(cell) <= _MAX_NAME_LENGTH and _NAME_SHAPE.fullmatch(clean_text(cell)) is not None
