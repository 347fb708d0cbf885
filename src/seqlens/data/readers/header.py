"""Whether a table starts with the names of its columns, perhaps under a title."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from seqlens.data.readers.cleaning import clean_text
from seqlens.data.readers.delimited import NUMBER
from seqlens.data.readers.table import Sample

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
"""
_LANGUAGES = """
english french german spanish italian portuguese dutch russian chinese japanese korean arabic hindi turkish polish czech
finnish swedish danish norwegian greek hebrew hungarian romanian ukrainian vietnamese thai indonesian persian bengali
tamil urdu swahili latin lithuanian deutsch français español italiano anglais englisch quelle ziel cible origen destino
en fr de es it pt nl ru zh ja ko ar hi tr pl cs fi sv da el hu ro uk vi lt eng fra fre deu ger spa ita por rus zho jpn
"""
KNOWN_WORDS = frozenset((_COLUMN_WORDS + _LANGUAGES).split())
NAME_WORDS = re.compile(r"[^\W\d_]+")
NAME_SHAPE = re.compile(r"[^\W\d][\w.#/-]*(?<!\.)( [\w()-]{2,}){0,2}( \w)?")
IDENTIFIER = re.compile(r"[^\W\d]\w*_\w+|[a-z]+[A-Z]\w*")
MISSING_VALUES = frozenset(["na", "n/a", "nan", "null", "none"])
MAX_TITLE_ROWS = 20
MIN_ROWS_TO_COMPARE = 3


@dataclass(frozen=True)
class Header:
    line: int
    names: list[str]
    guessed: bool = False


def folded(name: str) -> str:
    """A column name without its letter case and its way of joining words."""
    return re.sub(r"[\s_-]+", "", clean_text(name).casefold())


def is_known_name(cell: str) -> bool:
    """Whether the cell is made of words that columns are named with: "ref", "sentence_A", "English text"."""
    if len(cell) > 40 or not NAME_SHAPE.fullmatch(cell := clean_text(cell)):
        return False
    first, *rest = NAME_WORDS.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).casefold()) or [""]
    if len(first) <= 2 and ((" " in cell and rest) or cell == "Hi"):
        return False  # running text or phonemes, not a language code
    return first in KNOWN_WORDS and all(word in KNOWN_WORDS or word in "abc" for word in rest)


def find_header(sample: Sample, header: bool | None, asked: Sequence[str], remembered: Sequence[str]) -> Header | None:
    """`asked` are the column names in the user's options, and `remembered` those of the training file."""
    if header is False:
        return None
    candidates = _candidates(sample)
    for index in candidates:
        line, cells = sample[index]
        names = set(map(folded, cells))
        for expected in (asked, remembered, ["source", "target"]):
            if expected and names.issuperset(map(folded, expected)):
                return Header(line, cells)
    for index in reversed(candidates):  # Of two rows of names, the upper one only groups the columns.
        line, cells = sample[index]
        if _is_evident(cells, [row for _, row in sample[index + 1 :]]):
            return Header(line, cells, guessed=header is None)
    if candidates and (header or asked):
        width = usual_width(sample)
        return Header(*next((sample[index] for index in candidates if _filled(sample[index][1]) >= width), sample[0]))
    return None


def doubtful_first_row(sample: Sample) -> int | None:
    """The line of a first row that is read as an example, though something about it suggests names."""
    for index in _candidates(sample):
        line, cells = sample[index]
        below = [row for _, row in sample[index + 1 :]]
        if _filled(cells) > 1 and _could_be_names(cells):
            unlike = any(_stands_out(cell, _column(below, number)) for number, cell in enumerate(cells) if cell)
            if unlike or any(map(is_known_name, cells)) or _alone_in_capitals(cells, below):
                return line
    return None


def usual_width(sample: Sample) -> int:
    """The commonest number of filled cells; of two as common, the greater."""
    counts = Counter(_filled(cells) for _, cells in sample)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _candidates(sample: Sample) -> list[int]:
    """The rows that have only titles above them. A full row of data is never taken for a title."""
    width = usual_width(sample)
    candidates = []
    for index, (line, cells) in enumerate(sample[:MAX_TITLE_ROWS]):
        candidates.append(index)
        following = [later for later, _ in sample[index + 1 : index + 3]]
        set_apart = index == 0 and len(following) == 2 and following[0] > line + 1 and following[1] == following[0] + 1
        if _filled(cells) >= width and not cells[0].startswith(("# ", "```")) and not set_apart:
            break
        if _filled(cells) >= width and _is_evident(cells, []):
            break
    return candidates


def _column(rows: list[list[str]], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and row[index]]


def _could_be_names(cells: list[str]) -> bool:
    names = [cell for cell in cells if cell]
    return len(set(map(folded, names))) == len(names) and all(
        len(name) <= 40 and NAME_SHAPE.fullmatch(clean_text(name)) for name in names
    )


def _is_evident(cells: list[str], below: list[list[str]]) -> bool:
    columns = [(cell, _column(below, index)) for index, cell in enumerate(cells) if cell]
    names = [name for name, _ in columns]
    if len(names) == 1:
        return usual_width([(0, row) for row in below]) <= 1 and folded(names[0]) in ("source", "text", "sentence")
    if names == [str(number) for number in range(len(names))]:  # what pandas writes for unnamed columns
        return bool(below) and not any(NUMBER.fullmatch(value) for _, values in columns[:2] for value in values)
    if any(name in values and len(set(values)) < len(values) / 3 for name, values in columns) or any(
        name in values and not is_known_name(name) for name, values in columns
    ):
        # A cell that recurs in its column is data, unless the whole row recurs, as in joined files.
        return cells in below and all(map(is_known_name, names))
    known = [folded(name) for name in names if is_known_name(name)]
    # "question, question", "word, words" and "correct, corrected" are examples.
    if len({re.sub("(s|ed)$", "", name) for name in known}) >= max(2, len(names) / 3):
        return True
    if not _could_be_names(cells) or MISSING_VALUES.intersection(map(folded, names)):
        return False
    standing_out = sum(_stands_out(name, values) for name, values in columns)
    over_numbers = any(_is_over_numbers(name, values) for name, values in columns)
    in_code_style = all(IDENTIFIER.fullmatch(name) for name in names)
    return (
        over_numbers
        or (standing_out > 0 and any(len(name) > 2 for name in known))
        or (in_code_style and standing_out == len(names))
    )


def _is_over_numbers(name: str, values: list[str]) -> bool:
    return len(values) >= MIN_ROWS_TO_COMPARE and all(NUMBER.fullmatch(value) for value in values)


def _stands_out(name: str, values: list[str]) -> bool:
    """Whether a name is unlike the rest of its column, which holds numbers, sentences or a few recurring labels."""
    if len(values) < MIN_ROWS_TO_COMPARE:
        return False
    if IDENTIFIER.fullmatch(name) and not any(IDENTIFIER.search(value) for value in values):
        return True
    sentences = " " not in name and sum(value.count(" ") >= 2 for value in values) >= 0.9 * len(values)
    labels = name not in values and min(Counter(values).values()) >= MIN_ROWS_TO_COMPARE
    return sentences or labels or _is_over_numbers(name, values)


def _alone_in_capitals(cells: list[str], below: list[list[str]]) -> bool:
    capitalised = [all(cell[0].isupper() for cell in row if cell) for row in (cells, *below)]
    return len(below) >= MIN_ROWS_TO_COMPARE and capitalised[0] and not any(capitalised[1:])
