"""Work out what each column of a table holds, from its name and a sample of its cells."""

import locale
import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from enum import Enum
from itertools import groupby, pairwise
from statistics import fmean

from seqlens.data.readers.columns import names as column_names
from seqlens.data.readers.columns.tags import are_parts_of_speech, are_tags
from seqlens.data.readers.tables.cells import TextList
from seqlens.data.readers.tables.csv_table import NUMBER
from seqlens.data.readers.tables.preview import share
from seqlens.data.readers.tables.table import NO_TEXT

_CELLS_EXAMINED = 300
_ROWS_COMPARED = 40
_NEARLY_ALL = 0.95
_MOST_ROWS = 0.75
_MIN_ROWS = 3  # Fewer say nothing about what is constant or counts upwards.
_MIN_CELLS_FOR_STRAY = 8  # From this many on, one odd cell does not change what a column holds.
_MIN_KEY_LENGTH = 6
_MAX_LABELS = 30
_MAX_LABEL_LENGTH = 30
_MAX_WORD_LENGTH = 50
_ROWS_A_SORTED_LABEL = 20
_MIN_SENTENCE_WORDS = 3
_MIN_SENTENCE_LENGTH = 25
_MIN_ANSWER_BYTES = 3

_SENTENCE_ENDS = (".", "!", "?", "。", "\uff01", "\uff1f")
_MISSING = frozenset(["na", "n/a", "nan", "null", "none", "\\n", "-"])
_GROUPED_NUMBER = r"[-+]?\d{1,3}([,.'\u00a0\u2009\u2019\u202f]\d{3})+([.,]\d+)?"
_DATE = r"\d+([-/.]\d+)+([T ][\d:.]+ ?(Z|UTC|[AP]M|[-+][\d:]+)?)?"
_TIME = r"\d\d?:\d\d:\d\d([.,]\d+)?"
_QUANTITY = re.compile(rf"({NUMBER.pattern}|{_GROUPED_NUMBER})%?|{_DATE}|{_TIME}")
_HASH = re.compile(r"(?=.*\d)\{?[\da-f]{8,}(-[\da-f]{4,})*\}?", re.IGNORECASE)
_SERIAL = re.compile(r"[A-Za-z#][\w.:#/-]*\d|\d+(_\d+)+", re.ASCII)
_LONG_SERIAL = re.compile(r"[A-Za-z][\w.:#/-]*\d{4}[\w.:#/-]*", re.ASCII)
_JUMBLE = re.compile(r"[a-z][^a-zA-Z]*[A-Z]|[a-zA-Z]\d+[a-zA-Z]|\d[a-zA-Z]+\d")
_PATH = re.compile(r"[\w-]+([./@][\w-]+)+", re.ASCII)
_KEY = re.compile(r"\S*[\d_./:-]\S*|[a-z]+[A-Z]\w*")
_FILE = re.compile(r".+\.(jpe?g|png|gif|bmp|tiff?|webp|np[yz]|wav|flac|mp[34]|ogg|avi)(\.gz)?", re.IGNORECASE)
_CREDIT = re.compile(r"(https?://|www\.)\S+|(CC[- ]BY|CC0|©|Copyright )\b.*")
_LANGUAGE_TAG = re.compile(r"([a-z]{2,3}|[A-Z]{2})([-_][A-Za-z]{2,4}){0,2}")
_LANGUAGE_CODES = frozenset(alias.partition("_")[0] for alias in locale.locale_alias) | column_names.word_set(
    """
    ara ben ber bul cat ces cmn dan deu ell eng epo est fas fin fra fre ger heb hin hrv hun ind isl ita jpn kab kor lat
    lav lit mar mkd nld nob nor pes pol por ron rus slk slv spa srp swa swe tam tel tgl tha tur ukr urd vie yue zho
    """
)


class Kind(Enum):
    """What a column holds. The value is what messages call it."""

    TEXT = "text"
    FILES = "names of files"
    PATHS = "paths or dotted keys"
    TAGS = "tags"
    OBJECTS = "lists or other objects"
    NUMBERS = "numbers"
    LABELS = "labels"
    REMARKS = "remarks"
    LANGUAGES = "language codes"
    CREDITS = "links or credits"
    IDS = "ids or row numbers"
    SPLITS = "names of splits"
    CONSTANT = "the same in every row"
    EMPTY = "empty"


