"""The `model` table of the configuration, and the registries of encoders and decoders."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt, model_validator

from seqlens.core.option_names import option
from seqlens.core.registry import Registry, Settings
from seqlens.models.base import DecoderConfig, EncoderConfig
from seqlens.models.decoders.bahdanau import BahdanauDecoderConfig
from seqlens.models.decoders.luong import RecurrentDecoderConfig
from seqlens.models.decoders.plain import PlainDecoderConfig
from seqlens.models.decoders.pooling import PoolingDecoderConfig
from seqlens.models.encoders.conditional import ConditionalEncoderConfig
from seqlens.models.encoders.convolutional import ConvolutionalEncoderConfig
from seqlens.models.encoders.identity import DirectEncoderConfig, NoEncoderConfig
from seqlens.models.encoders.memory import MemoryEncoderConfig
from seqlens.models.encoders.recurrent import RecurrentEncoderConfig
from seqlens.models.feedforward import FeedForwardDecoderConfig, FeedForwardEncoderConfig
from seqlens.models.transformer import TransformerDecoderConfig, TransformerEncoderConfig
from seqlens.nn.attention import AttentionConfig
from seqlens.nn.bottlenecks import BOTTLENECKS, BottleneckConfig
from seqlens.nn.embedding import INPUTS, EmbeddedConfig, InputsConfig
from seqlens.nn.noise import NoiseConfig
from seqlens.nn.outputs import OUTPUTS, OutputConfig
from seqlens.nn.outputs.softmax import SoftmaxConfig
from seqlens.nn.positions import POSITIONS, PositionsConfig

ENCODERS = Registry[EncoderConfig](
    RecurrentEncoderConfig,
    TransformerEncoderConfig,
    FeedForwardEncoderConfig,
    ConvolutionalEncoderConfig,
    ConditionalEncoderConfig,
    MemoryEncoderConfig,
    DirectEncoderConfig,
    NoEncoderConfig,
)
DECODERS = Registry[DecoderConfig](
    RecurrentDecoderConfig,
    TransformerDecoderConfig,
    BahdanauDecoderConfig,
    PlainDecoderConfig,
    FeedForwardDecoderConfig,
    PoolingDecoderConfig,
)


class ModelConfig(Settings):
    """The parts of a `Network` and their sizes. The validators refuse parts that cannot work together."""

    width: PositiveInt = 256
    """Width of the embeddings, and of a Transformer."""
    inputs: Annotated[InputsConfig, INPUTS] = EmbeddedConfig()
    """How tokens become vectors."""
    channels: PositiveInt = 16
    """For pictures and clips: filters in the small CNN's first layer. Each further layer has twice as many."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """The rate of dropout on the inputs and between layers."""
    noise: NoiseConfig = NoiseConfig()
    """Noise on the tokens that the network reads in training."""
    tie_embeddings: Literal["none", "target", "all"] = "target"
    """`target`: the output layer uses the decoder's embeddings. `all`: the encoder too, over a joint vocabulary."""
    positions: Annotated[PositionsConfig, POSITIONS] | None = None
    """By default sinusoidal for a Transformer or a feed-forward stack, and none for a recurrent one."""
    encoder: Annotated[EncoderConfig, ENCODERS] = RecurrentEncoderConfig()
    """The stack that reads the source."""
    bottleneck: Annotated[BottleneckConfig, BOTTLENECKS] = BottleneckConfig()
    """What the encoder's summary passes through on its way to the decoder."""
    decoder: Annotated[DecoderConfig, DECODERS] = RecurrentDecoderConfig()
    """The stack that writes the target."""
    attention: AttentionConfig = AttentionConfig()
    """How the decoder attends to the source."""
    output: Annotated[OutputConfig, OUTPUTS] = SoftmaxConfig()
    """How the decoder's states become the probabilities of tokens."""
    initial: Literal["usual", "aitken"] = "usual"
    """`aitken`: first weights are fan-in normal in cells and Glorot elsewhere, and an LSTM's forget gate adds 1."""

    @model_validator(mode="after")
    def _stacks_fit(self) -> "ModelConfig":
        self.decoder.check_encoder(self.encoder)
        has_wide_embeddings = self.encoder.input_width(self.width) != self.width
        if has_wide_embeddings and (self.tie_embeddings == "all" or self.inputs.kind == "one-hot"):
            raise ValueError(
                f"the {self.encoder.kind} encoder learns several embeddings of its own for each token. "
                "Set model.tie_embeddings=none and model.inputs=embedded."
            )
        if not self.decoder.reads_tokens and self.output.kind != "label":
            raise ValueError(f"a {self.decoder.kind} decoder has only one thing to say. Set model.output=label.")
        if self.output.copies and (self.noise.moves_tokens or not self.encoder.reads_tokens):
            raise ValueError(
                f"the {self.output.kind} output copies from the source, so that must be read, and as it stands. "
                "Choose an encoder and no model.noise.drop or .swap, or set model.output=softmax."
            )
        if self.output.walks_source and (self.encoder.reads_two_sources or not self.encoder.reads_tokens):
            raise ValueError(
                f"the {self.output.kind} output moves through one source, which the {self.encoder.kind} encoder does "
                "not give. Choose another encoder, or set model.output=softmax."
            )
        return self

    @model_validator(mode="after")
    def _summary_is_not_bypassed(self) -> "ModelConfig":
        if (self.bottleneck.narrows or self.encoder.reads_two_sources) and not self.decoder.reads_summary:
            part = "bottleneck" if self.bottleneck.narrows else f"{self.encoder.kind} encoder"
            raise ValueError(
                f"what the {part} finds is in its summary, which this decoder ({self.decoder.describe()}) does not "
                "read. Choose a recurrent decoder that starts from a map of it, or one that pools over=summary."
            )
        if self.bottleneck.has_prior and (self.decoder.has_attention or self.output.reads_memory):
            raise ValueError(
                "a variational bottleneck must be the decoder's only view of the source, or its bound is none. "
                "Use a decoder without attention and model.output=softmax, or model.bottleneck=vector."
            )
        return self

    @model_validator(mode="after")
    def _positions_have_a_place(self) -> "ModelConfig":
        self_attention = self.encoder.self_attention or self.decoder.self_attention
        if self.positions and self.positions.needs_self_attention and not self_attention:
            raise ValueError(
                f"{self.positions.kind} positions act in self-attention, which this model lacks. "
                f"Use {option('preset', 'transformer')}, or other positions."
            )
        return self

    @model_validator(mode="after")
    def _attention_fits(self) -> "ModelConfig":
        self.attention.check_site("cross")
        if self.encoder.self_attention:
            self.encoder.self_attention.check_site("encoder")
        if self.decoder.self_attention:
            self.decoder.self_attention.check_site("decoder")
        if self.attention.doubly_stochastic and not self.decoder.has_attention:
            raise ValueError("this decoder has no attention to spread. Set model.attention.doubly_stochastic=0.")
        if self.output.needs_attention and not self.decoder.has_attention:
            raise ValueError(
                f"the {self.output.kind} output points with the decoder's attention, and this decoder has none. "
                "Set model.decoder.attends=true, or model.output=copynet."
            )
        return self

    @property
    def joint_vocabulary(self) -> bool:
        """Whether the source and the target must share one vocabulary."""
        return self.tie_embeddings == "all" or self.output.copies

    def describe(self) -> str:
        """Return one line that tells the user what the model is made of."""
        parts = [f"encoder {self.encoder.describe()}", f"decoder {self.decoder.describe()}"]
        if self.decoder.has_attention:
            parts.append(self.attention.describe())
        elif self.encoder.reads_two_sources:  # such an encoder may have attention of its own
            parts.append("no cross-attention")
        elif not self.output.walks_source:  # whose pointer is shown as attention
            parts.append("no attention")

        if self.inputs.kind == "one-hot":
            parts.append("one-hot inputs")
        else:
            parts.append(f"width {self.width}")
        if self.inputs.kind == "characters":
            parts.append("inputs from characters")
        if self.bottleneck.narrows:
            parts.append(f"{self.bottleneck.kind} bottleneck")
        if self.output.kind != "softmax":
            parts.append(f"{self.output.kind} output")
        return ", ".join(parts)
