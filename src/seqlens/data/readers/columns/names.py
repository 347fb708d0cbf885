"""What the name of a column says about it: which side of a pair it is, or that it holds no text."""

import re
from collections.abc import Iterator, Sequence

from seqlens.data.readers.tables.known_names import CAMEL_CASE_BOUNDARY


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD_OR_NUMBER = re.compile(r"[^\W\d_]+|\d+")
_FILLERS = word_set("text texts sentence sent seq sequence string str word tokens")

# The names of sources and the names of their targets. Earlier rows win, and within a row earlier names do.
_PAIRS = [
    ("source src sources", "target tgt trg targets reference references ref refs translation translations"),
    (
        "instruction prompt input inputs question query problem",
        "output outputs response completion answer answers reply solution target targets tgt trg reference references "
        "ref refs chosen",
    ),
    ("article document dialogue note text content", "highlights summary abstract"),
    ("question", "sql query"),
    ("text original", "translation translations"),
    ("before", "after"),
    ("mr meaningrepresentation", "ref refs reference references humanreference target"),
    ("incorrect wrong misspelling misspelled typo noisy", "correct correction corrections corrected clean"),
    ("complex", "simple simplified simplification simplifications"),
    ("expression", "result value"),
]
# Numbered answers and responses are left out, since they are mostly choices of which one is right.
_REFERENCE_STEMS = word_set(
    "ref reference target tgt trg gold translation correction summary caption simplification paraphrase"
)
_REFERENCE_LISTS = frozenset([*(stem + "s" for stem in _REFERENCE_STEMS), "answers", "summaries", "pronunciations"])
_PARTS = word_set("highlights summary abstract article sentences paragraphs lines steps choices options turns")

SPLITS = word_set("train training valid validation val dev eval test")
_ID = word_set("id ids idx index uid uuid guid key no nr row unnamed")
_LANGUAGE = frozenset(["lang", "language", "locale"])
_LABEL = word_set("label labels class intent sentiment")
_CATEGORY = _LANGUAGE | word_set("class category domain genre topic task split level format type source origin dataset")
_FEATURES = word_set("features feature feats msd morph morphology")
_ASIDE = word_set("note notes remark remarks attribution author user username speaker license licence url")


def name_words(name: str) -> list[str]:
    """Return the words and numbers of a name, in lower case: "srcText_2" gives src, text and 2."""
    return _WORD_OR_NUMBER.findall(CAMEL_CASE_BOUNDARY.sub(" ", name).casefold())


def usual_pairs(names: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the indices of each two columns that are named as a source and its target usually are, best first."""
    for source_names, target_names in _PAIRS:
        targets = columns_named(names, target_names.split())
        for source in columns_named(names, source_names.split()):
            for target in targets:
                yield source, target


def columns_named(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Return the indices of the columns with these names, in the order of `wanted`. "src_text" counts as "src"."""
    stems = [{_stem(name), _stem(name.rpartition(".")[2]), _reference_stem(name)} for name in names]
    return [index for name in wanted for index, found in enumerate(stems) if name in found]


def contexts(names: Sequence[str], source: int) -> list[int]:
    """Return the indices of the columns that complete a source: an instruction's input, or a question's passage."""
    if source in columns_named(names, ["instruction"]):
        return columns_named(names, ["input", "inputs", "context"])
    if source in columns_named(names, ["question"]):
        return columns_named(names, ["context", "passage"])
    return []


def sibling_references(names: Sequence[str], target: int) -> list[int]:
    """Return the indices of the other columns that are numbered references as the target is: ref2 beside ref1."""
    if _reference_stem(names[target]) is None:
        return []
    unnumbered = [_without_numbers(name) for name in names]
    return [index for index, words in enumerate(unnumbered) if index != target and words == unnumbered[target]]


def says_id(name: str) -> bool:
    words = _without_numbers(name)
    return bool(words) and words[-1] in _ID


def says_language(name: str) -> bool:
    return not _LANGUAGE.isdisjoint(name_words(name))


def says_label(name: str) -> bool:
    return _last_word(name) in _LABEL


def says_category(name: str) -> bool:
    """Return whether a column is named as one that sorts the rows into a few groups."""
    return _last_word(name) in _CATEGORY


def says_features(name: str) -> bool:
    return _last_word(name) in _FEATURES


def says_tags(name: str) -> bool:
    """Return whether a column is called tags. Those of a flash card or a post are topics, and not features."""
    return _last_word(name) in ("tag", "tags")


def says_aside(name: str) -> bool:
    """Return whether a column is named as a remark about its row, as the row's origin, or as a system prompt."""
    return _last_word(name) in _ASIDE or name_words(name)[:1] == ["system"]


def says_references(name: str) -> bool:
    """Return whether a column of lists is named as one whose items are each a whole answer."""
    return _stem(name) in _REFERENCE_LISTS - {"targets"} or _last_word(name) in ("references", "refs")


def says_parts(name: str) -> bool:
    """Return whether a column of lists is named as one whose items make an answer only together, or are choices."""
    return _last_word(name) in _PARTS


def _without_numbers(name: str) -> list[str]:
    return [word for word in name_words(name) if not word.isdecimal()]


def _last_word(name: str) -> str:
    return "".join(name_words(name)[-1:])


def _stem(name: str) -> str:
    words = name_words(name)
    return "".join([word for word in words if word not in _FILLERS] or words)


def _reference_stem(name: str) -> str | None:
    stem = _stem(name.rpartition(".")[2]).rstrip("0123456789")
    if not stem:  # pandas tells equal names apart as ref, ref.1 and ref.2.
        stem = _stem(name).rstrip("0123456789")
    return stem if stem in _REFERENCE_STEMS else None
