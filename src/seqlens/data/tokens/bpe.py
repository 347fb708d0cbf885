"""Byte-pair encoding (Sennrich et al. 2016). SentencePiece learns the merges and says where to cut a word."""

import base64
import io
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import ClassVar, final

from pydantic import PositiveInt

from seqlens.core.predictor import Units
from seqlens.data.tokens.segmenters import Segmenter, SegmenterConfig, split_at_spaces

_SPACE_MARK = "▁"
# SentencePiece reserves or drops these. It is shown a stand-in of the same length, and the real text is cut.
_RESERVED = re.compile("[\x00-\x1f▁▅\ufffd]")
_STAND_IN = "\ufdd0"
_CACHED_WORDS = 200_000
_LONGEST_WORD = 200  # longer runs without a space are cut first, since training indexes a word with 16 bits


@final
class Subwords(Segmenter):
    """Cuts words into subwords. Each token is a slice of the text, and one that starts a word starts with a space.

    Args:
        learned: The SentencePiece model, in base64.
    """

    def __init__(self, learned: str) -> None:
        from sentencepiece import SentencePieceProcessor

        self.learned = learned
        self._processor = SentencePieceProcessor(model_proto=base64.b64decode(learned))
        piece_ids = range(1, self._processor.get_piece_size())  # 0 is the unknown piece
        self._pieces = [self._processor.id_to_piece(piece_id) for piece_id in piece_ids]
        self._known_pieces = frozenset(self._pieces)
        self._split_word = lru_cache(_CACHED_WORDS)(self._split_word_uncached)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Subwords, (self.learned,)  # for sending to the other processes of a run

    def split(self, text: str) -> list[str]:
        return list(chain.from_iterable(map(self._split_word, split_at_spaces(text))))

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(split_at_spaces("".join(tokens)))

    def spelling(self, token: str) -> str:
        return token.replace(" ", _SPACE_MARK)

    def inventory(self) -> Iterable[str]:
        return (piece.replace(_SPACE_MARK, " ") for piece in self._pieces if _STAND_IN not in piece)

    def _split_word_uncached(self, word: str) -> tuple[str, ...]:
        pieces = self._processor.encode(_RESERVED.sub(_STAND_IN, word), out_type=str)
        text = f" {word}"
        tokens: list[str] = []
        start = 0
        for piece in pieces:
            token = text[start : start + len(piece)]
            start += len(piece)
            if piece in self._known_pieces and _STAND_IN not in piece:
                tokens.append(token)
            else:
                tokens.extend(token)  # a token for each character
        return tuple(tokens)


class BPEConfig(SegmenterConfig):
    """The tokens are subwords, learned from the training text by byte-pair encoding."""

    kind: str = "bpe"
    units: ClassVar[Units] = "words"
    size: PositiveInt = 4000
    """The number of subwords to learn. There are more if the text has more characters, and fewer if it is too short."""

    def learn(self, texts: Sequence[str]) -> str:
        from sentencepiece import SentencePieceTrainer

        long_word = re.compile(f"([^ ]{{{_LONGEST_WORD}}})")
        lines = [long_word.sub(r"\1 ", _RESERVED.sub(_STAND_IN, text)) for text in texts]
        alphabet = set(chain.from_iterable(lines))
        min_size = len(alphabet) + 2  # with the space mark and the unknown piece
        model = io.BytesIO()
        SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=max(self.size, min_size),
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            max_sentence_length=1 << 30,
            unk_piece="\x01",  # a spelling that the text cannot hold
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
        )
        return base64.b64encode(model.getvalue()).decode("ascii")

    def build(self, learned: str) -> Segmenter:
        return Subwords(learned)

    def describe(self) -> str:
        return "BPE subwords"