@dataclass(frozen=True)
class Profile:
    """What one column holds.

    Attributes:
        name: The column's name, or an empty string.
        kind: The kind of most of its cells.
        filled: The share of the rows in which it is not empty.
        recurs: Whether it has several values, and each comes at least twice on average.
        has_fractions: Whether it holds numbers that are not whole, as scores are.
        are_sentences: Whether its cells are mostly longer than a word or a short phrase.
        are_tags: Whether its cells are grammatical tags, even if they are the same in every row.
        may_be_tags: Whether its cells are labels that are features if the targets depend on them.
        are_references: Whether its cells are lists whose items are each a whole answer.
    """

    name: str
    kind: Kind
    filled: float = 0.0
    recurs: bool = False
    has_fractions: bool = False
    are_sentences: bool = False
    are_tags: bool = False
    may_be_tags: bool = False
    are_references: bool = False

    @property
    def is_named_id(self) -> bool:
        """Whether both the name and the cells say that the column holds ids."""
        return self.kind is Kind.IDS and column_names.says_id(self.name)

    @property
    def is_class(self) -> bool:
        """Whether the column could say which of some classes each row belongs to."""
        if self.kind is Kind.NUMBERS:
            return self.recurs
        return self.kind in (Kind.LABELS, Kind.LANGUAGES, Kind.TAGS) or column_names.says_label(self.name)


def profile_columns(rows: Sequence[Sequence[str]], names: Sequence[str], width: int) -> list[Profile]:
    """Return the profile of each of a table's columns.

    Args:
        rows: The trimmed cells of some rows below the header, in their order.
        names: The names of the first columns, or of all, or of none.
        width: The number of columns.
    """
    rows = _without_titles(rows)
    columns = [column_cells(rows, index) for index in range(width)]
    first_text = next((cells for cells in columns if _is_plain_text(cells)), [])
    profiles = []
    for index, cells in enumerate(columns):
        name = names[index] if index < len(names) else ""
        profiles.append(_profile(name, cells, first_text))

    # A lemma repeats for each of its forms as a label would, but it resembles them.
    texts = [cells for cells, profile in zip(columns, profiles, strict=True) if profile.kind is Kind.TEXT]
    for index, profile in enumerate(profiles):
        repeats = profile.kind in (Kind.LABELS, Kind.CONSTANT, Kind.LANGUAGES)
        if repeats and any(_resemble(columns[index], cells) for cells in texts):
            profiles[index] = replace(profile, kind=Kind.TEXT)
    return profiles


def column_cells(rows: Sequence[Sequence[str]], index: int) -> list[str]:
    """Return the cell of each row in one column. It is empty in a row that ends before it."""
    return [cells[index] if index < len(cells) else "" for cells in rows]


def is_text(cells: Sequence[str]) -> bool:
    """Return whether these cells would count as text in a table, and not as numbers, labels or the like."""
    return _profile("", cells, []).kind is Kind.TEXT


