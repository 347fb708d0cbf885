"""Text as the tokens of a tokenizer of transformers, each with a readable label and the word that it belongs to."""

from typing import Any

from seqlens.analysis.subwords import CONTINUED, SPACE_MARK
from seqlens.core.trace import Token
from seqlens.core.words import words_at, words_of_pieces


def tokenise(tokenizer: Any, text: str, is_target: bool, markers: bool = True) -> list[Token]:
    """Labels are slices of the text, so that a byte or an unknown token can still be read."""
    text = text.encode("utf-8", "replace").decode()
    given = {"text_target" if is_target else "text": text, "add_special_tokens": markers, "verbose": False}
    encoded = tokenizer(**given, return_special_tokens_mask=True, return_offsets_mapping=tokenizer.is_fast)
    ids, added = encoded["input_ids"], encoded["special_tokens_mask"]
    ordinary = [step for step, is_added in enumerate(added) if not is_added]
    if tokenizer.is_fast:
        pieces = tokenizer.convert_ids_to_tokens([ids[step] for step in ordinary])
        labels, words = _sliced(text, pieces, [encoded["offset_mapping"][step] for step in ordinary])
    else:
        labels = _pieces(tokenizer, text, is_target)
        words = words_of_pieces(text, (label.replace(SPACE_MARK, " ") for label in labels))
    found = dict(zip(ordinary, zip(labels, words, strict=True), strict=True))
    return [
        Token(token, *found[step])
        if step in found
        else Token(token, tokenizer.convert_ids_to_tokens(token), special=True)
        for step, token in enumerate(ids)
    ]


def _sliced(text: str, pieces: list[str], spans: list[tuple[int, int]]) -> tuple[list[str], list[int]]:
    words, labels, covered = words_at(text, (start for start, _ in spans)), [], 0
    for step, (piece, (start, end)) in enumerate(zip(pieces, spans, strict=True)):
        # SentencePiece's lone space mark is given the offsets of the character after it.
        end = covered if piece == SPACE_MARK else max(covered, end)
        mark = SPACE_MARK if step == 0 or words[step] != words[step - 1] else ""
        labels.append(mark + text[max(start, covered) : end].strip() or CONTINUED)
        covered = end
    return labels, words


def _pieces(tokenizer: Any, text: str, is_target: bool) -> list[str]:
    # Marian has one SentencePiece model for each side, and no public way of choosing between them.
    if is_target and hasattr(tokenizer, "_switch_to_target_mode"):
        tokenizer._switch_to_target_mode()
        pieces = tokenizer.tokenize(text)
        tokenizer._switch_to_input_mode()
        return pieces
    return tokenizer.tokenize(text)


def label_of(tokenizer: Any, token: int) -> str:
    """For a generated token, which has no text to be cut from. Byte-level vocabularies spell a space as Ġ."""
    piece = tokenizer.convert_ids_to_tokens(token) or ""
    text = "" if SPACE_MARK in piece else tokenizer.convert_tokens_to_string([piece])
    return text.replace(" ", SPACE_MARK) or piece
