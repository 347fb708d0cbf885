"""The whole configuration of a pretrained model that is fine-tuned."""

from typing import Literal

from pydantic import Field

from seqlens.core.constants import MAX_BEAM
from seqlens.core.registry import Settings
from seqlens.training.config import CommonTrainingConfig, TrainingConfig

FINE_TUNED = "fine-tuned"


class TunedTextConfig(Settings):
    """How the model reads and writes text."""

    prefix: str = ""
    """The text before each source, which `--prefix` sets."""
    source_language: str | None = None
    """The language of the sources, in the model's own code."""
    target_language: str | None = None
    """The language of the outputs, likewise."""
    add_characters: bool = True
    """Give the tokenizer a token for each character of the training data that it lacks."""


class TunedModelConfig(Settings):
    """What is trained."""

    lora: int | None = Field(None, ge=0, le=1024)
    """The rank of LoRA, or 0 to train the layers in full. `--lora` sets it, and `auto` chooses by default."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """The rate of dropout, wherever the model has any. By default it is the model's own, or less in a short run."""


class TunedTrainingConfig(CommonTrainingConfig):
    """How it is trained."""

    def for_loop(self) -> TrainingConfig:
        """Return all the keys that the training loop reads. The rates of `PretrainedNetwork` are made for Adam."""
        return TrainingConfig(optimizer="adam", **self.model_dump())


class TunedSearchConfig(Settings):
    """The search, which is stored in generation_config.json."""

    beam: int | None = Field(None, ge=1, le=MAX_BEAM)
    """The number of hypotheses kept at each step. By default it is the base model's, or 4 if that is greedy."""


class FineTuningConfig(Settings):
    """The tables of a fine-tuned model's configuration."""

    method: Literal["fine-tuned"] = "fine-tuned"
    text: TunedTextConfig = TunedTextConfig()
    model: TunedModelConfig = TunedModelConfig()
    training: TunedTrainingConfig = TunedTrainingConfig()
    search: TunedSearchConfig = TunedSearchConfig()

    @property
    def languages(self) -> tuple[str | None, str | None]:
        return self.text.source_language, self.text.target_language
