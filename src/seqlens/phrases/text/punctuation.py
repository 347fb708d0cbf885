"""The constraints that punctuation puts on reordering, after the walls and zones of Koehn and Haddow 2009."""

from collections.abc import Sequence

import regex

# The constraint on a source token.
FREE = 0
WALL = 1  # no phrase changes places with it
TIED = 2  # it is translated right after the token before it, which makes a zone move as one

_BRACKET_OR_QUOTE = regex.compile(r"""[\p{Ps}\p{Pe}\p{Pi}\p{Pf}"']+""")
_CLAUSE_END = regex.compile(r"[\p{Sentence_Terminal}…:;]+")
_MAX_ZONE_LENGTH = 3  # tokens between two marks; longer runs need reordering of their own


def reordering_constraints(tokens: Sequence[str]) -> list[int]:
    """Return `FREE`, `WALL` or `TIED` for each token of a source sentence.

    Brackets, quotes and the marks that end a clause are walls. But a few words in brackets or quotes are a zone that
    moves as one, so that `a "Nike" shirt` can become `un T-shirt "Nike"`.
    """
    constraints = [FREE] * len(tokens)
    marks = []
    for position, token in enumerate(tokens):
        if _BRACKET_OR_QUOTE.fullmatch(token):
            marks.append(position)
            constraints[position] = WALL
        elif _CLAUSE_END.fullmatch(token):
            constraints[position] = WALL

    for opening, closing in zip(marks[::2], marks[1::2], strict=False):
        if closing - opening - 1 <= _MAX_ZONE_LENGTH:
            constraints[opening] = FREE
            for position in range(opening + 1, closing + 1):
                constraints[position] = TIED
    return constraints
