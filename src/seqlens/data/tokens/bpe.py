"""Byte-pair encoding (Sennrich et al. 2016). SentencePiece learns the merges and says where to cut a word."""

import base64
import io
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import final

from seqlens.core.words import SPACE_MARK
from seqlens.data.tokens.segmenters import Segmenter
from seqlens.data.tokens.spaced import (
    SPACE_TOKENS,
    single_spaced,
    space_tokens,
    split_at_spaces,
)

# SentencePiece reserves or drops these. It is shown a stand-in of the same length, and the real text is cut.
_RESERVED = re.compile("[\x00-\x1f▁▅\ufffd]")
_STAND_IN = "\ufdd0"
# SentencePiece can keep only Western digits apart, so it is shown one of those for a digit of any other script.
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
_EXTRA_SPACES_AND_WORD = re.compile(r"( *)(?: ([^ ]+)|\Z)")
_CACHED_WORDS = 200_000
_LONGEST_WORD = 200  # longer runs without a space are cut first, since training indexes a word with 16 bits


class _Model:
    """One SentencePiece model, from its base64."""

    def __init__(self, encoded: str) -> None:
        from sentencepiece import SentencePieceProcessor

        self._processor = SentencePieceProcessor(model_proto=base64.b64decode(encoded))
        piece_ids = range(1, self._processor.get_piece_size())  # 0 is the unknown piece
        self.pieces = [self._processor.id_to_piece(piece_id) for piece_id in piece_ids]
        self._known_pieces = frozenset(self.pieces)

    def has_characters_of(self, shown: str) -> bool:
        return self._known_pieces.issuperset(shown)

    def cut(self, word: str, shown: str) -> tuple[str, ...]:
        """Cut a word where SentencePiece cuts `shown`, which is that word with stand-ins."""
        text = f" {word}"
        tokens: list[str] = []
        start = 0
        for piece in self._processor.encode(shown, out_type=str):
            token = text[start : start + len(piece)]
            start += len(piece)
            if piece in self._known_pieces and _STAND_IN not in piece:
                tokens.append(token)
            else:
                tokens.extend(token)  # a token for each character
        return tuple(tokens)


@final
class Subwords(Segmenter):
    """Cuts words into subwords. Each token is a slice of the text, and one that starts a word starts with a space.

    Args:
        learned: The SentencePiece models in base64, one on each line. Those after the first come from fine-tuning,
            and serve only words with characters that the first lacks.
        keep_spaces: Whether spaces beyond the one before each word are tokens.
        split_digits: Whether the models were learned with each digit as a piece of its own.
    """

    spells_out = True

    def __init__(self, learned: str, keep_spaces: bool = False, split_digits: bool = False) -> None:
        self.learned = learned
        self._keep_spaces = keep_spaces
        self._split_digits = split_digits
        self._models = [_Model(encoded) for encoded in learned.split("\n")]
        self._split_word = lru_cache(_CACHED_WORDS)(self._split_word_uncached)

    def __reduce__(self) -> tuple[type, tuple[str, bool, bool]]:
        # For sending to the other processes of a run.
        return Subwords, (self.learned, self._keep_spaces, self._split_digits)

    def split(self, text: str) -> list[str]:
        if not text or not self._keep_spaces:
            return list(chain.from_iterable(map(self._split_word, split_at_spaces(text))))
        tokens: list[str] = []
        for spaces, word in _EXTRA_SPACES_AND_WORD.findall(f" {text}"):
            tokens += space_tokens(spaces)
            if word:
                tokens += self._split_word(word)
        return tokens

    def join(self, tokens: Sequence[str]) -> str:
        text = "".join(tokens)
        if self._keep_spaces:
            return text.removeprefix(" ")
        return single_spaced(text)

    def spelling(self, token: str) -> str:
        return token.replace(" ", SPACE_MARK)

    def inventory(self) -> Iterable[str]:
        if self._keep_spaces:
            yield from SPACE_TOKENS
        for piece in chain.from_iterable(model.pieces for model in self._models):
            may_stand_in = _STAND_IN in piece or (self._split_digits and piece == "0")
            if not may_stand_in:
                yield piece.replace(SPACE_MARK, " ")

    def has_subwords_for(self, word: str) -> bool:
        """Return whether one of the models was learned from text with all the characters of this word."""
        shown = _with_stand_ins(word, self._split_digits)
        return any(model.has_characters_of(shown) for model in self._models)

    def _split_word_uncached(self, word: str) -> tuple[str, ...]:
        shown = _with_stand_ins(word, self._split_digits)
        cuts = []
        for model in self._models:
            cuts.append(model.cut(word, shown))
            if model.has_characters_of(shown):
                break
        return min(cuts, key=len)


def _with_stand_ins(text: str, split_digits: bool) -> str:
    """Return the text that SentencePiece is shown, which is as long as the real one."""
    if split_digits:
        text = _OTHER_DIGIT.sub("0", text)
    return _RESERVED.sub(_STAND_IN, text)


def learn_subwords(texts: Sequence[str], size: int, split_digits: bool) -> str:
    """Return a SentencePiece model of about this many subwords, in base64."""
    from sentencepiece import SentencePieceTrainer

    long_word = re.compile(f"([^ ]{{{_LONGEST_WORD}}})")
    lines = [long_word.sub(r"\1 ", _with_stand_ins(text, split_digits)) for text in texts]
    alphabet = set(chain.from_iterable(lines))
    min_size = len(alphabet) + 2  # with the space mark and the unknown piece
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type="bpe",
        vocab_size=max(size, min_size),
        hard_vocab_limit=False,
        character_coverage=1.0,
        split_digits=split_digits,
        normalization_rule_name="identity",
        max_sentence_length=1 << 30,
        unk_piece="\x01",  # a spelling that the text cannot hold
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    return base64.b64encode(model.getvalue()).decode("ascii")
