"""Escaping tokens for Moses and ARPA files, so that `|||`, `<s>` and spaces in a user's text are not read as syntax."""

import regex

from seqlens.phrases.language.model import RESERVED

_ENTITY_OF_CHARACTER = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "'": "&apos;", '"': "&quot;"}
_CHARACTER_OF_ENTITY = {entity: character for character, entity in _ENTITY_OF_CHARACTER.items()}
_SPECIAL_CHARACTER = regex.compile(r"""[&<>'"|\[\]\p{Z}\p{Cc}]""")
_ENTITY = regex.compile(r"&(?:amp|lt|gt|apos|quot|#([0-9]{1,4}|12288));")  # 12288 is the ideographic space


def escape(token: str) -> str:
    """Escape a token as Moses' tokenizer does. Spaces and control characters become numeric entities too."""
    if token in RESERVED:
        return token.lstrip()
    return _SPECIAL_CHARACTER.sub(_to_entity, token)


def unescape(escaped: str) -> str:
    """Return the token that `escape` would write as `escaped`."""
    if f" {escaped}" in RESERVED:
        return f" {escaped}"
    return _ENTITY.sub(_to_character, escaped)


def _to_entity(match: "regex.Match[str]") -> str:
    character = match[0]
    return _ENTITY_OF_CHARACTER.get(character, f"&#{ord(character)};")


def _to_character(match: "regex.Match[str]") -> str:
    code_point = match[1]
    if code_point:
        return chr(int(code_point))
    return _CHARACTER_OF_ENTITY[match[0]]
