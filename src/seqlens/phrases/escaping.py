"""Tokens as Moses and ARPA files hold them. `|||`, `<s>` and spaces in a user's text must not be read as syntax."""

import regex

from seqlens.phrases.language.model import RESERVED

_NAMED = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "'": "&apos;", '"': "&quot;"}
_CHARACTERS = {name: character for character, name in _NAMED.items()}
_SYNTAX = regex.compile(r"""[&<>'"|\[\]\p{Z}\p{Cc}]""")
_ESCAPE = regex.compile(r"&(?:amp|lt|gt|apos|quot|#([0-9]{1,4}|12288));")


def escape(token: str) -> str:
    """As Moses' tokenizer does, and with a number for any space or control character."""
    if token in RESERVED:
        return token.lstrip()
    return _SYNTAX.sub(lambda match: _NAMED.get(match[0]) or f"&#{ord(match[0])};", token)


def unescape(spelling: str) -> str:
    if f" {spelling}" in RESERVED:
        return f" {spelling}"
    return _ESCAPE.sub(lambda match: chr(int(match[1])) if match[1] else _CHARACTERS[match[0]], spelling)
