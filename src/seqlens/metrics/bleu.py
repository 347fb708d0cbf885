"""BLEU as sacreBLEU computes it (Post 2018), with the tokenizer that suits the script of the references."""

from collections.abc import Sequence
from importlib.util import find_spec

import regex

from seqlens.core.scripts import UNSPACED_CHARACTER, unspaced_share
from seqlens.metrics.scores import Rows, SacrebleuMetric, reference_streams

DEFAULT_TOKENIZER = "13a"

_ORDER = 4
_HAN = regex.compile(r"\p{Han}")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_MIN_UNSPACED_SHARE = 0.4  # of the words. Technical Chinese is full of Latin words, and English may quote names.
_MIN_KANA_SHARE = 0.1  # among kana and Han characters. Even Japanese law has a quarter.


class Bleu(SacrebleuMetric):
    """Corpus BLEU with sacreBLEU's default settings, but for these.

    Args:
        tokenizer: The name of one of sacreBLEU's tokenizers.
        lowercase: Whether to ignore case.
        by_row: As for `SacrebleuMetric`.
    """

    def __init__(self, tokenizer: str = DEFAULT_TOKENIZER, lowercase: bool = False, by_row: bool = False) -> None:
        from sacrebleu.metrics import BLEU

        # `force` only silences a warning about text that was tokenised beforehand.
        super().__init__(BLEU(tokenize=tokenizer, lowercase=lowercase, force=True), by_row)
        self.tokenizer = tokenizer
        self.lowercase = lowercase

    def split(self, text: str) -> list[str]:
        """Return the tokens whose n-grams are counted."""
        return self._scorer.tokenizer(text).split()

    def applies_to(self, reference: str) -> bool:
        """Return whether a reference holds a 4-gram. Without any that does, BLEU is always zero."""
        if self.tokenizer == DEFAULT_TOKENIZER:
            return len(reference.split()) >= _ORDER  # 13a would also cut a date into five tokens
        return len(self.split(reference)) >= _ORDER

    def signature(self, rows: Sequence[Rows]) -> str:
        """Return sacreBLEU's signature for inputs with these rows. A reference that is given twice counts twice."""
        counts = {len(segment) for its_rows in rows for segment in self.segments(its_rows)}
        # sacreBLEU takes the number of references from the last set that it has scored.
        references = [[""] * count for count in counts]
        self._scorer.corpus_score([""] * len(references), reference_streams(references))
        return str(self._scorer.get_signature())


def tokenizer_for_script(references: Sequence[str]) -> str:
    """Return `zh` for Chinese, `ja-mecab` for Japanese, `char` for other scripts without spaces, and else `13a`."""
    if unspaced_share(references) < _MIN_UNSPACED_SHARE:
        return DEFAULT_TOKENIZER
    text = " ".join(references)
    han = len(_HAN.findall(text))
    kana = len(_KANA.findall(text))
    others = len(UNSPACED_CHARACTER.findall(text)) - han - kana
    if others > han + kana:
        return "char"
    if kana > _MIN_KANA_SHARE * (han + kana):
        return "ja-mecab"
    return "zh"


def is_installed(tokenizer: str) -> bool:
    """Return whether the packages that a tokenizer needs are there. Only Japanese needs any."""
    return tokenizer != "ja-mecab" or all(map(find_spec, ("MeCab", "ipadic")))
