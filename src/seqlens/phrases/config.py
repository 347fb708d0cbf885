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
from seqlens.core.option_names import option, setting
from seqlens.core.registry import Settings
from seqlens.phrases.symmetrization import Symmetrization

Tokens = Literal["auto", "words", "symbols", "characters"]


class AlignmentConfig(Settings):
    """How the word aligner is trained, and how its two directions are symmetrised."""

    model1: NonNegativeInt = 1
    """The number of EM iterations with IBM Model 1."""
    model2: NonNegativeInt = 2
    """The number of EM iterations with IBM Model 2, which prefers links near the diagonal."""
    hmm: NonNegativeInt = 2
    """The number of EM iterations with the HMM, which prefers short jumps. The last model that runs makes the links."""
    agreement: bool = True
    """Train the source-to-target and target-to-source models jointly, so that they agree."""
    tension: float = Field(4.0, ge=0, le=30)
    """How strongly Model 2 prefers the diagonal."""
    empty: float = Field(0.1, ge=0.001, le=0.9)
    """The prior probability that a word is linked to the empty (NULL) word, and so translates nothing."""
    stem: NonNegativeInt = 0
    """Align words by only this many of their first letters. 0 uses whole words."""
    alike: float = Field(100.0, ge=1, le=1e6)
    """The factor by which EM at first favours a word translating as itself, as names and numbers do."""
    symmetrize: Symmetrization = "posterior"
    """How the links of the two directions are combined into one set."""
    threshold: float = Field(0.5, gt=0, lt=1)
    """`posterior` keeps the links whose mean probability in the two directions is above this."""

    @model_validator(mode="after")
    def _require_a_model(self) -> Self:
        if self.model1 + self.model2 + self.hmm == 0:
            raise ValueError("model1, model2 and hmm are all 0. Give one of them at least one round.")
        return self


class TableConfig(Settings):
    """Which phrase pairs the phrase table holds, and how they are scored."""

    longest: int = Field(6, ge=1, le=20)
    """The maximum number of tokens on each side of a phrase pair."""
    translations: PositiveInt = 40
    """How many translations of each source phrase the table keeps. It keeps the likeliest."""
    smoothing: bool = True
    """Apply Kneser-Ney smoothing to the phrase probabilities. Without it they are relative frequencies."""


class LanguageModelConfig(Settings):
    """The n-gram language models of the target side."""

    order: int = Field(5, ge=2, le=9)
    """The n-gram order of the language model over words. KenLM's usual build reads orders up to 6."""
    text: list[str] = Field([])
    """Files of more text in the target language, one sentence a line."""
    arpa: str | None = None
    """An ARPA file to use as the language model over words, in place of estimating one."""
    classes: int = Field(100, ge=0, le=2000)
    """The number of word classes for a second model, which generalises to unseen word sequences. 0 leaves it out."""
    class_order: int = Field(7, ge=2, le=12)
    """The n-gram order of the language model over word classes."""
    bilingual_order: int = Field(4, ge=0, le=9)
    """The n-gram order of a model over target words joined with their source words. 0 leaves it out."""

    @field_validator("text", mode="before")
    @classmethod
    def _accept_a_single_file(cls, value: object) -> object:
        if isinstance(value, str):
            return [value]
        return value

    @model_validator(mode="after")
    def _refuse_text_with_arpa(self) -> Self:
        if self.text and self.arpa:
            raise ValueError("text adds to a model that seqlens estimates, and arpa replaces it. Give only one.")
        return self


class DecoderConfig(Settings):
    """The limits of the stack decoder's search."""

    beam: int = Field(50, ge=1, le=MAX_BEAM)
    """The number of hypotheses kept in each stack. Ten times as many are scored."""
    distortion: int = Field(6, ge=0, le=60)
    """The distortion limit: the longest jump between phrases, in source tokens. 0 keeps the source's order."""
    walls: bool = True
    """Move no phrase across the end of a sentence, a colon, a bracket or a quote. Short quotations move as one."""
    translations: PositiveInt = 20
    """How many translations of each source phrase the search tries."""


class TuningConfig(Settings):
    """How the weights of the features are tuned on the validation set, by minimum error rate training (MERT)."""

    rounds: NonNegativeInt = 8
    """The maximum number of rounds of translating the validation set and running MERT. 0 keeps the initial weights."""
    nbest: int = Field(100, ge=2, le=MAX_BEAM)
    """The size of the n-best list that a round makes for each sentence."""
    resamples: PositiveInt = 8
    """MERT runs on this many bootstrap samples of the sentences, and the weights are averaged. 1 is plain MERT."""
    stiffness: NonNegativeFloat = 10.0
    """The strength of an L2 penalty on moving the weights in a round, since n-best lists say little of distant ones."""
    sentences: PositiveInt = 2000
    """The maximum number of validation sentences to tune on."""


class PhraseTokensConfig(Settings):
    """How each side is cut into tokens."""

    source: Tokens = "auto"
    """The source's tokens: `words` have punctuation split off, `symbols` are cut at spaces, `auto` goes by the data."""
    target: Tokens = "auto"
    """The target's tokens, with the same choices as the source's."""


class PhraseTrainingConfig(Settings):
    """The time limit, the seed and the length limit of a training run."""

    minutes: PositiveFloat | None = None
    """A time limit for the whole run, which tuning stops early to meet. The tables are always built whole."""
    seed: int = Field(1, ge=0, lt=2**32)
    """The seed of the run's random choices, such as the samples and the search directions of MERT."""
    max_tokens: int = Field(100, ge=1, le=MAX_TOKENS)
    """Pairs with more tokens than this on either side give no phrases, and are not tuned on."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_steps_and_epochs(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if given.get("steps") or given.get("epochs"):
            advice = f"Use {option('minutes')}, or {setting('tuning.rounds')}."
            raise ValueError(f"a phrase-based model has no steps or epochs. {advice}")
        return {key: value for key, value in given.items() if key not in ("steps", "epochs")}


class PhraseConfig(Settings):
    """The whole configuration of a phrase-based model."""

    method: Literal["phrase-based"] = "phrase-based"
    tokens: PhraseTokensConfig = PhraseTokensConfig()
    alignment: AlignmentConfig = AlignmentConfig()
    table: TableConfig = TableConfig()
    language_model: LanguageModelConfig = LanguageModelConfig()
    search: DecoderConfig = DecoderConfig()
    tuning: TuningConfig = TuningConfig()
    training: PhraseTrainingConfig = PhraseTrainingConfig()
