"""Tell a column of grammatical tags, such as `V;PST;3;SG` or `pos=N,case=GEN`, from text, phones and labels."""

import re
from collections.abc import Sequence

from seqlens.data.readers.columns.names import word_set
from seqlens.data.readers.tables.preview import share

_PARTS_OF_SPEECH = word_set("n v adj adv noun verb propn pro pron det adp aux num conj intj part art")
# The commonest tags of UniMorph and of the Leipzig glossing rules, and the words that they stand for.
_INFLECTIONS = word_set(
    """
    sg pl du nom acc gen dat ins inst loc abl voc erg abs ess prt masc fem neut anim inan def indf ndef prs pres pst
    past fut pfv ipfv prf prog hab ind sbjv subj imp cond opt pot nfin inf ptcp cvb msdr ger act pass mid caus pos neg
    cmpr sprl pssd infm form singular plural dual nominative accusative genitive dative instrumental locative ablative
    vocative masculine feminine neuter definite indefinite present future perfect imperfect preterite progressive
    indicative subjunctive imperative conditional infinitive participle gerund active passive comparative superlative
    """
)
_KNOWN = _PARTS_OF_SPEECH | _INFLECTIONS
_ANY_SEPARATOR = re.compile(r"[\s;|,+.:=/()<>\[\]_-]+")
_SEPARATOR = re.compile(r"\s?[;|,+]\s?")
_CODE = re.compile(r"[A-Z\d][A-Z\d.:/(){}_*-]*|\w[\w\[\]]*=[\w./{}-]+")
_PERSON = re.compile(r"^[1-4]")

_MAX_LENGTH = 200
_MIN_KNOWN_SHARE = 0.7
_MIN_TAGGED_SHARE = 0.9
_MIN_JOINED_SHARE = 0.5
_MIN_TAGS_TO_RECUR = 40


def are_tags(values: Sequence[str]) -> bool:
    """Return whether the filled cells of a column are tags for an inflection. Parts of speech alone are not."""
    if not values or max(map(len, values)) > _MAX_LENGTH:
        return False
    return _are_known_tags(values) or _are_joined_codes(values)


def are_parts_of_speech(values: Sequence[str]) -> bool:
    return share(value.isupper() and value.casefold() in _PARTS_OF_SPEECH for value in values) >= _MIN_TAGGED_SHARE


def _are_known_tags(values: Sequence[str]) -> bool:
    bundles = [_tags(value) for value in values]
    tags = [tag for bundle in bundles for tag in bundle]
    if share(tag in _KNOWN for tag in tags) < _MIN_KNOWN_SHARE or _INFLECTIONS.isdisjoint(tags):
        return False
    # One word in lower case, such as "plural" or "neg", may as well be a label or a text.
    are_marked = (len(bundle) > 1 or not value.islower() for value, bundle in zip(values, bundles, strict=True))
    is_sentiment = set(tags) <= {"pos", "neg", "neut", "neu"}
    return share(are_marked) >= _MIN_JOINED_SHARE and not is_sentiment


def _tags(value: str) -> list[str]:
    """Return the tags of a cell in lower case, without the numbers of persons: "V;3SG" gives v and sg."""
    tags = (_PERSON.sub("", tag) for tag in _ANY_SEPARATOR.split(value.casefold()))
    return list(filter(None, tags))


def _are_joined_codes(values: Sequence[str]) -> bool:
    """Return whether the cells are sets of codes from a small stock, whatever the codes mean."""
    bundles = [_SEPARATOR.split(value) for value in values]
    codes = [code for bundle in bundles for code in bundle]
    if share(len(bundle) > 1 for bundle in bundles) < _MIN_JOINED_SHARE:
        return False
    if share(_CODE.fullmatch(code) for code in codes) < _MIN_TAGGED_SHARE:
        return False
    if share(any(map(str.isalpha, value)) for value in values) < _MIN_TAGGED_SHARE:
        return False
    # A phone may come twice in a word, but a tag does not in its set.
    are_sets = share(len(set(bundle)) == len(bundle) for bundle in bundles) >= _MIN_TAGGED_SHARE
    return are_sets and (len(codes) < _MIN_TAGS_TO_RECUR or len(set(codes)) <= len(codes) / 2)
