"""The `model` table of the configuration."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt, model_validator

from seqlens.core.registry import Registry, Settings
from seqlens.models.bahdanau_decoder import BahdanauDecoderConfig
from seqlens.models.feedforward import FeedForwardDecoderConfig, FeedForwardEncoderConfig
from seqlens.models.plain_decoder import PlainDecoderConfig
from seqlens.models.recurrent_decoder import RecurrentDecoderConfig
from seqlens.models.recurrent_encoder import RecurrentEncoderConfig
from seqlens.models.stacks import DecoderConfig, EncoderConfig
from seqlens.models.transformer import TransformerDecoderConfig, TransformerEncoderConfig
from seqlens.nn.attention import AttentionConfig
from seqlens.nn.embedding import INPUTS, EmbeddedConfig, InputsConfig
from seqlens.nn.outputs import OUTPUTS, OutputConfig
from seqlens.nn.outputs.softmax import SoftmaxConfig
from seqlens.nn.positions import POSITIONS, PositionsConfig

ENCODERS = Registry[EncoderConfig](RecurrentEncoderConfig, TransformerEncoderConfig, FeedForwardEncoderConfig)
DECODERS = Registry[DecoderConfig](
    RecurrentDecoderConfig,
    TransformerDecoderConfig,
    BahdanauDecoderConfig,
    PlainDecoderConfig,
    FeedForwardDecoderConfig,
)


class ModelConfig(Settings):
    width: PositiveInt = 256
    """Width of the embeddings, and of a Transformer."""
    inputs: Annotated[InputsConfig, INPUTS] = EmbeddedConfig()
    dropout: float = Field(0.1, ge=0, lt=1)
    tie_embeddings: Literal["none", "target", "all"] = "target"
    """`target`: the output layer uses the decoder's embeddings. `all`: the encoder too, over a joint vocabulary."""
    positions: Annotated[PositionsConfig, POSITIONS] | None = None
    """By default sinusoidal for a Transformer or a feed-forward stack, and none for a recurrent one."""
    encoder: Annotated[EncoderConfig, ENCODERS] = RecurrentEncoderConfig()
    decoder: Annotated[DecoderConfig, DECODERS] = RecurrentDecoderConfig()
    attention: AttentionConfig = AttentionConfig()
    """How the decoder attends to the source."""
    output: Annotated[OutputConfig, OUTPUTS] = SoftmaxConfig()
    initial: Literal["usual", "aitken"] = "usual"
    """`aitken`: first weights are fan-in normal in cells and Glorot elsewhere, and an LSTM's forget gate adds 1."""

    @model_validator(mode="after")
    def _stacks_fit(self) -> "ModelConfig":
        self.decoder.check_encoder(self.encoder)
        return self

    @model_validator(mode="after")
    def _positions_have_a_place(self) -> "ModelConfig":
        self_attention = self.encoder.self_attention or self.decoder.self_attention
        if self.positions and self.positions.needs_self_attention and not self_attention:
            raise ValueError(
                f"{self.positions.kind} positions act in self-attention, which this model lacks. "
                "Use --preset transformer, or other positions."
            )
        return self

    @model_validator(mode="after")
    def _attention_fits(self) -> "ModelConfig":
        self.attention.check_site("cross")
        if self.encoder.self_attention:
            self.encoder.self_attention.check_site("encoder")
        if self.decoder.self_attention:
            self.decoder.self_attention.check_site("decoder")
        if self.output.needs_attention and not self.decoder.has_attention:
            raise ValueError(
                f"the {self.output.kind} output points with the decoder's attention, and this decoder has none. "
                "Set model.decoder.attends=true, or model.output=copynet."
            )
        return self

    @property
    def joint_vocabulary(self) -> bool:
        return self.tie_embeddings == "all" or self.output.copies

    def describe(self) -> str:
        return (
            f"encoder {self.encoder.describe()}, decoder {self.decoder.describe()}, "
            f"{self.attention.describe() if self.decoder.has_attention else 'no attention'}, "
            + ("one-hot inputs" if self.inputs.kind == "one-hot" else f"width {self.width}")
            + ", inputs from characters" * (self.inputs.kind == "characters")
            + f", {self.output.kind} output" * (self.output.kind != "softmax")
        )
