"""Cutting text into tokens with a tokenizer of transformers, and giving each token a readable label and its word.

A model and its export both use this, so it imports neither torch nor transformers.
"""

import re
from collections.abc import Sequence
from typing import Any

from seqlens.core.words import CONTINUED, SPACE_MARK, Token, words_at, words_of_pieces

_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")  # how SentencePiece spells a byte
_STRAY_BYTE = re.compile("[\udc80-\udcff]")  # what `surrogateescape` makes of a byte that is part of no character
_REPLACEMENT = "\ufffd"

# A byte-level vocabulary spells a visible byte as its Latin-1 character, and the others as those that follow Latin-1.
_INVISIBLE_BYTES = [byte for byte in range(256) if byte == ord(" ") or not chr(byte).isprintable()]
_BYTE_OF_LETTER = {chr(byte): byte for byte in range(256)}
_BYTE_OF_LETTER |= {chr(256 + number): byte for number, byte in enumerate(_INVISIBLE_BYTES)}


def tokenize(tokenizer: Any, text: str, *, is_target: bool = False, add_special_tokens: bool = True) -> list[Token]:
    """Cut a text into tokens.

    With a fast tokenizer the labels are slices of the text, so that a byte or an unknown token can still be read.

    Args:
        tokenizer: A tokenizer of transformers. Its mode is switched, so no other thread may use it meanwhile.
        text: The text.
        is_target: Whether the text is the decoder's, which some models tokenize in another way.
        add_special_tokens: Whether to add the start, end and language tokens that the model expects.
    """
    text = text.encode("utf-8", "replace").decode()  # a tokenizer refuses lone surrogates
    text_argument = "text_target" if is_target else "text"
    encoding = tokenizer(
        **{text_argument: text},
        add_special_tokens=add_special_tokens,
        return_special_tokens_mask=True,
        return_offsets_mapping=tokenizer.is_fast,
        verbose=False,
    )
    ids = encoding["input_ids"]

    if tokenizer.is_fast:
        text_positions = _text_positions(encoding["special_tokens_mask"])
        pieces = tokenizer.convert_ids_to_tokens([ids[position] for position in text_positions])
        spans = [encoding["offset_mapping"][position] for position in text_positions]
        words = words_at(text, [start for start, _ in spans])
        labels = _labels_from_spans(text, pieces, spans, words)
    else:
        labels = _split_into_pieces(tokenizer, text, is_target)
        text_positions = list(range(len(labels)))
        if add_special_tokens:
            # Marian's own mask also marks a special token that the text spells, so it is asked about a plain text.
            plain_ids = [tokenizer.unk_token_id] * len(labels)
            text_positions = _text_positions(tokenizer.get_special_tokens_mask(plain_ids))
        if reads_bytes(tokenizer):
            labels, words = _label_bytes(text, labels)
        else:
            words = words_of_pieces(text, [label.replace(SPACE_MARK, " ") for label in labels])

    text_tokens = {}
    for position, label, word in zip(text_positions, labels, words, strict=True):
        text_tokens[position] = Token(ids[position], label, word)

    tokens = []
    for position, token_id in enumerate(ids):
        if position in text_tokens:
            tokens.append(text_tokens[position])
        else:
            tokens.append(Token(token_id, tokenizer.convert_ids_to_tokens(token_id), special=True))
    return tokens


def reads_bytes(tokenizer: Any) -> bool:
    """Return whether each of a tokenizer's ordinary tokens is one byte."""
    return any(base.__name__ == "ByT5Tokenizer" for base in type(tokenizer).__mro__)


def labels_of(tokenizer: Any, ids: Sequence[int]) -> list[str]:
    """Return readable labels for a run of generated tokens, which have no text to be cut from.

    A character of several bytes goes to the first of its tokens. A byte that is part of none is shown as `<0xC3>`.
    """
    labels = []
    for characters in _share_characters([_bytes_of(tokenizer, token_id) for token_id in ids]):
        label = _STRAY_BYTE.sub(lambda stray: f"<0x{ord(stray[0]) & 0xFF:02X}>", characters)
        labels.append(label.replace(" ", SPACE_MARK) or CONTINUED)
    return labels


def _bytes_of(tokenizer: Any, token_id: int) -> bytes:
    piece = tokenizer.convert_ids_to_tokens(token_id) or ""
    if reads_bytes(tokenizer):
        return _bytes_of_byt5_piece(piece)
    if byte := _BYTE_PIECE.fullmatch(piece):
        return bytes.fromhex(byte[1])
    if SPACE_MARK in piece:
        return piece.encode()
    text = tokenizer.convert_tokens_to_string([piece])  # a byte-level vocabulary spells a space as Ġ
    if _REPLACEMENT in text and set(piece) <= _BYTE_OF_LETTER.keys():
        return bytes(_BYTE_OF_LETTER[letter] for letter in piece)
    return (text or piece).encode()


def _bytes_of_byt5_piece(piece: str) -> bytes:
    is_byte = len(piece) == 1 and ord(piece) < 256
    return piece.encode("latin-1" if is_byte else "utf-8")


def _share_characters(pieces: Sequence[bytes]) -> list[str]:
    """Decode the pieces together, and return for each one the characters that begin in it."""
    owners = [position for position, piece in enumerate(pieces) for _ in piece]
    shares = [""] * len(pieces)
    offset = 0
    for character in b"".join(pieces).decode("utf-8", "surrogateescape"):
        shares[owners[offset]] += character
        offset += len(character.encode("utf-8", "surrogateescape"))
    return shares


def _label_bytes(text: str, pieces: list[str]) -> tuple[list[str], list[int]]:
    """Return the label and the word of each of ByT5's pieces."""
    shares = _share_characters([_bytes_of_byt5_piece(piece) for piece in pieces])
    words = words_of_pieces(text, shares)
    labels = []
    for position, characters in enumerate(shares):
        if not characters:
            labels.append(CONTINUED)
            words[position] = words[position - 1]
        elif characters.isspace():
            labels.append(SPACE_MARK)
        else:
            labels.append(characters)
    return labels, words


def _text_positions(special_tokens_mask: list[int]) -> list[int]:
    return [position for position, is_added in enumerate(special_tokens_mask) if not is_added]


def _labels_from_spans(text: str, pieces: list[str], spans: list[tuple[int, int]], words: list[int]) -> list[str]:
    """Label each piece with the characters that it covers. A character of several bytes goes to the first of them."""
    labels = []
    covered = 0  # the characters before this one have been given to a piece
    for position, (piece, (start, end)) in enumerate(zip(pieces, spans, strict=True)):
        start = max(start, covered)
        # SentencePiece's lone space mark is given the offsets of the character after it, but covers none.
        if piece != SPACE_MARK:
            covered = max(covered, end)
        label = text[start:covered].strip()

        starts_word = position == 0 or words[position] != words[position - 1]
        if starts_word:
            label = SPACE_MARK + label
        labels.append(label or CONTINUED)
    return labels


def _split_into_pieces(tokenizer: Any, text: str, is_target: bool) -> list[str]:
    # Marian has one SentencePiece model for each side, and no public way of choosing between them.
    if is_target and hasattr(tokenizer, "_switch_to_target_mode"):
        tokenizer._switch_to_target_mode()
        pieces = tokenizer.tokenize(text)
        tokenizer._switch_to_input_mode()
        return pieces
    return tokenizer.tokenize(text)
