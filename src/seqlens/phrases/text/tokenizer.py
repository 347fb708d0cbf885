"""Text as the tables hold it, and as the user reads it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from seqlens.core.examples import Example
from seqlens.core.predictor import Units
from seqlens.phrases.config import PhraseTokensConfig
from seqlens.phrases.text.detokenize import Spacing, typed_gaps
from seqlens.phrases.text.tokens import choose_units, split
from seqlens.phrases.text.truecase import Casing, style_of

_LOOKED_AT = 20_000


@dataclass(frozen=True)
class Writing:
    """Only words have their case and spacing handled. Symbols and characters stay as they are."""

    source_units: Units
    target_units: Units
    casing: Casing
    spacing: Spacing

    @staticmethod
    def learn(sample: Sequence[Example], config: PhraseTokensConfig) -> "Writing":
        few = sample[:: 1 + len(sample) // _LOOKED_AT]
        targets = [example.target or "" for example in few]
        source_units = choose_units([example.source for example in few]) if config.source == "auto" else config.source
        target_units = choose_units(targets) if config.target == "auto" else config.target
        if target_units != "words":
            sample, targets = [], []
        styles = [style_of(split(example.source, source_units)) for example in sample]
        casing = Casing.learn(styles, [split(example.target or "", "words") for example in sample])
        return Writing(source_units, target_units, casing, Spacing.learn(targets))

    def source_key(self, token: str) -> str:
        return token.lower() if self.source_units == "words" else token

    def source_tokens(self, text: str) -> list[str]:
        return list(map(self.source_key, split(text, self.source_units)))

    def target_tokens(self, text: str) -> list[str]:
        tokens = split(text, self.target_units)
        return self.casing.remove(tokens) if self.target_units == "words" else tokens

    def write(
        self, tokens: Sequence[str], source: str, source_tokens: Sequence[str], copies: Sequence[int | None]
    ) -> tuple[list[str], str]:
        """The tokens with their capitals, and as one text. `copies` has the source position of each copied token."""
        if self.target_units != "words":
            return list(tokens), ("" if self.target_units == "characters" else " ").join(tokens)
        cased = self.casing.restore(tokens, source_tokens, [copy is not None for copy in copies])
        gaps = ["", *self.spacing.between(cased, typed_gaps(source, source_tokens, copies))]
        return cased, "".join(gap + token for gap, token in zip(gaps, cased, strict=False))

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_json(saved: dict[str, Any]) -> "Writing":
        return Writing(
            saved["source_units"], saved["target_units"], Casing(**saved["casing"]), Spacing(**saved["spacing"])
        )
