"""Cutting text into tokens with a tokenizer of transformers, and giving each token a readable label and its word."""

from typing import Any

from seqlens.analysis.subwords import CONTINUED, SPACE_MARK
from seqlens.core.trace import Token
from seqlens.core.words import words_at, words_of_pieces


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


def label_of(tokenizer: Any, token_id: int) -> str:
    """Return a readable label for a generated token, which has no text to be cut from."""
    piece = tokenizer.convert_ids_to_tokens(token_id) or ""
    if SPACE_MARK in piece:
        return piece
    text = tokenizer.convert_tokens_to_string([piece])  # a byte-level vocabulary spells a space as Ġ
    return text.replace(" ", SPACE_MARK) or piece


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