def _without_titles(rows: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
    """Leave out rows that fill only their first cell, as titles and comments do, unless such rows are common."""
    kept = [cells for cells in rows if any(cells[1:])]
    if len(kept) < _MOST_ROWS * len(rows):
        return rows
    return kept


def _profile(name: str, cells: Sequence[str], first_text: Sequence[str]) -> Profile:
    values = list(filter(None, cells))
    if not values:
        return Profile(name, Kind.EMPTY)
    filled = len(values) / len(cells)
    some = _some(values)
    if _are_references(name, some, first_text):
        return Profile(name, Kind.TEXT, filled, are_references=True)

    distinct = len(set(values))
    recurs = 1 < distinct <= len(values) / 2
    has_tags = are_tags(some) or (recurs and column_names.says_features(name))
    kind = _kind(name, values, some, has_tags)
    are_sentences = share(map(_is_sentence, some)) > 0.5
    return Profile(
        name,
        kind,
        filled,
        recurs,
        has_fractions=kind is Kind.NUMBERS and any("." in value or "," in value for value in some),
        are_sentences=are_sentences,
        are_tags=has_tags,
        may_be_tags=recurs and (column_names.says_tags(name) or are_parts_of_speech(some)),
    )


def _kind(name: str, values: list[str], some: list[str], has_tags: bool) -> Kind:
    """Return the kind of a column, from all its filled cells and `some` of them for the slower tests."""

    def nearly_all(matches: Callable[[str], object]) -> bool:
        present = [value for value in some if value.casefold() not in _MISSING] or some
        strays = sum(not matches(value) for value in present)
        if strays == 1 and len(present) >= _MIN_CELLS_FOR_STRAY:
            return True
        return 1 - strays / len(present) >= _NEARLY_ALL

    if share(value == NO_TEXT for value in some) > 0.5:
        return Kind.OBJECTS
    if nearly_all(_FILE.fullmatch):
        return Kind.FILES
    if column_names.says_id(name) and nearly_all(_KEY.fullmatch):
        return Kind.IDS
    if nearly_all(_CREDIT.fullmatch):
        return Kind.CREDITS
    is_constant = len(values) > 1 and len(set(values)) == 1
    if is_constant and (has_tags or len(values) >= _MIN_ROWS):
        return Kind.CONSTANT
    if nearly_all(_QUANTITY.fullmatch):
        return Kind.IDS if _count_upwards(values) else Kind.NUMBERS
    if has_tags:
        return Kind.TAGS
    if column_names.SPLITS.issuperset(some):
        return Kind.SPLITS
    if nearly_all(_HASH.fullmatch) or nearly_all(_LONG_SERIAL.fullmatch) or _are_random_keys(some):
        return Kind.IDS
    if nearly_all(_SERIAL.fullmatch) and _share_a_pattern(some):
        return Kind.IDS
    if nearly_all(_is_language_code) or (column_names.says_language(name) and nearly_all(_LANGUAGE_TAG.fullmatch)):
        return Kind.LANGUAGES
    if _are_labels(values) or nearly_all(lambda value: value.casefold() in ("true", "false")):
        return Kind.LABELS
    if column_names.says_category(name) and _are_few_labels(values):
        return Kind.LABELS
    if column_names.says_aside(name):
        return Kind.REMARKS
    if nearly_all(_PATH.fullmatch):
        return Kind.PATHS
    return Kind.TEXT


def _some(values: list[str]) -> list[str]:
    if len(values) <= _CELLS_EXAMINED:
        return values
    return random.Random(0).sample(values, _CELLS_EXAMINED)


def _is_plain_text(cells: Sequence[str]) -> bool:
    first = cells[:_ROWS_COMPARED]
    return share(cell != NO_TEXT and any(map(str.isalpha, cell)) for cell in first) > 0.5


def _is_sentence(text: str) -> bool:
    return len(text) >= _MIN_SENTENCE_LENGTH or len(text.split()) >= _MIN_SENTENCE_WORDS


def _count_upwards(values: list[str]) -> bool:
    if len(values) < _MIN_ROWS or not all(value.isdecimal() and len(value) < _MAX_WORD_LENGTH for value in values):
        return False
    return all(before < after for before, after in pairwise(map(int, values)))


def _share_a_pattern(values: list[str]) -> bool:
    """Return whether the values differ mostly in their digits, as "doc-17" and "doc-203" do."""
    patterns = {re.sub(r"\d+", "0", value) for value in values}
    return len(patterns) <= max(1, len(set(values)) / 10)


def _are_random_keys(values: list[str]) -> bool:
    """Return whether the values are distinct jumbles of letters and digits, nearly all of one length."""
    lengths = Counter(map(len, values))
    length, count = lengths.most_common(1)[0]
    if len(set(values)) < max(len(values), _MIN_ROWS) or length < _MIN_KEY_LENGTH or count < 0.8 * len(values):
        return False
    are_unbroken = share(" " not in value and value.isascii() for value in values) >= _NEARLY_ALL
    return are_unbroken and share(map(_JUMBLE.search, values)) > 0.25


def _is_language_code(value: str) -> bool:
    tag = _LANGUAGE_TAG.fullmatch(value)
    if tag is None:
        return False
    names_a_script = re.search(r"_[A-Z][a-z]{3}$", value) is not None  # as in yue_Hant
    return names_a_script or tag[1].lower() in _LANGUAGE_CODES


def _are_labels(values: list[str]) -> bool:
    """Return whether a few short values recur all through. A source that has a row for each target comes in one run."""
    distinct = set(values)
    if len(distinct) > min(_MAX_LABELS, len(values) / 3) or max(map(len, distinct)) > _MAX_LABEL_LENGTH:
        return False
    if all(value.endswith(_SENTENCE_ENDS) for value in distinct):
        return False
    runs = sum(1 for _ in groupby(values))
    return runs > 1.5 * len(distinct) or len(distinct) <= max(2, len(values) / _ROWS_A_SORTED_LABEL)


def _are_few_labels(values: list[str]) -> bool:
    """Return whether the values may be labels, in a table that is too small for each to recur."""
    return len(set(values)) < min(len(values), _MAX_LABELS) and not any(map(_is_sentence, values))


def _resemble(words: Sequence[str], others: Sequence[str]) -> bool:
    pairs = list(zip(words, others, strict=True))[:: max(1, len(words) // _ROWS_COMPARED)]
    ratios = (SequenceMatcher(None, word[:_MAX_WORD_LENGTH], other[:_MAX_WORD_LENGTH]).ratio() for word, other in pairs)
    return fmean(ratios) >= 0.5


def _are_references(name: str, values: list[str], first_text: Sequence[str]) -> bool:
    """Return whether a column's lists are of whole answers. To take tokens for references would flatter any score."""
    lists = [value.texts for value in values if isinstance(value, TextList) and value.texts]
    if not lists:
        return False
    if all(len(texts) == 1 for texts in lists):
        return len(lists) > len(values) / 2
    if column_names.says_parts(name):
        return False
    if column_names.says_references(name):
        return True
    items = [text for texts in lists for text in texts]
    if share(" " in text.strip() for text in items) > 0.5:
        return True
    if not first_text or share(NUMBER.fullmatch(text) for text in items) > 0.5:
        return False
    if len(set(items)) < len(items) / 2:  # Tokens come from a small stock.
        return False
    # A whole answer is about as long as its source, and a token is a small part of that.
    return _mean_size(items) >= max(_MIN_ANSWER_BYTES, _mean_size(first_text) / 2)


def _mean_size(texts: Sequence[str]) -> float:
    """Return the mean length in UTF-8, which compares better between scripts than that in characters."""
    return fmean(len(text.encode(errors="replace")) for text in texts)
