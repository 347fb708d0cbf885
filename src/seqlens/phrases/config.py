"""The configuration of a phrase-based model. It can be read without Numba."""

from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from seqlens.core.constants import MAX_BEAM, MAX_TOKENS
from seqlens.core.registry import Settings
from seqlens.phrases.symmetrization import Symmetrization

Tokens = Literal["auto", "words", "symbols", "characters"]


class AlignmentConfig(Settings):
    model1: NonNegativeInt = 1
    """Rounds of EM with IBM Model 1."""
    model2: NonNegativeInt = 2
    """Rounds with Model 2, which prefers links near the diagonal."""
    hmm: NonNegativeInt = 2
    """Rounds with the HMM, which prefers short jumps. The last model that has any rounds makes the links."""
    agreement: bool = True
    """Train the two directions to agree."""
    tension: float = Field(4.0, ge=0, le=30)
    """How strongly Model 2 prefers the diagonal."""
    empty: float = Field(0.1, ge=0.001, le=0.9)
    """The prior chance that a word translates nothing."""
    stem: NonNegativeInt = 0
    """Tell words apart by only this many first letters; 0 for all of them."""
    alike: float = Field(100.0, ge=1, le=1e6)
    """How many times likelier EM starts out thinking that a word translates as itself, as names and numbers do."""
    symmetrize: Symmetrization = "posterior"
    """How the two directions become one set of links."""
    threshold: float = Field(0.5, gt=0, lt=1)
    """`posterior` keeps the links whose mean probability in the two directions is above this."""

    @model_validator(mode="after")
    def _some_model(self) -> Self:
        if not self.model1 + self.model2 + self.hmm:
            raise ValueError("model1, model2 and hmm are all 0. Give one of them at least one round.")
        return self


class TableConfig(Settings):
    longest: int = Field(6, ge=1, le=20)
    """Tokens in a phrase, at most."""
    translations: PositiveInt = 40
    """The likeliest translations of each source phrase that the table keeps."""
    smoothing: bool = True
    """Kneser-Ney smoothing of the phrase probabilities. Without it they are relative frequencies."""


class LanguageModelConfig(Settings):
    order: int = Field(5, ge=2, le=9)
    """Of the model over words. KenLM's usual build reads orders up to 6."""
    text: list[str] = Field([])
    """Files of more text in the target language, one sentence a line."""
    arpa: str | None = None
    """An ARPA file to use as the model over words."""
    classes: int = Field(100, ge=0, le=2000)
    """Word classes for a second model, which generalises to unseen word sequences; 0 for none."""
    class_order: int = Field(7, ge=2, le=12)
    bilingual_order: int = Field(4, ge=0, le=9)
    """Of a model over target words joined with their source words; 0 for none."""

    @field_validator("text", mode="before")
    @classmethod
    def _one_or_more(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.text and self.arpa:
            raise ValueError("text adds to a model that seqlens estimates, and arpa replaces it. Give only one.")
        return self


class DecoderConfig(Settings):
    beam: int = Field(50, ge=1, le=MAX_BEAM)
    """Hypotheses kept in each stack. Ten times as many are scored."""
    distortion: int = Field(6, ge=0, le=60)
    """The longest jump between phrases, in source tokens; 0 keeps their order."""
    walls: bool = True
    """Move no phrase across the end of a sentence, a colon, a bracket or a quote. Short quotations move as one."""
    translations: PositiveInt = 20
    """Of each source phrase that the search tries."""


class TuningConfig(Settings):
    rounds: NonNegativeInt = 8
    """Of translating the validation set and choosing weights, at most; 0 keeps the first weights."""
    nbest: int = Field(100, ge=2, le=MAX_BEAM)
    """Translations of each sentence that a round adds."""
    resamples: PositiveInt = 8
    """Bootstrap samples of the sentences whose weights are averaged; 1 is plain MERT."""
    stiffness: NonNegativeFloat = 10.0
    """How strongly a round holds on to the weights that it started from, since its lists say little about others."""
    sentences: PositiveInt = 2000
    """Of the validation set that are used, at most."""


class PhraseTokensConfig(Settings):
    source: Tokens = "auto"
    """`words` have punctuation split off, `symbols` are cut at spaces only. `auto` looks at the data."""
    target: Tokens = "auto"


class PhraseTrainingConfig(Settings):
    minutes: PositiveFloat | None = None
    """Tuning stops in time for the command to end by then. The tables are always built whole."""
    seed: int = Field(1, ge=0, lt=2**32)
    max_tokens: int = Field(100, ge=1, le=MAX_TOKENS)
    """Pairs with a longer side give no phrases, and are not tuned on."""

    @model_validator(mode="before")
    @classmethod
    def _no_steps(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if given.get("steps") or given.get("epochs"):
            raise ValueError("a phrase-based model has no steps or epochs. Use --minutes, or --set tuning.rounds=N.")
        return {key: value for key, value in given.items() if key not in ("steps", "epochs")}


class PhraseConfig(Settings):
    method: Literal["phrase-based"] = "phrase-based"
    tokens: PhraseTokensConfig = PhraseTokensConfig()
    alignment: AlignmentConfig = AlignmentConfig()
    table: TableConfig = TableConfig()
    language_model: LanguageModelConfig = LanguageModelConfig()
    search: DecoderConfig = DecoderConfig()
    tuning: TuningConfig = TuningConfig()
    training: PhraseTrainingConfig = PhraseTrainingConfig()
