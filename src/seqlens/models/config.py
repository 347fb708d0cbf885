"""The `model` table of the configuration."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt, model_validator

from seqlens.core.registry import Registry, Settings
from seqlens.models.recurrent_decoder import RecurrentDecoderConfig
from seqlens.models.recurrent_encoder import RecurrentEncoderConfig
from seqlens.models.stacks import DecoderConfig, EncoderConfig
from seqlens.models.transformer import TransformerDecoderConfig, TransformerEncoderConfig
from seqlens.nn.attention import AttentionConfig
from seqlens.nn.outputs import OUTPUTS, OutputConfig
from seqlens.nn.outputs.softmax import SoftmaxConfig
from seqlens.nn.positions import POSITIONS, PositionsConfig

ENCODERS = Registry[EncoderConfig](RecurrentEncoderConfig, TransformerEncoderConfig)
DECODERS = Registry[DecoderConfig](RecurrentDecoderConfig, TransformerDecoderConfig)


class ModelConfig(Settings):
    width: PositiveInt = 256
    """Width of the embeddings, and of a Transformer."""
    dropout: float = Field(0.1, ge=0, lt=1)
    tie_embeddings: Literal["none", "target", "all"] = "target"
    """`target`: the output layer uses the decoder's embeddings. `all`: the encoder too, over a joint vocabulary."""
    positions: Annotated[PositionsConfig, POSITIONS] | None = None
    """By default sinusoidal for a Transformer stack, and none for a recurrent one."""
    encoder: Annotated[EncoderConfig, ENCODERS] = RecurrentEncoderConfig()
    decoder: Annotated[DecoderConfig, DECODERS] = RecurrentDecoderConfig()
    attention: AttentionConfig = AttentionConfig()
    """How the decoder attends to the source."""
    output: Annotated[OutputConfig, OUTPUTS] = SoftmaxConfig()

    @model_validator(mode="after")
    def _positions_have_a_place(self) -> "ModelConfig":
        self_attention = self.encoder.has_self_attention or self.decoder.has_self_attention
        if self.positions and self.positions.needs_self_attention and not self_attention:
            raise ValueError(
                f"{self.positions.kind} positions act in self-attention, which this model lacks. "
                "Use --preset transformer, or other positions."
            )
        return self

    def describe(self) -> str:
        heads = f"{self.attention.heads} head{'s' * (self.attention.heads > 1)}"
        return (
            f"encoder {self.encoder.describe()}, decoder {self.decoder.describe()}, "
            f"{self.attention.score.kind} attention with {heads}, width {self.width}"
        )
