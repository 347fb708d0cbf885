"""Where punctuation limits reordering, after the walls and zones of Koehn and Haddow 2009."""

from collections.abc import Sequence

import regex

# No phrase changes places with a WALL. A TIED token comes out right after the token before it.
FREE, WALL, TIED = range(3)
_ENCLOSING = regex.compile(r"""[\p{Ps}\p{Pe}\p{Pi}\p{Pf}"']+""")
_ENDING = regex.compile(r"[\p{Sentence_Terminal}…:;]+")
_LONGEST_TIED = 3  # tokens between two marks; longer runs need reordering of their own


def bonds(tokens: Sequence[str]) -> list[int]:
    """Marks are walls, but a few words in brackets or quotes move as one: `a "Nike" shirt`, `un T-shirt "Nike"`."""
    marks = [at for at, token in enumerate(tokens) if _ENCLOSING.fullmatch(token)]
    found = [WALL if _ENDING.fullmatch(token) else FREE for token in tokens]
    for at in marks:
        found[at] = WALL
    for opening, closing in zip(marks[::2], marks[1::2], strict=False):
        if closing - opening - 1 <= _LONGEST_TIED:
            found[opening : closing + 1] = [FREE] + [TIED] * (closing - opening)
    return found
