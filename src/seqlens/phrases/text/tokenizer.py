"""The tokenizer of a phrase-based model: from text to the tokens that the tables hold, and back."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from seqlens.core.examples import Example
from seqlens.core.predictor import Units
from seqlens.phrases.config import PhraseTokensConfig, Tokens
from seqlens.phrases.text.detokenize import Detokenizer, gaps_from_source
from seqlens.phrases.text.tokens import choose_units, tokenize
from seqlens.phrases.text.truecase import Truecaser, case_style

_MAX_SUBSAMPLE = 20_000  # examples from which the units and the spacing are learned


@dataclass(frozen=True)
class PhraseTokenizer:
    """Tokenises both sides, and turns the decoder's tokens back into text.

    Where the units are words, sources are lowercased and targets are truecased. Symbols and characters stay as they
    are. The fields are stored in the model's folder under these names.
    """

    source_units: Units
    target_units: Units
    casing: Truecaser
    spacing: Detokenizer

    @staticmethod
    def learn(sample: Sequence[Example], config: PhraseTokensConfig) -> "PhraseTokenizer":
        """Choose the units of each side, and learn the case and the spacing of the targets."""
        stride = 1 + len(sample) // _MAX_SUBSAMPLE
        subsample = sample[::stride]
        sources = [example.source for example in subsample]
        targets = [example.target or "" for example in subsample]
        source_units = _resolve_units(config.source, sources)
        target_units = _resolve_units(config.target, targets)
        if target_units != "words":
            return PhraseTokenizer(source_units, target_units, Truecaser.learn([], []), Detokenizer.learn([]))

        source_styles = [case_style(tokenize(example.source, source_units)) for example in sample]
        tokenized_targets = [tokenize(example.target or "", "words") for example in sample]
        truecaser = Truecaser.learn(source_styles, tokenized_targets)
        return PhraseTokenizer(source_units, target_units, truecaser, Detokenizer.learn(targets))

    def normalize_source(self, token: str) -> str:
        """Return a source token as the source vocabulary holds it."""
        if self.source_units == "words":
            return token.lower()
        return token

    def source_tokens(self, text: str) -> list[str]:
        """Tokenise a source for training, lowercasing it if its units are words."""
        return list(map(self.normalize_source, tokenize(text, self.source_units)))

    def target_tokens(self, text: str) -> list[str]:
        """Tokenise a target, truecasing it if its units are words."""
        tokens = tokenize(text, self.target_units)
        if self.target_units == "words":
            return self.casing.truecase(tokens)
        return tokens

    def detokenize(
        self, tokens: Sequence[str], source: str, source_tokens: Sequence[str], copied_from: Sequence[int | None]
    ) -> tuple[list[str], str]:
        """Give a translation its capitals and its spacing.

        Args:
            tokens: The decoder's output.
            source: The source as the user typed it.
            source_tokens: Its tokens, in their original case.
            copied_from: For each output token, the position of the source token that it repeats, or None.

        Returns:
            The tokens with their capitals, and the text that they make.
        """
        if self.target_units == "characters":
            return list(tokens), "".join(tokens)
        if self.target_units != "words":
            return list(tokens), " ".join(tokens)
        is_copied = [position is not None for position in copied_from]
        cased = self.casing.recase(tokens, source_tokens, is_copied)
        source_gaps = gaps_from_source(source, source_tokens, copied_from)
        return cased, self.spacing.join(cased, source_gaps)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_json(saved: dict[str, Any]) -> "PhraseTokenizer":
        truecaser = Truecaser(**saved["casing"])
        detokenizer = Detokenizer(**saved["spacing"])
        return PhraseTokenizer(saved["source_units"], saved["target_units"], truecaser, detokenizer)


def _resolve_units(configured: Tokens, texts: Sequence[str]) -> Units:
    if configured == "auto":
        return choose_units(texts)
    return configured
