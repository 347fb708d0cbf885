"""Signs for the parts of a text that would show nothing. It needs no torch."""

import re
import unicodedata

_WHITESPACE_SIGNS = {" ": "␣", "\t": "⇥", "\n": "↵"}
_INVISIBLE_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zs", "Zl", "Zp"})
_NOT_ALLOWED_IN_XML = "\ufffe\uffff"  # and so not in an SVG file


def visible(token: str) -> str:
    """Return the token with a sign in place of each character that would show nothing.

    A combining mark at its start gets a dotted circle to carry it, and the empty token becomes ∅.
    """
    if not token:
        return "∅"
    if len(token) == 1:
        letter = _hangul_letter(token)
        if letter is not None:
            return letter
    shown = "".join(map(_visible_character, token))
    if unicodedata.category(shown[0]).startswith("M"):
        return "◌" + shown
    return shown


def _hangul_letter(character: str) -> str | None:
    """Return the letter for a lone Hangul jamo, with a final consonant as -ㄴ, or None for any other character.

    Fonts draw a lone jamo tiny, at the place where it would stand in its syllable.
    """
    jamo = re.fullmatch(r"HANGUL (CHO|JUNG|JONG)SEONG (.+)", unicodedata.name(character, ""))
    if jamo is None:
        return None
    place, name = jamo.groups()
    try:
        letter = unicodedata.lookup(f"HANGUL LETTER {name}")
    except KeyError:  # an archaic jamo, which has no letter
        return None
    if place == "JONG":
        return "-" + letter
    return letter


def _visible_character(character: str) -> str:
    if character in _WHITESPACE_SIGNS:
        return _WHITESPACE_SIGNS[character]
    if unicodedata.category(character) in _INVISIBLE_CATEGORIES or character in _NOT_ALLOWED_IN_XML:
        return f"‹{ord(character):04X}›"
    return character


def marked_text(text: str) -> str:
    """Return a part of a text that is marked as different. White space alone gets signs, and still breaks its lines."""
    if text.strip():
        return text
    return visible(text).replace("↵", "↵\n")


def quoted(token: str) -> str:
    """Put a token in quotes. A right-to-left token is isolated, so that it does not reorder the sentence around it."""
    if any(unicodedata.bidirectional(character) in ("R", "AL") for character in token):
        return f"“\u2068{visible(token)}\u2069”"
    return f"“{visible(token)}”"
