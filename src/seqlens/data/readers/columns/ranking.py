"""Judge how fit a column is to be a source or a target, and whether one that is named so really is."""

from seqlens.data.readers.columns import names as column_names
from seqlens.data.readers.columns.lookup import Layout
from seqlens.data.readers.columns.profile import Kind, Profile

# How fit each kind of column is to be a source or a target, best first. Among equals, the leftmost column wins.
_RANKING = [
    [Kind.TEXT],
    [Kind.FILES, Kind.PATHS],
    [Kind.TAGS, Kind.OBJECTS],
    [Kind.NUMBERS, Kind.LABELS, Kind.REMARKS],
    [Kind.LANGUAGES],
    [Kind.CREDITS],
    [Kind.IDS],
    [Kind.CONSTANT, Kind.SPLITS],
    [Kind.EMPTY],
]
_RANKS = {kind: rank for rank, kinds in enumerate(_RANKING) for kind in kinds}
_MIN_FILLED_TEXT = 0.4  # A column with less is more likely to hold remarks.


def rank(layout: Layout, profiles: list[Profile], index: int, keeps_empty: bool) -> int:
    """Return the place of a column among the candidates for a side, where 0 is the best."""
    profile = profiles[index]
    if index in layout.find("features") or profile.is_named_id:
        return len(_RANKING)
    follows_text = any(before.kind is Kind.TEXT for before in profiles[:index])
    if follows_text and column_names.says_label(profile.name):
        return _RANKS[Kind.TEXT]
    is_sparse = profile.kind is Kind.TEXT and profile.filled < _MIN_FILLED_TEXT and not keeps_empty
    if follows_text and is_sparse:
        # It loses to any fuller text, and to a number or a label that stands just before it.
        if profiles[index - 1].kind in (Kind.NUMBERS, Kind.LABELS):
            return _RANKS[Kind.REMARKS]
        return _RANKS[Kind.FILES]
    return _RANKS[profile.kind]


def is_misnamed(profiles: list[Profile], index: int, role: str) -> bool:
    """Return whether a column with a usual name for a role only says where its row is from, or its language."""
    kinds = [profile.kind for profile in profiles]
    if kinds.count(Kind.TEXT) < 2:
        return False
    if kinds[index] is Kind.LABELS:
        return role == "source" and Kind.TAGS not in kinds
    return kinds[index] in (Kind.CONSTANT, Kind.LANGUAGES, Kind.CREDITS)


def is_origin(profiles: list[Profile], index: int, need_target: bool) -> bool:
    """Return whether the column named "source" says where its row is from, as it does in many public sets."""
    profile = profiles[index]
    pairs = list(column_names.usual_pairs([other.name for other in profiles]))
    has_partner = any(index in pair for pair in pairs)
    has_rivals = any(index not in pair for pair in pairs)
    if has_partner:
        may_be_few_sources = profile.kind is Kind.LABELS and not has_rivals
        return is_misnamed(profiles, index, "source") and not may_be_few_sources
    before = [other.kind for other in profiles[:index] if other.kind is not Kind.IDS]
    follows_pair = need_target and len(before) > 1 and Kind.TEXT in before and not profile.are_sentences
    return has_rivals or follows_pair or is_misnamed(profiles, index, "source")
